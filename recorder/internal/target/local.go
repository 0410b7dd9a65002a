// Package target opens what a run tests: a Go backend, or a volume with an address,
// and the guest that either may be in. The life of a server is package action's business.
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
	"github.com/stampede/stampede/recorder/internal/disk"
	"github.com/stampede/stampede/recorder/internal/drive"
	"github.com/stampede/stampede/recorder/internal/host"
	"github.com/stampede/stampede/recorder/internal/stamp"
	"github.com/stampede/stampede/recorder/internal/volume"
	"github.com/stampede/stampede/ublk"
)

// Backend is a Go backend as a run sees it, in this process or in a guest's agent.
type Backend interface {
	drive.Target
	io.Closer
	Crasher
	Actor
	// TakeSnapshot takes the next one, for OpenSnapshot.
	TakeSnapshot() error
	// Fired counts the times that the built-in disk's fault has struck.
	Fired() (int64, error)
}

// Crasher is recorder.Crasher.
type Crasher interface {
	Crash() error
	Recover() error
}

// Actor is recorder.Actor.
type Actor interface {
	Act(ctx context.Context) error
}

// Snapshotter is recorder.Snapshotter.
type Snapshotter interface {
	Snapshot() (io.ReaderAt, error)
}

// Shape says how a Go backend is offered.
type Shape struct {
	SizeBytes, SectorBytes int64
	BehindUblk             bool
	// Depth is how many requests will usually be in flight.
	Depth int
}

// Local is a Backend of this process, called directly or through a ublk device.
type Local struct {
	Shape
	Backend ublk.Backend
	Stamps  *stamp.Source
	// Each of these is nil unless the backend can do it.
	Crasher
	Actor
	Snapshotter

	fired func() int64
	// measure, if not nil, gives the present size of a backend that can grow.
	measure func() int64
	// closers are called after the ublk device has gone.
	closers []io.Closer
	served  *ublk.Device
	// volumes opens that device.
	volumes host.Volumes
	inGuest bool

	mu        sync.Mutex
	snapshots []io.ReaderAt
}

// Open returns the backend's one path.
func (l *Local) Open(context.Context) ([]volume.Path, error) {
	path, err := l.open(0, l.Stamps)
	if err != nil {
		return nil, err
	}
	return []volume.Path{path}, nil
}

// OpenSnapshot reads a snapshot in process, also if the backend is behind ublk.
func (l *Local) OpenSnapshot(_ context.Context, number int) (volume.Path, error) {
	return l.open(number, l.Stamps)
}

// open opens a snapshot, or for 0 the backend itself.
func (l *Local) open(snapshot int, stamps *stamp.Source) (volume.Path, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if snapshot == 0 && l.hasGrown() {
		l.SizeBytes = l.measure()
	}
	if snapshot > 0 {
		return volume.Local(backend.New(readOnly{l.snapshots[snapshot-1]}, l.SizeBytes, l.SectorBytes), stamps), nil
	} else if !l.BehindUblk {
		return volume.Local(backend.New(l.Backend, l.SizeBytes, l.SectorBytes), stamps), nil
	}
	if l.served == nil {
		served, err := ServeUblk(l.Backend, ublk.Options{SizeBytes: l.SizeBytes, SectorBytes: int(l.SectorBytes)})
		if err != nil {
			return nil, err
		}
		l.served = served
	}
	return l.openServed(stamps)
}

// Replaced reports whether the backend has grown.
func (l *Local) Replaced() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.hasGrown()
}

// hasGrown is false behind ublk, whose device keeps its size.
func (l *Local) hasGrown() bool {
	return l.measure != nil && !l.BehindUblk && l.measure() != l.SizeBytes
}

// Fired is only for the built-in disk.
func (l *Local) Fired() (int64, error) { return l.fired(), nil }

// TakeSnapshot has the backend take one.
func (l *Local) TakeSnapshot() error {
	taken, err := l.Snapshot()
	if err != nil {
		return err
	} else if taken == nil {
		return errors.New("the backend returned no snapshot")
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.snapshots = append(l.snapshots, taken)
	return nil
}

// DropSnapshot forgets one, and all before it must have been dropped.
func (l *Local) DropSnapshot(number int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if own, ok := l.snapshots[number-1].(*disk.Snapshot); ok {
		own.Drop()
	}
	l.snapshots[number-1] = nil
}

// Crash is the action of a backend in which no request takes effect between
// crash and recovery. A ublk device stays, and passes on the backend's errors.
func Crash(b Backend) *action.Action {
	return &action.Action{
		Kind:    action.Crash,
		Run:     func(context.Context, int) error { return b.Crash() },
		Settle:  func() (bool, error) { return true, nil },
		Recover: b.Recover,
	}
}

// Snapshot is the action in which a backend takes one.
func Snapshot(b Backend) *action.Action {
	return &action.Action{Kind: formats.ActionSnapshot, Text: "the disk's own snapshot", Run: func(context.Context, int) error { return b.TakeSnapshot() }}
}

type readOnly struct{ io.ReaderAt }

func (readOnly) WriteAt([]byte, int64) (int, error) { return 0, errors.ErrUnsupported }

// Close removes the ublk device, if there is one.
func (l *Local) Close() (err error) {
	if l.served != nil {
		err = l.served.Close()
	}
	for _, c := range l.closers {
		err = errors.Join(err, c.Close())
	}
	return err
}

// ServeUblk is ublk.Serve, with advice for those who cannot.
func ServeUblk(b ublk.Backend, o ublk.Options) (*ublk.Device, error) {
	err := ublk.Available()
	if errors.Is(err, ublk.ErrNoDriver) || errors.Is(err, ublk.ErrNoPermission) {
		return nil, fmt.Errorf("%w\n`stampede run --vm` uses a throwaway guest that has both root and the driver; --target mem needs neither", err)
	}
	return ublk.Serve(b, o)
}
