// Package replay sends the operations of a block log to a target again.
package replay

import (
	"errors"
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/stampede/stampede/formats"
	"github.com/stampede/stampede/recorder/internal/action"
	"github.com/stampede/stampede/recorder/internal/drive"
)

const (
	// Gaps shorter than minGap are not worth a sleep, and none lasts over maxGap.
	minGap = time.Millisecond
	maxGap = time.Minute
)

// Run sends the operations of a block log again. Each waits for all that
// had returned before its call, and for nothing else: the log's real-time
// order is kept, and what overlapped may overlap again. Idle gaps are kept too.
// It returns the number of operations that the target does not offer.
func Run(e *drive.Engine, plan action.Plan, log formats.Reader) (skipped int64, err error) {
	r := &replay{engine: e, plan: plan, log: log, timed: !log.Header().Started.IsZero(), sending: map[uint64]bool{}, busy: make([]bool, e.Workers())}
	r.returned.L = &r.mu
	for !r.ended {
		r.halted = false
		if err := e.Each(func(int) { r.work() }); err != nil {
			return 0, err
		}
	}
	return r.skipped, nil
}

type replay struct {
	engine *drive.Engine
	plan   action.Plan

	// turn is held by the worker that reads the log, and guards what follows.
	turn   sync.Mutex
	log    formats.Reader
	events []formats.Event
	ended  bool
	timed  bool
	// origin is when the log's time 0 would have been, had the replay never lagged.
	origin time.Time
	// down says that the log is between a Crash and its Recover.
	down bool

	mu       sync.Mutex
	returned sync.Cond
	sending  map[uint64]bool
	busy     []bool
	halted   bool
	skipped  int64
}

func (r *replay) work() {
	for {
		call, client, ok := r.next()
		if !ok {
			return
		}
		more := r.send(client, call)
		r.mu.Lock()
		delete(r.sending, call.ID)
		r.busy[client], r.halted = false, r.halted || !more
		r.mu.Unlock()
		r.returned.Signal()
	}
}

// next advances to the next call that may be sent.
func (r *replay) next() (call formats.Event, client int, ok bool) {
	r.turn.Lock()
	defer r.turn.Unlock()
	for r.peek() {
		event := r.events[0]
		if !r.await(event) {
			break
		}
		r.events = r.events[1:]
		switch {
		case event.Op == formats.Recover && event.Phase == formats.OK:
			r.down = false
		case event.Phase != formats.Call || r.down || event.Op == formats.Recover:
		case event.Op == formats.Crash:
			r.down = true
			r.engine.Begin(r.plan.Find(action.Crash, 0))
			r.halt()
		case r.keepPace(event):
			return event, r.claim(event), true
		}
	}
	return call, 0, false
}

// peek makes sure that there is an event, unless the log has ended.
func (r *replay) peek() bool {
	for len(r.events) == 0 && !r.ended {
		var err error
		r.events, err = r.log.Next()
		if r.ended = err != nil; r.ended && !errors.Is(err, io.EOF) && !errors.Is(err, formats.ErrCut) {
			r.engine.Abort(fmt.Errorf("the log being replayed is damaged: %w", err))
		}
	}
	return !r.ended
}

// await waits, if event is an outcome, for its operation to return. It reports whether to go on.
func (r *replay) await(event formats.Event) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	for !r.halted && event.Phase != formats.Call && event.Phase != formats.Note && r.sending[event.ID] {
		r.returned.Wait()
	}
	return !r.halted
}

func (r *replay) halt() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.halted = true
}

// keepPace sleeps where the replay would get ahead of the log. It reports whether to go on.
func (r *replay) keepPace(call formats.Event) bool {
	if !r.timed {
		return true
	}
	since := time.Duration(call.TimeNs)
	ahead := time.Until(r.origin.Add(since))
	if ahead >= minGap && r.engine.Pause(min(ahead, maxGap)) != nil {
		r.halt()
		return false
	}
	if ahead < 0 || ahead >= minGap {
		r.origin = time.Now().Add(-since)
	}
	return true
}

// claim picks the call's own client if it is idle, or else the next that is. The caller is an idle worker, so there is one.
func (r *replay) claim(call formats.Event) int {
	r.mu.Lock()
	defer r.mu.Unlock()
	client := int(call.Client % uint32(len(r.busy)))
	for r.busy[client] {
		client = (client + 1) % len(r.busy)
	}
	r.busy[client], r.sending[call.ID] = true, true
	return client
}

// send sends a call, in pieces if the target takes less at once than the log's did.
func (r *replay) send(client int, call formats.Event) bool {
	e := r.engine
	op := drive.Op{Kind: call.Op, Flags: e.OfferedFlags(call.Op, call.Flags), Blank: call.Value == 0}
	if call.Op == formats.Flush && e.Info().Flush {
		return e.Do(client, op)
	}
	limit := e.MaxBlocks(call.Op)
	if call.Op == formats.Flush || limit == 0 {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.skipped++
		return true
	}
	for block, left := int64(call.Block), int64(call.Count); left > 0; block, left = block+limit, left-limit {
		if op.Block, op.Count = block, min(left, limit); !e.Do(client, op) {
			return false
		}
	}
	return true
}
