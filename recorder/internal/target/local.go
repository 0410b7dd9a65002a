// Package target brings up what a run tests, crashes it and brings it back:
// a Go backend of this process, or a device that lives outside it.
package target

import (
	"context"
	"errors"
	"fmt"

	"github.com/stampede/stampede/recorder/internal/device"
	"github.com/stampede/stampede/recorder/internal/device/backend"
	"github.com/stampede/stampede/recorder/internal/device/file"
	"github.com/stampede/stampede/ublk"
)

// Crasher is a backend that can lose its cache. No request takes effect between Crash and Recover.
type Crasher interface {
	Crash() error
	Recover() error
}

// Local is a Go backend, called directly or through a ublk device.
type Local struct {
	Backend ublk.Backend
	// Crasher may be nil if the run has no crashes.
	Crasher                Crasher
	SizeBytes, SectorBytes int64
	BehindUblk             bool

	served  *ublk.Device
	crashed bool
}

// Open recovers the backend if it has crashed, and returns its device.
func (l *Local) Open(context.Context) (device.Device, error) {
	if l.crashed {
		if err := l.Crasher.Recover(); err != nil {
			return nil, err
		}
		l.crashed = false
	}
	if !l.BehindUblk {
		return backend.New(l.Backend, l.SizeBytes, l.SectorBytes), nil
	}
	if l.served == nil {
		served, err := ServeUblk(l.Backend, l.SizeBytes, l.SectorBytes)
		if err != nil {
			return nil, err
		}
		l.served = served
	}
	return file.OpenOwn(l.served.Path())
}

// Crash crashes the backend. A ublk device stays, and passes on the backend's errors.
func (l *Local) Crash() (fenced bool, err error) {
	l.crashed = true
	return true, l.Crasher.Crash()
}

// Close removes the ublk device, if there is one.
func (l *Local) Close() error {
	if l.served == nil {
		return nil
	}
	return l.served.Close()
}

// ServeUblk is ublk.Serve, with advice for those who cannot.
func ServeUblk(b ublk.Backend, sizeBytes, sectorBytes int64) (*ublk.Device, error) {
	err := ublk.Available()
	if errors.Is(err, ublk.ErrNoDriver) || errors.Is(err, ublk.ErrNoPermission) {
		return nil, fmt.Errorf("%w\n`stampede run --vm` uses a throwaway guest that has both root and the driver; --target mem needs neither", err)
	}
	return ublk.Serve(b, ublk.Options{SizeBytes: sizeBytes, SectorBytes: int(sectorBytes)})
}
