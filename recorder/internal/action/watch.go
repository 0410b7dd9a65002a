package action

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"syscall"
	"time"

	"github.com/stampede/stampede/formats"
	"github.com/stampede/stampede/recorder/internal/server"
)

const (
	watchEvery = 100 * time.Millisecond
	// afterEffects is how long after a command the target may still go away, as after one that only sends a signal.
	afterEffects = 2 * time.Second
	// exitOnError is how long a server may take to exit because of an error.
	exitOnError = 200 * time.Millisecond
)

// Excused reports whether the target may go away now, and be brought back: after a command, or an error of its storage.
func (r *Runner) Excused() bool {
	ended := r.ranUntil.Load()
	return r.underLoad.Load() || ended != nil && time.Since(*ended) < afterEffects || r.injectedError()
}

func (r *Runner) injectedError() bool { return !r.Service.faults.LastError().IsZero() }

// outwaitErrors keeps an exit on an error from passing for a clean one. It needs the outage lock, and errors paused.
func (r *Runner) outwaitErrors() {
	if last := r.Service.faults.LastError(); !last.IsZero() {
		time.Sleep(exitOnError - time.Since(last))
		if r.Service.down() {
			r.lost.Store(true)
		}
	}
}

// Lost tells the Runner that the target went away while Excused. It then has the Load disconnect, connect and resume.
func (r *Runner) Lost() {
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
		if p := r.Service.process.Load(); ctx.Err() == nil && p != nil && p != r.replaced && !p.Alive() {
			if r.Excused() {
				r.lost.Store(true)
			} else if !r.lost.Load() {
				r.Abort(p.Ended())
			}
		}
		r.reviveIfLost()
		r.outage.Unlock()
	}
}

// reviveIfLost needs the outage lock.
func (r *Runner) reviveIfLost() {
	if !r.lost.Load() {
		return
	}
	if err := r.revive(); err != nil {
		r.Abort(err)
	}
}

func (r *Runner) revive() error {
	old := r.Service.process.Load()
	quiet, cutOff := r.Load.Disconnect(true)
	if r.injectedError() && (old != nil || r.Service.host.Power != nil) {
		return r.crashOnError(quiet, cutOff)
	}
	defer r.Pause()()
	r.lost.Store(false)
	for _, e := range cutOff {
		r.Journal.Outcome(e)
	}
	if err := r.reopen(r.Paths, r.underLoad.Load); err != nil {
		return fmt.Errorf("the target went away during a command, and did not come back: %w", err)
	}
	if old != nil && old != r.replaced && !old.Alive() {
		if err := old.Ended(); !stoppedOnRequest(err) {
			return fmt.Errorf("during a command, %w", err)
		}
		r.replaced = old
	}
	return r.Load.Resume()
}

// crashOnError logs the end of a server that was handed an error as a crash, and kills what is left of it.
func (r *Runner) crashOnError(quiet bool, cutOff []formats.Event) error {
	// Actions never overlap.
	for r.Acting() {
		time.Sleep(retryEvery)
	}
	r.logFaults()
	a := r.Service.kill("")
	id := r.call(a, 0)
	return r.complete(a, id, quiet, cutOff, a.Run(r.ctx, 0))
}

// stoppedOnRequest tells a server that a command stopped from one that failed, which must not go unreported.
func stoppedOnRequest(ended error) bool {
	exit, failed := errors.AsType[server.ExitError](ended)
	if !failed {
		return true
	}
	// A shell passes on its command's signal as an exit status.
	signal := cmp.Or(exit.Signal, syscall.Signal(exit.Status-128))
	return signal == syscall.SIGTERM || signal == syscall.SIGKILL || signal == syscall.SIGINT || signal == syscall.SIGHUP
}
