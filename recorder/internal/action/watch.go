package action

import (
	"context"
	"fmt"
	"time"

	"github.com/stampede/stampede/formats"
)

const (
	watchEvery = 100 * time.Millisecond
	// afterEffects is how long after a command or a cut link the target may still go away, as after a command that only sends a signal.
	afterEffects = 2 * time.Second
	// exitOnError is how long a server may take to exit because of an error.
	exitOnError = 200 * time.Millisecond
	// reconnectWithin is how long a server that has dropped its clients on an error gets to take them back.
	reconnectWithin = 5 * time.Second
)

// Excused reports whether the target may go away now, and be brought back: after a command, an injected error or a cut link.
func (r *Runner) Excused() bool {
	return r.afterCommand() || r.Service.injectedError() || time.Since(r.Service.faults.LastDisconnect()) < afterEffects
}

func (r *Runner) afterCommand() bool {
	ended := r.ranUntil.Load()
	return r.underLoad.Load() || ended != nil && time.Since(*ended) < afterEffects
}

// outwaitErrors keeps an exit on an error from passing for a clean one. Errors must be paused.
func (r *Runner) outwaitErrors() {
	if last := r.Service.faults.LastError(); !last.IsZero() {
		time.Sleep(exitOnError - time.Since(last))
	}
}

// Lost tells the Runner that the target went away while Excused. It then has the Load disconnect, connect and resume.
// failing says that the target is still there, and fails every request.
func (r *Runner) Lost(failing bool) {
	if failing {
		r.failing.Store(true)
	}
	r.lost.Store(true)
	select {
	case r.wake <- struct{}{}:
	default:
	}
}

// watch notices a server that ends although no client does.
func (r *Runner) watch(ctx context.Context) {
	for ticks := time.Tick(watchEvery); ; {
		select {
		case <-ctx.Done():
			return
		case <-ticks:
		case <-r.wake:
		}
		r.logFaults()
		r.outage.Lock()
		r.Service.lookForDeath()
		r.reviveIfLost()
		r.outage.Unlock()
	}
}

// reviveIfLost needs the outage lock. It also ends a run whose server has gone without an excuse.
func (r *Runner) reviveIfLost() {
	if p := r.Service.process.Load(); r.ctx.Err() == nil && p != nil && p != r.replaced && !p.Alive() {
		if !r.lost.Load() && !r.afterCommand() && !r.Service.injectedError() {
			r.Abort(p.Ended())
			return
		}
		r.lost.Store(true)
	}
	if !r.lost.Load() {
		return
	}
	if err := r.revive(); err != nil {
		r.Abort(err)
	}
}

func (r *Runner) revive() error {
	s, old := r.Service, r.Service.process.Load()
	if r.afterCommand() {
		s.expect(formats.EndedByCommand)
		defer s.expect("")
	}
	quiet, cutOff := r.Load.Disconnect(true)
	defer r.Pause()()
	r.lost.Store(false)
	failing := r.failing.Swap(false)
	reopen := func() error { return s.await(r.ctx, r.Load.Connect, r.underLoad.Load) }
	if s.injectedError() && s.ownsAll() {
		if failing || !r.reconnects() {
			return r.crashOnError(quiet, cutOff)
		}
		reopen = func() error { return nil }
	}
	for _, e := range cutOff {
		r.Journal.Outcome(e)
	}
	if err := r.logReopening(r.Paths, reopen); err != nil {
		return fmt.Errorf("the target went away, and did not come back: %w", err)
	}
	// A command has put a server of its own in the place of ours.
	if old != nil && old != r.replaced && old == s.process.Load() && !old.Alive() && !s.injectedError() {
		if s.noteEnd() != formats.EndedByCommand {
			return old.Ended()
		}
		r.replaced = old
	}
	return r.Load.Resume()
}

// reconnects reports whether a server that was handed an error has only dropped its clients, which excuses nothing.
func (r *Runner) reconnects() bool {
	ctx, cancel := context.WithTimeout(r.ctx, reconnectWithin)
	defer cancel()
	for p := r.Service.process.Load(); p != nil && p.Alive() && ctx.Err() == nil; time.Sleep(retryEvery) {
		// A wrapper may have started it again.
		if _, died := p.State().Death(); died {
			return false
		}
		if r.Load.Connect(ctx) == nil {
			return true
		}
	}
	return false
}

// crashOnError logs the end of a server that was handed an error as a crash, and kills what is left of it.
func (r *Runner) crashOnError(quiet bool, cutOff []formats.Event) error {
	// Actions never overlap.
	for r.Acting() {
		time.Sleep(retryEvery)
	}
	r.logFaults()
	if r.Service.down() {
		r.Service.noteEnd()
	} else {
		r.Service.lookForDeath()
	}
	a := r.Service.kill("")
	id := r.call(a, 0)
	return r.complete(a, id, quiet, cutOff, a.Run(r.ctx, 0))
}
