package sql

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"github.com/stampede/stampede/recorder"
	"github.com/stampede/stampede/recorder/internal/action"
	"github.com/stampede/stampede/recorder/internal/journal"
	"github.com/stampede/stampede/recorder/internal/progress"
)

const waitAdvice = "bring the server back sooner, or raise --reconnect-timeout"

// drive runs the workers, the actions and the final reads. If it could not finish them, it
// gives the reason for a server that stayed away, or the error of an action or of the run's own server.
func (r *run) drive(ctx context.Context, plan action.Plan, j *journal.Journal) (abortReason string, err error) {
	// An action that has begun is seen through, also after Ctrl-C: the final reads need the server back.
	acting, abort := context.WithCancelCause(context.WithoutCancel(ctx))
	defer abort(nil)
	first := r.clients[0]
	l := &load{clients: r.clients, turns: semaphore.NewWeighted(int64(r.Workers)), readBack: func() {
		if r.usesCounter() {
			_ = first.read() // The log has the error.
		}
	}}
	w := &workload{options: r.options, load: l, registers: newRegisters(r.Workers, !r.NoKeys || serializes(cmp.Or(r.server.level, r.Isolation)))}
	l.runner = action.NewRunner(acting, action.Config{Service: r.service, Load: l, Journal: j, Client: uint32(r.Workers), Abort: abort})

	running, stop := context.WithCancel(ctx)
	defer stop()
	go func() {
		select {
		case <-j.Failed():
		case <-acting.Done():
		case <-running.Done():
		}
		stop()
	}()
	defer progress.Show(r.Progress, r.Ops, r.Duration, w.attempts.Load)()
	blocked := w.play(running, plan)
	if ctx.Err() != nil && !errors.Is(context.Cause(ctx), recorder.ErrWindUp) {
		action.NoteStop(j)
	}

	l.runner.Pause()
	l.runner.Wait()
	// The run's server may yet exit, on a command's signal or an error of its storage, and must then be started again.
	if r.Server != "" && l.runner.Excused() {
		pause(acting, afterEffects)
	}
	l.runner.Close()
	if err = context.Cause(acting); err == nil && blocked == nil {
		return w.finish(ctx, first), nil
	}
	// What can still be read may hold a violation.
	_ = w.finalReads(ctx, first, 0)
	if err != nil {
		return "", err
	}
	return fmt.Sprintf("a client could send no attempt for %v: %s; %s", r.ReconnectTimeout, first.clean(blocked.Error()), waitAdvice), nil
}

// play runs the workers until the schedule is through. Its error is that of a worker that was blocked for too long.
func (w *workload) play(ctx context.Context, plan action.Plan) error {
	ctx, stop := context.WithCancel(ctx)
	s := newSchedule(w, plan)
	_ = w.load.admit(ctx, func() error { // It fails only if the run is over.
		w.open(ctx, w.load.clients[0])
		return nil
	})
	workers, working := errgroup.WithContext(ctx)
	for _, c := range w.load.clients {
		workers.Go(func() error { return w.work(working, c) })
	}
	s.run(working)
	stop()
	return workers.Wait()
}

// finish makes the final reads, and says why if it could not.
func (w *workload) finish(ctx context.Context, c *client) (abortReason string) {
	switch err := w.finalReads(ctx, c, w.ReconnectTimeout); {
	case err == nil:
		return ""
	case c.lasting(err):
		return "the server refused the final read: " + c.clean(err.Error())
	default:
		return fmt.Sprintf("the final read did not succeed: %s; %s", c.clean(err.Error()), waitAdvice)
	}
}
