//go:build !linux

package storage

import (
	"errors"

	"github.com/stampede/stampede/recorder/internal/storage/inject"
	"github.com/stampede/stampede/recorder/internal/storage/volatile"
)

var errNotLinux = errors.New("--storage needs Linux, where the server must run too")

// Mount exists only on Linux, which describes its methods.
type Mount struct{}

// Open fails.
func Open(Options) (*Mount, error) { return nil, errNotLinux }

func (*Mount) Spare(_, _ bool) error              { return errNotLinux }
func (*Mount) Tally() (inject.Tally, error)       { return inject.Tally{}, errNotLinux }
func (*Mount) Sync() error                        { return errNotLinux }
func (*Mount) Falter() error                      { return errNotLinux }
func (*Mount) Fence() error                       { return errNotLinux }
func (*Mount) Cut(int64) ([]volatile.Loss, error) { return nil, errNotLinux }
func (*Mount) Close() error                       { return errNotLinux }
