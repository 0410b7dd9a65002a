package replay

import (
	"errors"
	"io"
	"math/rand/v2"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/stampede/stampede/formats"
	"github.com/stampede/stampede/internal/faultlog"
	"github.com/stampede/stampede/internal/replaylog"
	"github.com/stampede/stampede/recorder/internal/action"
	"github.com/stampede/stampede/recorder/internal/drive"
)

const (
	// Gaps shorter than minGap are not worth a sleep, and none lasts over maxGap.
	minGap = time.Millisecond
	maxGap = time.Minute
	// The delays that vary a race go up to 2 to this power, in microseconds.
	maxDelayLog2 = 9
)

// session is what the rounds of a replay share.
type session struct {
	engine *drive.Engine
	plan   action.Plan
	header formats.Header
	recipe replaylog.Recipe
	paced  bool
	// leftOut counts the calls that the target does not offer, and weakened those that lost a flag.
	leftOut, weakened atomic.Int64

	// turn is held by the worker that reads the log. It guards what follows, and a round's place in the log.
	turn sync.Mutex
	// snapshots gives today's number for each of the log's.
	snapshots map[uint16]int
	cut       bool
}

// round is one pass over the log.
type round struct {
	*session
	// varied delays some of the calls that race.
	varied bool

	read   func() ([]formats.Event, error)
	events []formats.Event
	ended  bool
	// origin is when the log's time 0 would have been, had the replay never lagged.
	origin time.Time
	// down says that the log is in a crash or a restart, and outageOver that today's has ended.
	down, outageOver bool
	// retrying says that the last call was the recorder's own, and retryNow that its retries are due.
	retrying, retryNow bool

	mu       sync.Mutex
	returned sync.Cond
	sending  map[uint64]bool
	busy     []bool
	halted   bool
	// faulty says that the storage has been given a request's faults.
	faulty bool
}

func (s *session) play(read func() ([]formats.Event, error), varied bool) error {
	e := s.engine
	r := &round{session: s, read: read, varied: varied, sending: map[uint64]bool{}, busy: make([]bool, e.Workers())}
	r.returned.L = &r.mu
	for !r.ended {
		r.halted, r.outageOver, r.retryNow = false, r.down, false
		err := e.Each(func(int) { r.work() })
		if err == nil && r.retryNow {
			err = e.ReadBack(nil)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (r *round) work() {
	for {
		call, client, ok := r.next()
		if !ok {
			return
		}
		more := r.send(client, call)
		r.mu.Lock()
		delete(r.sending, call.ID)
		r.busy[client], r.halted = false, r.halted || !more
		if r.faulty && len(r.sending) == 0 {
			r.faulty = false
			r.follow(nil)
		}
		r.mu.Unlock()
		r.returned.Signal()
	}
}

// next advances to the next call that may be sent.
func (r *round) next() (call formats.Event, client int, ok bool) {
	r.turn.Lock()
	defer r.turn.Unlock()
	for r.peek() && r.await(&r.events[0]) {
		event := r.events[0]
		r.events = r.events[1:]
		switch {
		case event.Phase == formats.Note:
		case event.Phase != formats.Call:
			r.passOutcome(event)
		case r.down && r.outageOver:
			// The outage cut this call off.
		case replaylog.FromRecorder(r.header, &event):
			if event.Op == formats.Reopen && !r.down && len(r.header.Settings.Links) > 0 {
				r.engine.Reconnect()
			}
			if event.Flags&formats.Retry != 0 && !r.retrying {
				r.retrying, r.retryNow = true, true
				r.halt()
			}
		case r.keepPace(event) && r.prepare(&event):
			r.retrying = false
			return event, r.claim(event), true
		}
	}
	return call, 0, false
}

// passOutcome waits for the end of an action that runs under load, and notes the end of one that does not.
func (r *round) passOutcome(event formats.Event) {
	const pollEvery = 200 * time.Microsecond
	if event.Op == formats.Recover || event.Op == formats.Action {
		r.down, r.outageOver = false, false
	}
	for event.Op == formats.Action && r.engine.Acting() && r.engine.Pause(pollEvery) == nil { //nolint:revive // The condition does the waiting.
	}
}

// peek makes sure that there is an event, unless the log has ended.
func (r *round) peek() bool {
	for len(r.events) == 0 && !r.ended {
		var err error
		r.events, err = r.read()
		r.ended, r.cut = err != nil, errors.Is(err, formats.ErrCut)
		if r.ended && !r.cut && !errors.Is(err, io.EOF) {
			r.engine.Abort(damaged(err))
		}
	}
	return !r.ended
}

// await waits, if event is an outcome, for its operation to return. It reports whether to go on.
func (r *round) await(event *formats.Event) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	for !r.halted && event.Phase != formats.Call && event.Phase != formats.Note && r.sending[event.ID] {
		r.returned.Wait()
	}
	return !r.halted
}

func (r *round) halt() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.halted = true
}

// keepPace sleeps where the replay would get ahead of the log. It reports whether to go on.
func (r *round) keepPace(call formats.Event) bool {
	if !r.paced {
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
func (r *round) claim(call formats.Event) int {
	r.mu.Lock()
	client := int(call.Client % uint32(len(r.busy)))
	for r.busy[client] {
		client = (client + 1) % len(r.busy)
	}
	races := len(r.sending) > 0
	r.busy[client], r.sending[call.ID] = true, true
	// Each crash uses up the script's cut.
	if faults := r.faultsOf(&call); len(faults) > 0 || call.Op == formats.Crash {
		r.faulty = true
		r.follow(faults)
	}
	r.mu.Unlock()
	if r.varied && races && rand.IntN(2) == 0 {
		// A sleep of microseconds may last a millisecond.
		for end := time.Now().Add(rand.N(time.Microsecond << rand.IntN(maxDelayLog2+1))); time.Now().Before(end); {
			runtime.Gosched()
		}
	}
	return client
}

func (s *session) faultsOf(call *formats.Event) []faultlog.Call {
	if !s.recipe.Scripted {
		return nil
	}
	return replaylog.LabelOf(call).Faults
}
