//go:build !linux

package storage

import (
	"errors"

	"github.com/stampede/stampede/formats"
	"github.com/stampede/stampede/recorder/internal/fault"
)

// Source never opens here, so a Set calls none of its other methods.
type Source struct{ fault.Source }

// NewSource returns a Source whose Open fails.
func NewSource(Options) *Source { return &Source{} }

func (*Source) Open() error {
	return errors.New("--storage needs Linux, where the server must run too")
}

func (*Source) Announce(*formats.Header) {}
func (*Source) CutsPower() bool          { return false }
func (*Source) Close() error             { return nil }
