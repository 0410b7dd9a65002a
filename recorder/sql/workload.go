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
)

// workload is what the workers of a run share.
type workload struct {
	Options
	attempts    atomic.Int64
	generations generations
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
func (w *workload) claim() bool { return w.attempts.Add(1) <= w.Ops || w.Ops == 0 }

func (w *workload) spent() bool { return w.Ops > 0 && w.attempts.Load() >= w.Ops }

// work is one worker's part of the run. It returns an error if it could send no attempt for too long.
func (w *workload) work(ctx context.Context, c *client) error {
	var blockedSince time.Time
	for ctx.Err() == nil && !w.spent() {
		err := w.turn(ctx, c)
		switch {
		case err == nil || ctx.Err() != nil:
			blockedSince = time.Time{}
		case blockedSince.IsZero():
			blockedSince = time.Now()
			c.journal.Note(fmt.Sprintf("client %d is waiting: %s", c.number, c.clean(err.Error())), 0)
		case time.Since(blockedSince) > w.ReconnectTimeout:
			return err
		default:
			pause(ctx)
		}
	}
	return nil
}

var errTableFull = errors.New("the old inserted rows could not be scanned and deleted")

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
	switch action := w.choose(); {
	case action == InsertSelect:
		return w.insert(c)
	case !w.claim():
	case action == Update:
		c.update()
	default:
		c.selectUpdate()
	}
	return nil
}

func (w *workload) insert(c *client) error {
	var err error
	w.generations.sweep(func(generation int64) bool {
		err = c.scan(generation)
		return err == nil
	}, func(generation int64) bool {
		err = c.exec(c.sql.deleteThrough(generation))
		return err == nil
	})
	if !c.connected() {
		return err
	}
	generation, attempt, ok := w.generations.open()
	if !ok {
		return errors.Join(errTableFull, err)
	}
	defer w.generations.finish(generation)
	if w.claim() {
		c.insertSelect(generation, attempt)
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
	var last error
	for _, read := range reads {
		// One table may be gone while the other still has something to show.
		if err := c.persist(ctx, patience, read); c.lasting(err) {
			last = err
		} else if err != nil {
			return err
		}
	}
	return last
}
