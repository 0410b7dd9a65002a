package drive

import (
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/stampede/stampede/formats"
	"github.com/stampede/stampede/recorder/internal/device"
	"github.com/stampede/stampede/recorder/internal/volume"
)

// snapshotTries is how often a read of a snapshot is sent, since it may share a failing backend with the volume.
const snapshotTries = 8

// snapshots holds those that are open. They are opened when first read, and closed with the volume.
type snapshots struct {
	mu   sync.Mutex
	open map[int]volume.Path
	// ranges has the run's Span as each was taken, since the volume may grow afterwards.
	ranges sync.Map
	// retired is the last of those that are no longer read.
	retired atomic.Int64
}

func (s *snapshots) rangeOf(number int) Span {
	stored, _ := s.ranges.Load(number)
	return stored.(Span)
}

// Snapshots counts those that have been taken. They are numbered from 1.
func (e *Engine) Snapshots() int { return e.actions.Completed(formats.ActionSnapshot) }

// RetireSnapshot closes the oldest, and lets a target that keeps it in memory free that. Reads of it that
// were planned earlier are left out from now on. No request may be in flight.
func (e *Engine) RetireSnapshot(number int) {
	s := &e.snapshots
	s.mu.Lock()
	defer s.mu.Unlock()
	s.retired.Store(int64(number))
	if path := s.open[number]; path != nil {
		_ = path.Close() // It was only read.
		delete(s.open, number)
	}
	if keeper, ok := e.config.Target.(interface{ DropSnapshot(number int) }); ok {
		keeper.DropSnapshot(number)
	}
}

func (s *snapshots) close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, path := range s.open {
		_ = path.Close() // It was only read.
	}
	clear(s.open)
}

func (e *Engine) openSnapshot(conn *connection, number int) (volume.Path, error) {
	s := &e.snapshots
	s.mu.Lock()
	defer s.mu.Unlock()
	if conn.stopped.Load() {
		return nil, errNotSent
	} else if path := s.open[number]; path != nil {
		return path, nil
	}
	path, err := e.config.Target.OpenSnapshot(e.ctx, number)
	if err != nil {
		return nil, err
	}
	switch info, unit := path.Info(), e.config.BlockBytes; {
	case info.SizeBytes < s.rangeOf(number).End()*unit:
		err = fmt.Errorf("it has %d bytes, and the run reaches to offset %d; it must be a raw image of the volume", info.SizeBytes, s.rangeOf(number).End()*unit)
	case info.SectorBytes > unit || info.MaxIOBytes < unit:
		err = fmt.Errorf("it has sectors of %d bytes, and the run has blocks of %d", info.SectorBytes, unit)
	}
	if err != nil {
		return nil, errors.Join(err, path.Close())
	}
	if s.open == nil {
		s.open = map[int]volume.Path{}
	}
	s.open[number] = path
	return path, nil
}

// readSnapshot reads all of a range, or ends the run.
func (e *Engine) readSnapshot(clientID int, op Op) {
	if op.Kind != formats.Read || op.Snapshot > e.Snapshots() {
		e.Abort(fmt.Errorf("refused to send to snapshot %d: only one that has been taken is used, and only read", op.Snapshot))
		return
	}
	if int64(op.Snapshot) <= e.snapshots.retired.Load() {
		return
	}
	op.Path = 0
	for left, failures := op.Within(e.snapshots.rangeOf(op.Snapshot)), 0; left.Count > 0 && !e.halted.Load(); {
		conn := e.connection.Load()
		path, err := e.openSnapshot(conn, op.Snapshot)
		if err == nil {
			op.Span = Span{left.Block, min(left.Count, min(path.Info().MaxIOBytes, device.MaxIOBytes)/e.config.BlockBytes)}
			err = e.send(conn, path, clientID, op)
		} else {
			failures = snapshotTries
		}
		switch failures++; {
		case err == nil:
			left, failures = Between(op.End(), left.End()), 0
		case conn.stopped.Load():
			e.awaitNext(conn)
			failures = 0
		case failures >= snapshotTries:
			e.Abort(fmt.Errorf("snapshot %d cannot be read: %w", op.Snapshot, err))
		}
	}
}
