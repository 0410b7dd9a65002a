// Package target opens what a run tests: a Go backend of this process, or a
// volume outside it. The life of a server is package action's business.
package target

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync"

	"github.com/stampede/stampede/formats"
	"github.com/stampede/stampede/recorder/internal/action"
	"github.com/stampede/stampede/recorder/internal/device/backend"
	"github.com/stampede/stampede/recorder/internal/device/file"
	"github.com/stampede/stampede/recorder/internal/stamp"
	"github.com/stampede/stampede/recorder/internal/volume"
	"github.com/stampede/stampede/ublk"
)

// Local is a Go backend, called directly or through a ublk device.
type Local struct {
	Backend                ublk.Backend
	SizeBytes, SectorBytes int64
	BehindUblk             bool
	// Depth is how many requests will usually be in flight.
	Depth  int
	Stamps *stamp.Source

	served *ublk.Device

	mu        sync.Mutex
	snapshots []io.ReaderAt
}

// Open returns the backend's one path.
func (l *Local) Open(context.Context) ([]volume.Path, error) {
	if !l.BehindUblk {
		return []volume.Path{l.inProcess(l.Backend)}, nil
	}
	if l.served == nil {
		served, err := ServeUblk(l.Backend, ublk.Options{SizeBytes: l.SizeBytes, SectorBytes: int(l.SectorBytes)})
		if err != nil {
			return nil, err
		}
		l.served = served
	}
	d, err := file.OpenOwn(l.served.Path(), l.Depth)
	if err != nil {
		return nil, err
	}
	return []volume.Path{volume.Local(d, l.Stamps)}, nil
}

func (l *Local) inProcess(b ublk.Backend) volume.Path {
	return volume.Local(backend.New(b, l.SizeBytes, l.SectorBytes), l.Stamps)
}

// Replaced is false, since a backend has no address.
func (l *Local) Replaced() bool { return false }

// Crash is the action of a backend in which no request takes effect between
// crash and recovery. A ublk device stays, and passes on the backend's errors.
func Crash(crash, recovery func() error) *action.Action {
	return &action.Action{
		Kind:    action.Crash,
		Run:     func(context.Context, int) error { return crash() },
		Settle:  func() (bool, error) { return true, nil },
		Recover: recovery,
	}
}

// Snapshot is the action in which the backend takes one.
func (l *Local) Snapshot(take func() (io.ReaderAt, error)) *action.Action {
	return &action.Action{
		Kind: formats.ActionSnapshot, Text: "the disk's own snapshot",
		Run: func(context.Context, int) error {
			taken, err := take()
			if err != nil {
				return err
			} else if taken == nil {
				return errors.New("the backend returned no snapshot")
			}
			l.mu.Lock()
			defer l.mu.Unlock()
			l.snapshots = append(l.snapshots, taken)
			return nil
		},
	}
}

// OpenSnapshot reads a snapshot in process, also if the backend is behind ublk.
func (l *Local) OpenSnapshot(_ context.Context, number int) (volume.Path, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.inProcess(readOnly{l.snapshots[number-1]}), nil
}

type readOnly struct{ io.ReaderAt }

func (readOnly) WriteAt([]byte, int64) (int, error) { return 0, errors.ErrUnsupported }

// Close removes the ublk device, if there is one.
func (l *Local) Close() error {
	if l.served == nil {
		return nil
	}
	return l.served.Close()
}

// ServeUblk is ublk.Serve, with advice for those who cannot.
func ServeUblk(b ublk.Backend, o ublk.Options) (*ublk.Device, error) {
	err := ublk.Available()
	if errors.Is(err, ublk.ErrNoDriver) || errors.Is(err, ublk.ErrNoPermission) {
		return nil, fmt.Errorf("%w\n`stampede run --vm` uses a throwaway guest that has both root and the driver; --target mem needs neither", err)
	}
	return ublk.Serve(b, o)
}
