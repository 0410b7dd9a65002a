package sql

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync/atomic"
	"time"
)

const (
	// readEvery is the mean number of turns for each read of the counter.
	readEvery = 20
	// stretchAttempts is the length of one stretch of the mix, for each worker.
	stretchAttempts = 8
	// afterEffects is how long after a fault the server may be out of order, as the checker has it too.
	afterEffects = 2 * time.Second
)

// workload is what the workers of a run share.
type workload struct {
	options
	// attempts may go up to allowed, which keeps some of Ops for the time after each action.
	attempts, allowed atomic.Int64
	load              *load
	// generations are those of insert-select.
	generations generations
	registers   *registers
}

// choose alternates stretches of all the actions with stretches of one. In a
// steady mix, the updates, which never lose a conflict, would starve the transactions.
func (w *workload) choose() Action {
	stretch := w.attempts.Load() / int64(stretchAttempts*w.Workers)
	if stretch%2 == 0 {
		return w.Actions[rand.IntN(len(w.Actions))]
	}
	return w.Actions[stretch/2%int64(len(w.Actions))]
}

// claim takes one attempt out of the budget, if any is left.
func (w *workload) claim() bool {
	for n := w.attempts.Load(); n < w.allowed.Load(); n = w.attempts.Load() {
		if w.attempts.CompareAndSwap(n, n+1) {
			return true
		}
	}
	return false
}

// held says whether the attempts allowed so far are used up.
func (w *workload) held() bool { return w.attempts.Load() >= w.allowed.Load() }

// open tries each action once with no rival. A pass needs a commit of each,
// which a short run would otherwise owe to luck.
func (w *workload) open(ctx context.Context, c *client) {
	for _, a := range w.Actions {
		if ctx.Err() == nil && c.connected() {
			_ = w.attempt(c, a) // The table of rows cannot be full yet.
		}
	}
}

// work is one worker's part of the run, until ctx ends. It returns an error if it could send no attempt for too long.
func (w *workload) work(ctx context.Context, c *client) error {
	var blockedSince time.Time
	for ctx.Err() == nil {
		if w.held() {
			pause(ctx, pollEvery)
			continue
		}
		err := w.load.admit(ctx, func() error { return w.turn(ctx, c) })
		switch {
		case err == nil || ctx.Err() != nil:
			blockedSince = time.Time{}
		case blockedSince.IsZero() || w.load.resumedAfter(blockedSince):
			if blockedSince = time.Now(); !w.load.excused() {
				c.journal.Note(fmt.Sprintf("client %d is waiting: %s", c.number, c.clean(err.Error())), 0)
			}
		case time.Since(blockedSince) > w.ReconnectTimeout:
			return err
		default:
			pause(ctx, retryEvery)
		}
	}
	return nil
}

var errTableFull = errors.New("the old rows could not be read and deleted")

// turn makes one attempt, unless the budget is spent. Its error says what kept
// it from that; the errors of reads and attempts are in the log.
func (w *workload) turn(ctx context.Context, c *client) error {
	// An outage uses up no attempts, and a read comes first after it.
	wasCut := !c.connected()
	if err := c.connect(ctx); err != nil {
		return err
	}
	if w.usesCounter() && (wasCut || rand.IntN(readEvery) == 0) {
		if err := c.read(); !c.connected() {
			return err
		}
	}
	return w.attempt(c, w.choose())
}

func (w *workload) attempt(c *client, a Action) error {
	switch {
	case a == InsertSelect:
		return w.insert(c)
	case a == CompareAndSet:
		return w.compareAndSet(c)
	case !w.claim():
	case a == Update:
		c.update()
	default:
		c.selectUpdate()
	}
	return nil
}

func (w *workload) insert(c *client) error {
	remove := func(generation int64) error { return c.exec(c.sql.alone(c.sql.deleteThrough(generation))) }
	return w.inGeneration(c, &w.generations, c.scan, remove, c.insertSelect)
}

// inGeneration sweeps an old generation if that is due, and makes an attempt in the current one.
func (w *workload) inGeneration(c *client, g *generations, scan, remove func(generation int64) error, send func(generation, attempt int64)) error {
	var err error
	g.sweep(func(generation int64) bool {
		err = scan(generation)
		return err == nil
	}, func(generation int64) bool {
		err = remove(generation)
		return err == nil
	})
	if !c.connected() {
		return err
	}
	generation, attempt, ok := g.open()
	if !ok {
		return errors.Join(errTableFull, err)
	}
	defer g.finish(generation)
	if w.claim() {
		send(generation, attempt)
	}
	return nil
}

// finalReads waits for the server, and reads all that the attempts wrote.
func (w *workload) finalReads(ctx context.Context, c *client, patience time.Duration) error {
	var reads []func() error
	if w.usesCounter() {
		reads = append(reads, c.read)
	}
	for _, generation := range w.generations.unscanned() {
		reads = append(reads, func() error { return c.scan(generation) })
	}
	for _, generation := range w.registers.unscanned() {
		for row, end := w.registers.rowsOf(generation); row < end; row++ {
			reads = append(reads, func() error {
				_, err := c.readRow(row)
				return err
			})
		}
	}
	var last error
	for _, read := range reads {
		err := c.persist(ctx, patience, read)
		// An internal error is an outage shortly after a fault, and a finding if it stays.
		if inClass(err, "XX") && w.hasFaults() && last == nil && pause(ctx, afterEffects) {
			err = c.persist(ctx, patience, read)
		}
		// One table may be gone while the other still has something to show.
		if c.lasting(err) {
			last = err
		} else if err != nil {
			return err
		}
	}
	return last
}
