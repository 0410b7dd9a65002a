//go:build !linux

package guestdisk

import (
	"errors"

	"github.com/stampede/stampede/recorder/internal/fault"
)

// Set exists only on Linux.
type Set struct {
	fault.Source
	wiring
}

// New fails.
func New(Options) (*Set, error) { return nil, errors.New("--disk needs a Linux host") }

// Sync is never reached.
func (*Set) Sync() error { return errors.ErrUnsupported }
