package action

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"sync"
	"sync/atomic"
	"time"

	"github.com/stampede/stampede/formats"
	"github.com/stampede/stampede/recorder/internal/journal"
	"github.com/stampede/stampede/recorder/internal/server"
)

// Load is a recorder's clients, as an action that reopens the target needs them.
// A Runner calls the methods in this order, from one goroutine at a time.
type Load interface {
	// Expect says that an action is about to cut requests off. They go on until one is.
	// It is not called for a target that was lost.
	Expect(a *Action)
	// Disturbed follows the Run of an action that is Unproven. It reports whether a request
	// has failed or a connection has dropped since Expect, and waits up to the limit for that.
	Disturbed(limit time.Duration) bool
	// Disconnect lets no further request begin, and closes all connections,
	// after the requests in flight have ended if drain is set. It reports whether
	// all have returned, and gives the outcomes that it leaves to the caller to log.
	Disconnect(drain bool) (quiet bool, cutOff []formats.Event)
	// Connect is tried until it succeeds.
	Connect(ctx context.Context) error
	// Resume lets requests begin again. The log has the end of the action by then.
	Resume() error
}

// Config is what a Runner works with.
type Config struct {
	Service *Service
	Load    Load
	Journal *journal.Journal
	// Client is the number under which actions are logged.
	Client uint32
	// Paths is how many ways to the target a reopening is logged for.
	Paths int
	// Abort ends the run.
	Abort func(error)
}

// Runner carries out one action at a time, and brings back a target that went away with an excuse.
type Runner struct {
	Config
	ctx context.Context
	// turn is held for the whole of an action.
	turn   sync.Mutex
	acting atomic.Bool
	// completed counts the actions of each kind that have succeeded. It is replaced, never changed.
	completed atomic.Pointer[map[formats.ActionKind]int]
	// outage is held while the Load is disconnected.
	outage sync.Mutex

	// underLoad says that the Run of an action that does not interrupt is at work, and ranUntil when the last one ended.
	underLoad atomic.Bool
	ranUntil  atomic.Pointer[time.Time]
	// lost says that a client found the target gone, and wake tells the watcher.
	lost, failing atomic.Bool
	wake          chan struct{}
	// unproven counts the crashes that may have done nothing, until one is seen. The turn guards both.
	unproven int
	proven   bool
	// replaced is the server in whose place a command has put another. The outage lock guards it.
	replaced *server.Process
	watching sync.WaitGroup
	unwatch  context.CancelFunc
	closing  sync.Once
}

// NewRunner watches the server, and arms the faults below it, until Close. The end of ctx stops any wait for the target.
func NewRunner(ctx context.Context, c Config) *Runner {
	r := &Runner{Config: c, ctx: ctx, wake: make(chan struct{}, 1)}
	r.completed.Store(&map[formats.ActionKind]int{})
	watch, cancel := context.WithCancel(ctx)
	r.unwatch = cancel
	c.Service.ends.mu.Lock()
	c.Service.ends.log = c.Journal
	c.Service.ends.mu.Unlock()
	c.Service.faults.Begin()
	r.watching.Go(func() { r.watch(watch) })
	return r
}

// Begin starts an action, once the one before it is over. One that interrupts
// the load is carried out on the caller's goroutine, so that nothing delays it.
// An action that fails aborts the run.
func (r *Runner) Begin(a *Action) {
	r.turn.Lock()
	r.outage.Lock()
	// An error would spoil a snapshot, or the last flush of a server that stops cleanly.
	resume := func() {}
	if a.Kind == formats.ActionRestart || a.Kind == formats.ActionSnapshot {
		resume = r.Pause()
		r.outwaitErrors()
	}
	r.reviveIfLost()
	if r.ctx.Err() != nil {
		resume()
		r.outage.Unlock()
		r.turn.Unlock()
		return
	}
	r.acting.Store(true)
	number := r.Completed(a.Kind) + 1
	end := func(err error) {
		if err != nil {
			r.Abort(err)
		} else {
			completed := maps.Clone(*r.completed.Load())
			completed[a.Kind] = number
			r.completed.Store(&completed)
		}
		resume()
		r.acting.Store(false)
		r.turn.Unlock()
	}
	if a.Interrupts() {
		if a.Before != nil {
			a.Before()
		}
		r.Load.Expect(a)
		end(r.interrupt(a, number))
		r.outage.Unlock()
		return
	}
	r.underLoad.Store(true)
	id := r.call(a, number)
	r.outage.Unlock()
	go func() { end(r.runUnderLoad(a, number, id)) }()
}

// Acting reports whether an action has begun whose outcome is not logged yet.
func (r *Runner) Acting() bool { return r.acting.Load() }

// Completed counts the actions of a kind that have succeeded.
func (r *Runner) Completed(kind formats.ActionKind) int { return (*r.completed.Load())[kind] }

// Commanded reports whether any action has run under load, which may have changed the target in ways of its own.
func (r *Runner) Commanded() bool { return r.underLoad.Load() || r.ranUntil.Load() != nil }

// Pause injects no error until the function that it returns is called.
func (r *Runner) Pause() (resume func()) { return r.Service.faults.Pause() }

// Wait returns when no action is running, and the target is back or the run aborted.
func (r *Runner) Wait() {
	r.turn.Lock()
	defer r.turn.Unlock()
	r.outage.Lock()
	defer r.outage.Unlock()
	r.reviveIfLost()
}

// Close waits as Wait does, and stops watching. No error is injected from then on.
func (r *Runner) Close() {
	r.closing.Do(func() {
		r.Pause()
		r.Wait()
		r.unwatch()
		r.watching.Wait()
		r.logFaults()
		if err := r.Service.faults.Unused(); err != nil && r.ctx.Err() == nil {
			r.Abort(err)
		}
		if r.unproven > 0 && !r.proven && r.ctx.Err() == nil {
			r.Abort(errors.New("no crash was seen: during --crash-cmd no request failed and no connection dropped, so durability was not tested; " +
				"for a failover that clients never notice, give the command to --during"))
		}
	})
}

func (r *Runner) logFaults() {
	if err := r.Service.faults.Log(r.Journal); err != nil {
		r.Abort(err)
	}
}

func (r *Runner) runUnderLoad(a *Action, number int, id uint64) error {
	err := a.Run(r.ctx, number)
	r.ranUntil.Store(new(time.Now()))
	r.underLoad.Store(false)
	r.outcome(id, false, err)
	if err != nil {
		return fmt.Errorf("running %.200q: %w", a.Text, err)
	}
	return nil
}

// interrupt carries out an action that reopens the target. The caller holds the outage lock.
func (r *Runner) interrupt(a *Action, number int) error {
	id := r.call(a, number)
	err := a.Run(r.ctx, number)
	if a.Unproven && !r.proven && err == nil {
		// A command may return before it takes effect.
		r.proven = r.Service.down() || r.Load.Disturbed(exitGrace/time.Duration(1+r.unproven)) || r.Service.down()
		r.unproven++
	}
	fenced, cutOff := r.Load.Disconnect(a.Drains)
	return r.complete(a, id, fenced, cutOff, err)
}

// complete is the rest of an action, once its Run has ended with err and the Load is disconnected.
func (r *Runner) complete(a *Action, id uint64, fenced bool, cutOff []formats.Event, err error) error {
	defer r.Pause()()
	r.lost.Store(false)
	r.failing.Store(false)
	dead := false
	if err == nil && a.Settle != nil {
		dead, err = a.Settle()
	}
	r.logFaults()
	// A kernel that holds on to requests may send them again to the next server.
	fenced = fenced && dead
	if a.Kind == Crash {
		r.outcome(id, fenced, err)
	}
	for _, e := range cutOff {
		r.Journal.Outcome(e)
	}
	if err != nil {
		if a.Kind != Crash {
			r.outcome(id, false, err)
		}
		return fmt.Errorf("the %s failed: %w", a.Kind, err)
	}

	paths := r.Paths
	if a.Kind == Crash {
		// The Recover stands for the reopening of every path.
		id, fenced, paths = r.Journal.Call(formats.Event{Op: formats.Recover, Client: r.Client}), false, 0
	}
	if err = a.Recover(); err == nil {
		err = r.logReopening(paths, func() error { return r.Service.await(r.ctx, r.Load.Connect, nil) })
	}
	if a.Unproven {
		r.Service.outlivedCrash()
	}
	if r.outcome(id, fenced, err); err != nil {
		return fmt.Errorf("the target did not come back after a %s: %w", a.Kind, err)
	}
	return r.Load.Resume()
}

// logReopening calls reopen, and logs that for so many paths.
func (r *Runner) logReopening(paths int, reopen func() error) error {
	ids := make([]uint64, paths)
	for path := range ids {
		ids[path] = r.Journal.Call(formats.Event{Op: formats.Reopen, Client: r.Client + 1, Path: uint16(path)})
	}
	err := reopen()
	for _, id := range ids {
		r.outcome(id, false, err)
	}
	return err
}

func (r *Runner) call(a *Action, number int) uint64 {
	if a.Kind == Crash {
		return r.Journal.Call(formats.Event{Op: formats.Crash, Client: r.Client})
	}
	call := formats.Event{Op: formats.Action, Client: r.Client, Value: uint64(a.Index), Detail: &formats.Detail{Key: string(a.Kind), Text: a.Text}}
	if a.Kind == formats.ActionSnapshot {
		call.Snapshot = uint16(number)
	}
	return r.Journal.Call(call)
}

func (r *Runner) outcome(id uint64, fenced bool, err error) {
	e := formats.Event{ID: id, Phase: formats.OK}
	if err != nil {
		e.Phase, e.Detail = formats.Unknown, journal.DetailOf(err)
	} else if fenced {
		e.Flags = formats.Fenced
	}
	r.Journal.Outcome(e)
}
