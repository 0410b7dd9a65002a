package drive

import (
	"errors"
	"fmt"
	"sync"
	"syscall"
	"time"

	"github.com/stampede/stampede/formats"
	"github.com/stampede/stampede/internal/title"
	"github.com/stampede/stampede/recorder/internal/device"
	"github.com/stampede/stampede/recorder/internal/journal"
	"github.com/stampede/stampede/recorder/internal/volume"
)

const (
	// maxFailures in a row mean that the target is gone or full.
	maxFailures = 1000
	// goneAfter failures in a row are how a block device shows that a command has taken it away.
	goneAfter = 100
)

// client has one request in flight at most.
type client struct {
	marker *volume.Marker
	// lastRead is a range that has been read without an error.
	lastRead Span

	mu      sync.Mutex
	request request
}

type request struct {
	op         Op
	id         uint64
	client     int
	connection *connection
	// open says that the log has the call and awaits the outcome, and sending that the path has not returned.
	open, sending bool
	age           time.Duration
	// err is the failure of a request that was cut off.
	err error
}

// errNotSent is the result of an operation whose connection had stopped.
var errNotSent = errors.New("not sent")

// Do sends op as the given client, and logs it. It waits while the target is
// away. It returns false once no more operations may be sent, because the run
// is stopping or an action has interrupted it.
func (e *Engine) Do(clientID int, op Op) bool {
	switch {
	case op.Kind != formats.Flush && !e.mayTouch(op.Span):
		r, unit := e.Range(), e.config.BlockBytes
		e.Abort(fmt.Errorf("refused to touch %d blocks of %d bytes from block %d: the run must stay between offsets %d and %d",
			op.Count, unit, op.Block, r.Block*unit, r.End()*unit))
	case op.Snapshot > 0:
		e.readSnapshot(clientID, op)
	case op.Kind == formats.Extents:
		e.query(clientID, op)
	default:
		if err := e.sendWhenConnected(clientID, op); err != nil && op.Kind == formats.Read && !errors.Is(err, errNotSent) {
			e.retries.failed(op.Span)
		}
	}
	if op.Then != nil {
		e.Begin(op.Then)
	}
	return !e.halted.Load()
}

// sendWhenConnected returns the operation's own error, or errNotSent if the load has halted.
func (e *Engine) sendWhenConnected(clientID int, op Op) error {
	if !op.Pinned {
		op.Path = clientID
	}
	op.Path %= e.Paths()
	for !e.halted.Load() {
		conn := e.connection.Load()
		if err := e.send(conn, conn.paths[op.Path], clientID, op); !errors.Is(err, errNotSent) {
			return err
		}
		e.awaitNext(conn)
	}
	return errNotSent
}

func (e *Engine) command(op Op) volume.Command {
	unit := e.config.BlockBytes
	c := volume.Command{Op: op.Kind, Flags: op.Flags, OffsetBytes: op.Block * unit, LengthBytes: op.Count * unit, BlockBytes: unit}
	// The range alone decides, so that a replay cuts a request as the run did.
	if dice := uint64(op.Block^op.Count<<32) * 0x9e3779b97f4a7c15 >> 40; op.Count > 1 && dice%3 == 0 {
		c.Segments = 2 + int(dice/3%7)
	}
	switch {
	case op.Kind != formats.Write || op.Blank:
	case op.Data.Repeated():
		c.Stamp = uint64(op.Data)
	case op.Data.Pattern() == formats.Compressible:
		c.Stamp = uint64(formats.Compressible.Stamp(op.Data.Parameter(), e.config.Stamps.Next()))
	default:
		c.Stamp = e.config.Stamps.Next()
	}
	return c
}

func (e *Engine) send(conn *connection, path volume.Path, clientID int, op Op) error {
	c, command := e.clients[clientID], e.command(op)
	path.Prepare(clientID, command)
	defer path.Release(clientID)
	e.noteHints(op)

	c.mu.Lock()
	if conn.stopped.Load() {
		c.mu.Unlock()
		return errNotSent
	}
	sent := request{op: op, client: clientID, connection: conn, open: true, sending: true}
	sent.id = e.config.Journal.Call(formats.Event{
		Op: op.Kind, Flags: op.Flags, Client: uint32(clientID), Block: uint64(op.Block), Count: uint32(op.Count),
		Value: command.Stamp, Path: uint16(op.Path), Snapshot: uint16(op.Snapshot), Detail: op.Detail,
	})
	c.request = sent
	c.mu.Unlock()

	err := path.Do(clientID)

	slot, mine := e.settle(c, err)
	switch {
	case !mine:
		return device.ErrNoReply
	case err != nil:
		slot.Fill(e.failed(sent, err))
		return err
	}
	outcome := formats.Event{ID: sent.id, Phase: formats.OK}
	if op.Kind == formats.Read || op.Kind == formats.Extents {
		if outcome.Seen, err = e.seen(c, path, sent); err != nil {
			outcome.Phase, outcome.Detail = formats.Fail, journal.DetailOf(err)
			e.Abort(SetupError{err})
		}
	}
	slot.Fill(outcome)
	if command.Stamp != 0 && formats.Stamp(command.Stamp).Pattern() == formats.Unique {
		e.landmarks.add(command.Stamp, op.Block)
	}
	if e.failures.Load() != 0 {
		e.failures.Store(0)
	}
	return err
}

func (e *Engine) seen(c *client, path volume.Path, r request) (seen []formats.Run, err error) {
	seen = path.Seen(r.client)
	if r.op.Kind == formats.Read && r.op.Snapshot == 0 {
		c.lastRead = r.op.Span
	}
	if e.config.Base != nil {
		if c.marker == nil {
			c.marker = e.config.Base.NewMarker(e.config.BlockBytes)
		}
		if r.op.Kind == formats.Extents {
			// To compare gigabytes of zeros with the base would hold up the log.
			seen = shortened(seen, MaxIOBytes/e.config.BlockBytes)
		}
		seen, err = c.marker.Mark(seen, r.op.Block)
	}
	if !e.config.Info.Patterns() {
		volume.Unname(seen)
	}
	return seen, err
}

// settle fixes the moment of an outcome, unless the request was cut off: it is then for the action to log it.
func (e *Engine) settle(c *client, err error) (slot journal.Slot, mine bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	r := &c.request
	if r.sending = false; !r.open {
		return slot, false
	}
	if err != nil && e.cutOff(r, err) {
		r.err = err
		return slot, false
	}
	r.open = false
	return e.config.Journal.Reserve(), true
}

// cutOff reports whether a failure is the end of its connection, which it then stops.
func (e *Engine) cutOff(r *request, err error) bool {
	conn := r.connection
	switch gone := errors.Is(err, device.ErrNoReply) || e.failures.Load() >= goneAfter; {
	case conn.stopped.Load():
	case conn.expected.Load():
		conn.disturbed.Store(true)
		e.letGo(conn)
	case gone && !errors.Is(err, device.ErrProtocol) && e.actions.Excused():
		conn.stopped.Store(true)
		e.actions.Lost(!errors.Is(err, device.ErrNoReply))
	default:
		return false
	}
	return true
}

// failed returns the outcome of a failed request, and ends the run if the target is gone.
func (e *Engine) failed(r request, err error) formats.Event {
	outcome := formats.Event{ID: r.id, Phase: formats.Unknown, Detail: journal.DetailOf(err)}
	switch {
	case errors.Is(err, device.ErrProtocol):
		e.Abort(title.With(title.OfReason(err.Error()), fmt.Errorf("during %s: %w", e.describe(r), err)))
		return outcome
	case errors.Is(err, device.ErrNoReply):
		e.Abort(title.With("the target went away", fmt.Errorf("the target went away during %s: %w", e.describe(r), err)))
		return outcome
	case r.op.Kind == formats.Read || r.op.Kind == formats.Extents:
		outcome.Phase = formats.Fail
	default:
		outcome.Flags = formats.Replied
	}
	if errors.Is(err, syscall.ENOSPC) {
		e.outOfSpace.Add(1)
	}
	// Retries are aimed at what fails, and are bounded by themselves.
	if r.op.Flags&formats.Retry == 0 && e.failures.Add(1) == maxFailures {
		e.Abort(title.With("every request failed", fmt.Errorf("%d requests failed in a row, the last being %s: %w", maxFailures, e.describe(r), err)))
	}
	return outcome
}

// SetupError is a mistake in what the user gave, which showed only after the run had begun.
type SetupError struct{ Err error }

func (e SetupError) Error() string { return e.Err.Error() }

func (e SetupError) Unwrap() error { return e.Err }
