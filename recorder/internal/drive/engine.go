// Package drive sends a workload's operations to a target and logs each one.
// It stamps what is written, examines what is read, notices requests that
// hang, and carries out crashes. What to send is the workload's business.
package drive

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/stampede/stampede/formats"
	"github.com/stampede/stampede/recorder/internal/device"
	"github.com/stampede/stampede/recorder/internal/journal"
	"github.com/stampede/stampede/recorder/internal/stamp"
)

const (
	watchEvery = 50 * time.Millisecond
	// grace is how long requests in flight get to return once the run is stopping or the target has crashed.
	grace = 2 * time.Second
)

// Target is what stands behind a device, and can be crashed.
type Target interface {
	// Open brings the target up, at first or after a Crash.
	Open(ctx context.Context) (device.Device, error)
	// Crash reports whether the old server is known to be dead.
	Crash() (fenced bool, err error)
}

// Config describes a run.
type Config struct {
	Target Target
	// Device is the Target's first opening. The Engine closes it.
	Device  device.Device
	Journal *journal.Journal
	Stamps  *stamp.Source
	// BlockBytes is the unit of every Span.
	BlockBytes int64
	// Range is all that the run may touch.
	Range     Span
	Workers   int
	IOTimeout time.Duration
}

// Engine is one run. Workers call Do and Strike; the rest is for the goroutine that made it.
type Engine struct {
	config  Config
	info    device.Info
	ctx     context.Context
	stop    context.CancelCauseFunc
	clients []*client
	large   chan []byte

	// device is replaced only while the Engine is halted and no request can begin.
	device   device.Device
	halted   atomic.Bool
	crashing atomic.Bool
	struck   chan strike
	// failures counts the requests that have failed since the last success.
	failures atomic.Int64
}

// New returns an Engine that stops when ctx ends.
func New(ctx context.Context, c Config) *Engine {
	e := &Engine{config: c, info: c.Device.Info(), device: c.Device, struck: make(chan strike, 1), large: make(chan []byte, largeBuffers)}
	e.ctx, e.stop = context.WithCancelCause(ctx)
	for range c.Workers {
		e.clients = append(e.clients, &client{examiner: c.Stamps.NewExaminer(int(c.BlockBytes))})
	}
	for range largeBuffers {
		e.large <- nil
	}
	return e
}

// Info gives the target's limits.
func (e *Engine) Info() device.Info { return e.info }

// BlockBytes is the unit of every Span.
func (e *Engine) BlockBytes() int64 { return e.config.BlockBytes }

// Range is all that the run may touch.
func (e *Engine) Range() Span { return e.config.Range }

// Workers counts both the goroutines of Each and the clients of Do.
func (e *Engine) Workers() int { return len(e.clients) }

// Abort ends the run for a reason that Each then returns.
func (e *Engine) Abort(reason error) {
	e.stop(reason)
	e.halted.Store(true)
}

// Close closes the device.
func (e *Engine) Close() error {
	e.Abort(context.Canceled)
	return e.device.Close()
}

// Pause waits, and returns the reason if the run ends meanwhile.
func (e *Engine) Pause(d time.Duration) error {
	select {
	case <-time.After(d):
	case <-e.ctx.Done():
	}
	return context.Cause(e.ctx)
}

// Each runs work on every worker, and waits for them. A worker must return
// once Do has returned false. If one of them crashed the target, Each recovers
// it. An error ends the run, and may leave workers behind in hung requests.
func (e *Engine) Each(work func(worker int)) error {
	if err := context.Cause(e.ctx); err != nil {
		return err
	}
	var workers sync.WaitGroup
	begin, done := make(chan struct{}), make(chan struct{})
	for worker := range e.clients {
		workers.Go(func() {
			<-begin
			work(worker)
		})
	}
	go func() {
		workers.Wait()
		close(done)
	}()
	close(begin)

	e.watch(done)
	if e.ctx.Err() != nil {
		e.halted.Store(true)
		waitFor(done, grace)
	}
	// A run that is stopping still does not leave its target crashed.
	if e.crashing.Load() {
		if err := e.outage(<-e.struck, done); err != nil {
			e.Abort(err)
		}
	}
	return context.Cause(e.ctx)
}

// watch returns when the workers are done, a crash has begun or the run is stopping.
func (e *Engine) watch(done <-chan struct{}) {
	ticker := time.NewTicker(watchEvery)
	defer ticker.Stop()
	for {
		select {
		case <-done:
			return
		case <-e.ctx.Done():
			return
		case <-e.config.Journal.Failed():
			e.Abort(errors.New("the log cannot be written"))
		case s := <-e.struck:
			e.struck <- s
			return
		case <-ticker.C:
			if !e.crashing.Load() {
				e.abortIfHung()
			}
		}
	}
}

// abortIfHung ages the requests in flight by one tick. Unlike the clock, ticks
// stand still while the recorder itself is held up or suspended.
func (e *Engine) abortIfHung() {
	var oldest request
	for _, c := range e.clients {
		c.mu.Lock()
		if c.request.open {
			if c.request.age += watchEvery; c.request.age > oldest.age {
				oldest = c.request
			}
		}
		c.mu.Unlock()
	}
	if oldest.age > e.config.IOTimeout {
		e.Abort(fmt.Errorf("%s got no answer in %v; look for it in the server's log, or raise --io-timeout", e.describe(oldest), e.config.IOTimeout))
	}
}

var opNames = map[formats.Op]string{formats.Read: "read", formats.Write: "write", formats.Zero: "write-zeroes", formats.Discard: "discard"}

func (e *Engine) describe(r request) string {
	what := "flush"
	if r.op.Kind != formats.Flush {
		what = fmt.Sprintf("%s of %d bytes at offset %d", opNames[r.op.Kind], r.op.Count*e.config.BlockBytes, r.op.Block*e.config.BlockBytes)
	}
	return fmt.Sprintf("operation %d (client %d's %s)", r.id, r.client, what)
}

func waitFor(done <-chan struct{}, limit time.Duration) bool {
	select {
	case <-done:
		return true
	case <-time.After(limit):
		return false
	}
}
