package drive

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/stampede/stampede/formats"
	"github.com/stampede/stampede/recorder/internal/action"
	"github.com/stampede/stampede/recorder/internal/device"
	"github.com/stampede/stampede/recorder/internal/journal"
	"github.com/stampede/stampede/recorder/internal/volume"
)

// connection is one opening of every path.
type connection struct {
	paths []volume.Path
	// expected says that an action is about to end it, disturbed that a request has failed since, and stopped that no request may begin.
	expected, disturbed, stopped atomic.Bool
	// superseded is closed once there is a newer one.
	superseded chan struct{}
	close      func() error
}

func newConnection(paths []volume.Path) *connection {
	return &connection{paths: paths, superseded: make(chan struct{}), close: sync.OnceValue(func() error { return volume.CloseAll(paths) })}
}

func (c *connection) ending() bool { return c.expected.Load() || c.stopped.Load() }

// letGo ends the load on a connection that an action is ending. A crash command may be waiting for a server that waits for its clients.
func (e *Engine) letGo(conn *connection) {
	conn.stopped.Store(true)
	e.halted.Store(true)
	if a := e.interruption.Load(); a != nil && !a.Drains {
		go conn.close() //nolint:errcheck // A crashed device may well object.
	}
}

// awaitNext waits until a stopped connection has a successor, unless the load has halted.
func (e *Engine) awaitNext(c *connection) {
	if e.halted.Load() {
		return
	}
	select {
	case <-c.superseded:
	case <-e.ctx.Done():
		e.halted.Store(true)
	}
}

// Reconnect drops the connections, as a link that was cut does. Requests wait until they are back.
func (e *Engine) Reconnect() {
	if conn := e.connection.Load(); !conn.ending() && !e.Acting() {
		conn.stopped.Store(true)
		e.actions.Lost(false)
	}
}

// load is the Engine as an action.Load.
type load struct{ *Engine }

func (l load) Expect(a *action.Action) {
	l.interruption.Store(a)
	l.connection.Load().expected.Store(true)
}

func (l load) Disturbed(limit time.Duration) bool {
	conn := l.connection.Load()
	for deadline := time.Now().Add(limit); !conn.disturbed.Load() && time.Now().Before(deadline); {
		time.Sleep(time.Millisecond)
	}
	return conn.disturbed.Load()
}

func (l load) Disconnect(drain bool) (quiet bool, cutOff []formats.Event) {
	conn := l.connection.Load()
	if l.previous = conn; conn.expected.Load() {
		l.halted.Store(true)
	}
	conn.stopped.Store(true)
	if drain {
		l.awaitQuiet(conn, grace)
	}
	_ = conn.close() // A crashed device may well object.
	l.snapshots.close()
	quiet = l.awaitQuiet(conn, grace)
	for _, c := range l.clients {
		c.mu.Lock()
		if r := &c.request; r.open {
			if r.open = false; r.err == nil {
				r.err = device.ErrNoReply
			}
			quiet = quiet && !errors.Is(r.err, volume.ErrLinkLost)
			cutOff = append(cutOff, formats.Event{ID: r.id, Phase: formats.Unknown, Detail: journal.DetailOf(r.err)})
		}
		c.mu.Unlock()
	}
	return quiet, cutOff
}

// awaitQuiet reports whether all requests on a stopped connection have returned within the time.
func (e *Engine) awaitQuiet(conn *connection, limit time.Duration) bool {
	deadline := time.Now().Add(limit)
	for _, c := range e.clients {
		for c.sendingOn(conn) {
			if time.Now().After(deadline) {
				return false
			}
			time.Sleep(200 * time.Microsecond)
		}
	}
	return true
}

func (c *client) sendingOn(conn *connection) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.request.sending && c.request.connection == conn
}

func (l load) Connect(ctx context.Context) (err error) {
	if l.opened, err = l.config.Target.Open(ctx); err != nil {
		return err
	}
	for i, path := range l.opened {
		if change := changed(l.previous.paths[i].Info(), path.Info(), l.actions.Commanded()); change != "" {
			return errors.Join(device.Unusable(fmt.Errorf("it seems to be another device: %s", change)), volume.CloseAll(l.opened))
		}
		if err := l.checkSameDisk(l.previous.paths[i].Info().Disk, path); err != nil {
			return errors.Join(err, volume.CloseAll(l.opened))
		}
	}
	return nil
}

// changed says how a reopened device differs from what the run relies on. Only a command may have grown it.
func changed(was, now device.Info, mayGrow bool) string {
	offers := map[bool]string{true: "now has", false: "no longer has"}
	switch {
	case now.SizeBytes < was.SizeBytes || now.SizeBytes > was.SizeBytes && !mayGrow:
		return fmt.Sprintf("its size changed from %d to %d bytes", was.SizeBytes, now.SizeBytes)
	case now.SectorBytes != was.SectorBytes:
		return fmt.Sprintf("its sectors changed from %d to %d bytes", was.SectorBytes, now.SectorBytes)
	case now.WriteCache != was.WriteCache:
		return fmt.Sprintf("it %s a write cache", offers[now.WriteCache])
	case was.FUA && !now.FUA:
		return "it no longer has FUA"
	}
	return ""
}

func (l load) Resume() error {
	next := newConnection(l.opened)
	err := errors.New("requests from before the target was reopened still hang")
	if l.awaitQuiet(l.previous, l.config.IOTimeout) {
		l.failures.Store(0)
		l.grow(l.opened)
		err = l.proveOneVolume(next)
	}
	// Even after a failure it is the connection to close, but nothing may be sent on it.
	if err != nil {
		l.Abort(err)
		next.stopped.Store(true)
	}
	l.connection.Store(next)
	close(l.previous.superseded)
	return err
}

// flushDuring overwrites a few blocks and flushes, if the lead-up to an action takes time, as
// when the storage is losing its power. A server has most to lose while it waits for a sync.
func (e *Engine) flushDuring(leadUp func()) {
	// A lead-up that holds no sync back is over by then. A flush in it would make up for a false promise.
	const after, writes = 4 * time.Millisecond, 4
	conn := e.connection.Load()
	defer time.AfterFunc(after, func() {
		var ops []Op
		for _, i := range e.random().Perm(e.Workers()) {
			if last := e.clients[i].lastOp(); last.Count > 0 && len(ops) < writes {
				ops = append(ops, Op{Kind: formats.Write, Span: Span{last.Block, 1}})
			}
		}
		for _, op := range append(ops, Op{Kind: formats.Flush}) {
			_ = e.send(conn, conn.paths[0], e.ownClient(), op) // The log has any failure.
		}
	}).Stop()
	leadUp()
}

func (c *client) lastOp() Op {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.request.op
}

// observed adds the Engine's own part to an action.
func (e *Engine) observed(a *action.Action) *action.Action {
	observed := *a
	if a.Before != nil && e.Info().Flush {
		observed.Before = func() { e.flushDuring(a.Before) }
	}
	if a.Interrupts() {
		return &observed
	}
	observed.Run = func(ctx context.Context, number int) error {
		if a.Kind == formats.ActionSnapshot {
			e.snapshots.ranges.Store(number, e.Range())
		}
		err := a.Run(ctx, number)
		if err == nil && e.config.Target.Replaced() {
			e.actions.Lost(false)
		}
		return err
	}
	return &observed
}
