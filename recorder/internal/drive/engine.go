// Package drive sends a workload's operations to a volume and logs each one.
// It notices requests that hang, and stops and resumes the load for actions.
// What to send, and when to act, is the workload's business.
package drive

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/stampede/stampede/formats"
	"github.com/stampede/stampede/internal/title"
	"github.com/stampede/stampede/recorder/internal/action"
	"github.com/stampede/stampede/recorder/internal/device"
	"github.com/stampede/stampede/recorder/internal/journal"
	"github.com/stampede/stampede/recorder/internal/stamp"
	"github.com/stampede/stampede/recorder/internal/volume"
	"github.com/stampede/stampede/spec"
)

// grace is how long requests in flight get to return once the run is stopping or the connections are to close.
const grace = 2 * time.Second

// ErrWindUp asks a run to skip to its final reads, if it is the cause of its context's end. Any other cause stops it at once.
var ErrWindUp = errors.New("interrupted")

// Target is what a run tests.
type Target interface {
	// Open makes one attempt to open every path to the volume.
	Open(ctx context.Context) ([]volume.Path, error)
	// Replaced reports whether an address that is open has come to name something else, or something of another size.
	Replaced() bool
	// OpenSnapshot opens, for reading, a snapshot that an action has taken.
	OpenSnapshot(ctx context.Context, number int) (volume.Path, error)
}

// Config describes a run. Target and Service may be nil if it has no actions.
type Config struct {
	Target  Target
	Service *action.Service
	// Paths is the Target's first opening, which the Engine closes. Info is what the run may ask of all of them.
	Paths   []volume.Path
	Info    device.Info
	Journal *journal.Journal
	Stamps  *stamp.Source
	// Base is nil unless the volume's first content is known.
	Base *volume.Base
	// BlockBytes is the unit of every Span.
	BlockBytes int64
	// Range is all that the run may touch. If it Grows, it ends where the volume does.
	Range     Span
	Grows     bool
	Workers   int
	IOTimeout time.Duration
	// Seed chooses the requests that the Engine adds of its own.
	Seed uint64
	// WindsUp says that the workload makes its final reads after ErrWindUp.
	WindsUp bool
}

// Engine is one run. Workers call Do, Begin and the methods that only ask; the rest is for the goroutine that made it.
type Engine struct {
	config  Config
	ctx     context.Context
	stop    context.CancelCauseFunc
	actions *action.Runner
	// clients has the workers, then the client of the actions, then that of the Engine's own requests.
	clients []*client

	// connection is the newest. Once it has stopped, requests wait for the next.
	connection atomic.Pointer[connection]
	// previous and opened belong to the action that is reopening the target.
	previous *connection
	opened   []volume.Path
	// interruption is the action for which the workers of this Each are to return.
	interruption atomic.Pointer[action.Action]
	halted       atomic.Bool
	// failures counts the requests that have failed since the last success.
	failures  atomic.Int64
	snapshots snapshots
	retries   retries
	// grownBlocks have been added to the range, and outOfSpace requests have failed with ENOSPC.
	grownBlocks, outOfSpace atomic.Int64
	// everRead is kept only if there are several paths.
	everRead  *blockHints
	landmarks landmarks
	// draws counts the uses of the seed, and probing says that probeCrash is at work.
	draws   atomic.Uint64
	probing atomic.Bool

	mu      sync.Mutex
	failure error
	// sending ends with ctx, and before the final reads also with ErrWindUp.
	sending context.Context
}

// New returns an Engine that stops when ctx ends.
func New(ctx context.Context, c Config) *Engine {
	e := &Engine{config: c}
	e.ctx, e.stop = context.WithCancelCause(context.WithoutCancel(ctx))
	sending, windUp := context.WithCancelCause(e.ctx)
	e.sending = sending
	obey := func() {
		if cause := context.Cause(ctx); c.WindsUp && errors.Is(cause, ErrWindUp) {
			windUp(cause)
		} else {
			e.stop(cause)
		}
	}
	if ctx.Err() != nil {
		obey()
	}
	unwatch := context.AfterFunc(ctx, obey)
	context.AfterFunc(e.ctx, func() { unwatch() })
	for range c.Workers + 2 {
		e.clients = append(e.clients, &client{})
	}
	if e.retries.holdsData = new(blockHints); len(c.Paths) > 1 {
		e.everRead = new(blockHints)
	}
	if c.Service == nil {
		c.Service = action.NewService(spec.Run{}, action.Front{}, action.Host{})
	}
	e.connection.Store(newConnection(c.Paths))
	e.actions = action.NewRunner(e.ctx, action.Config{
		Service: c.Service, Load: load{e}, Journal: c.Journal, Client: uint32(c.Workers), Paths: len(c.Paths), Abort: e.Abort,
	})
	go e.watch()
	return e
}

// Info gives the target's limits, and the commands that may be sent.
func (e *Engine) Info() device.Info { return e.config.Info }

// BlockBytes is the unit of every Span.
func (e *Engine) BlockBytes() int64 { return e.config.BlockBytes }

// Workers counts both the goroutines of Each and the clients of Do.
func (e *Engine) Workers() int { return e.config.Workers }

// Paths counts the ways to the volume. Client c takes number c modulo that, unless an Op is pinned to one.
func (e *Engine) Paths() int { return len(e.config.Paths) }

// Base is the part of the range that a base image fills. If only zeros are known to lie there, it is the whole range,
// and if the first content is unknown, it is empty.
func (e *Engine) Base() Span {
	if e.config.Base == nil {
		return Span{}
	} else if filled := (Span{Count: e.config.Base.SizeBytes() / e.config.BlockBytes}).Within(e.Range()); filled.Count > 0 {
		return filled
	}
	return e.Range()
}

// ownClient sends the requests that no workload asked for.
func (e *Engine) ownClient() int { return e.config.Workers + 1 }

// Begin starts an action, once the one before it is over. If it interrupts
// the load, Begin returns when the target is back, and Do returns false until
// the next Each. Otherwise it returns at once.
func (e *Engine) Begin(a *action.Action) {
	if !e.halted.Load() {
		e.actions.Begin(e.observed(a))
	}
}

// Acting reports whether an action has begun whose outcome is not logged yet.
func (e *Engine) Acting() bool { return e.actions.Acting() }

// Abort ends the run for a reason that Each then returns.
func (e *Engine) Abort(reason error) {
	e.fail(reason)
	e.stop(reason)
}

// fail stops the load, and fixes the reason why the run ends.
func (e *Engine) fail(reason error) {
	e.mu.Lock()
	// What goes wrong while a run is being stopped still counts.
	if e.failure == nil && (e.ctx.Err() == nil || !errors.Is(reason, context.Cause(e.ctx))) {
		e.failure = reason
	}
	e.mu.Unlock()
	e.halted.Store(true)
}

// BeginFinalReads lets requests be sent again after ErrWindUp, which has no effect from then on.
func (e *Engine) BeginFinalReads() {
	e.mu.Lock()
	defer e.mu.Unlock()
	if errors.Is(context.Cause(e.sending), ErrWindUp) {
		e.config.Journal.NoteEvent(formats.Event{Detail: &formats.Detail{Code: formats.RunWoundUp, Text: "the run was interrupted, and skipped to its final reads"}})
	}
	e.sending = e.ctx
	e.interruption.Store(nil)
	e.halted.Store(e.failure != nil)
}

func (e *Engine) stopping() <-chan struct{} {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.sending.Done()
}

// random returns a generator for one goroutine.
func (e *Engine) random() *rand.Rand { return rand.New(rand.NewPCG(e.config.Seed, e.draws.Add(1))) }

// ended is the reason why the run is over, or nil.
func (e *Engine) ended() error {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.failure != nil {
		return e.failure
	}
	return context.Cause(e.sending)
}

// Finish waits for any action, and stops watching the target. No request is sent after it.
// It returns the reason why the run had ended, if it had.
func (e *Engine) Finish() error {
	e.actions.Close()
	err := e.ended()
	e.stop(context.Canceled)
	e.halted.Store(true)
	return err
}

// Close closes all that is open.
func (e *Engine) Close() error {
	_ = e.Finish() // Whoever wants the reason has asked.
	e.snapshots.close()
	return e.connection.Load().close()
}

// Pause waits, and returns the reason if the run ends meanwhile.
func (e *Engine) Pause(d time.Duration) error {
	select {
	case <-time.After(d):
	case <-e.stopping():
	}
	return e.ended()
}

// Each runs work on every worker, and waits for them and for any action. A
// worker must return once Do has returned false. An error ends the run, and may
// leave workers behind in hung requests.
func (e *Engine) Each(work func(worker int)) error { return e.Some(e.Workers(), work) }

// Some is Each with only the first count workers.
func (e *Engine) Some(count int, work func(worker int)) error {
	return e.await(func() { together(count, work) })
}

// Independent is Some for workers that only send short reads and writes, each as the client of its own number.
// If the target was opened for that, one event loop runs them all.
func (e *Engine) Independent(count int, work func(worker int)) error {
	return e.await(func() {
		loop := device.NewLoop(e.connection.Load().paths[0])
		if loop == nil {
			together(count, work)
			return
		}
		defer loop.Close()
		for worker := range count {
			loop.Go(worker, func() { work(worker) })
		}
	})
}

func together(count int, work func(worker int)) {
	var workers sync.WaitGroup
	begin := make(chan struct{})
	for worker := range count {
		workers.Go(func() {
			<-begin
			work(worker)
		})
	}
	close(begin)
	workers.Wait()
}

func (e *Engine) await(workers func()) error {
	if err := e.ended(); err != nil {
		return err
	}
	done := make(chan struct{})
	go func() {
		defer close(done)
		workers()
	}()

	select {
	case <-done:
	case <-e.stopping():
		e.halted.Store(true)
		select {
		case <-done:
		case <-time.After(grace):
		}
	}
	// A run that is stopping still does not leave its target crashed.
	e.actions.Wait()
	if oldest, open := e.oldestRequest(0); open > 0 {
		e.Abort(title.With("the run was stopped with a request unanswered",
			fmt.Errorf("it was stopped while the target had left %s unanswered, among %d in all", e.describe(oldest), open)))
	}
	if e.ended() == nil {
		e.interruption.Store(nil)
		e.halted.Store(false)
	}
	return e.ended()
}
