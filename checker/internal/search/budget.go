// Package search runs porcupine within limits of time and memory, and draws
// a failing history.
//
// Porcupine takes no context and its timeout does not bound memory, so a search
// is metered and stopped from inside the model's functions.
package search

import (
	"context"
	"fmt"
	"math"
	"sync"
	"sync/atomic"
	"time"
)

// Outcome is how a search ended. The zero Outcome is none of them.
type Outcome uint8

// The outcomes. Only Legal and Illegal say anything about the history.
const (
	Legal Outcome = 1 + iota
	Illegal
	// OutOfTime also ends a search whose context was cancelled.
	OutOfTime
	OutOfMemory
)

// Decided reports whether the search ran to its end.
func (o Outcome) Decided() bool { return o == Legal || o == Illegal }

// Budget is the time and memory that all the searches of one log share.
// It is safe for concurrent use.
type Budget struct {
	*account
	// turn is set on a Budget that is Limited.
	turn *turn
}

type account struct {
	done        <-chan struct{}
	timeout     time.Duration
	memoryBytes int64
	// reservedBytes is the part of the user's limit that is not in memoryBytes.
	reservedBytes int64
	heldBytes     atomic.Int64

	mu sync.Mutex
	// running counts all that keeps the clock going, and searches the part of it that shares the memory.
	running, searches int64
	// The clock stands still while nothing runs, so that waiting for a log
	// that is still being recorded costs nothing.
	left     time.Duration
	deadline time.Time
}

// NewBudget returns a Budget whose clock runs only while a search does.
// A timeout or memory limit of 0 means none.
func NewBudget(ctx context.Context, timeout time.Duration, memoryBytes int64) *Budget {
	const century = 100 * 365 * 24 * time.Hour
	if timeout <= 0 {
		timeout = century
	}
	if memoryBytes <= 0 {
		memoryBytes = math.MaxInt64
	}
	return &Budget{account: &account{done: ctx.Done(), timeout: timeout, left: timeout, memoryBytes: memoryBytes}}
}

// Reserve takes memory that the caller holds out of the limit. Call it before any search.
func (b *Budget) Reserve(bytes int64) {
	b.memoryBytes -= bytes
	b.reservedBytes += bytes
}

// Fits reports whether a search of so many operations could even begin, so that a caller need not prepare one in vain.
func (b *Budget) Fits(operations int) bool { return int64(operations) <= b.memoryBytes/operationBytes }

// Expired reports whether every further search would end as OutOfTime.
func (b *Budget) Expired() bool { return b.Left() <= 0 || b.cancelled() }

// Left returns the time on the clock.
func (b *Budget) Left() time.Duration {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.running > 0 {
		return time.Until(b.deadline)
	}
	return b.left
}

// Advice says which limit ended a search and what to do next. It is a clause
// to follow the names of what went undecided.
func (b *Budget) Advice(o Outcome) string {
	switch {
	case o == OutOfMemory:
		return fmt.Sprintf("the search reached its memory limit of %d MiB; decrease the operations or workers, or raise --memory", (b.memoryBytes+b.reservedBytes)>>20)
	case b.cancelled():
		return "the search was interrupted; check the log again"
	default:
		return fmt.Sprintf("the search reached its time limit of %v; decrease the operations or workers, or raise --timeout", b.timeout)
	}
}

// Run keeps the clock going, for work that is no search, until stop is called.
func (b *Budget) Run() (stop func()) {
	b.enter(0)
	return func() { b.leave(0) }
}

// enter starts the clock if it is stopped, and returns the time at which it runs out.
func (a *account) enter(searches int64) time.Time {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.searches += searches
	if a.running++; a.running == 1 {
		a.deadline = time.Now().Add(a.left)
	}
	return a.deadline
}

func (a *account) leave(searches int64) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.searches -= searches
	if a.running--; a.running == 0 {
		a.left = time.Until(a.deadline)
	}
}

func (a *account) cancelled() bool {
	select {
	case <-a.done:
		return true
	default:
		return false
	}
}

func (a *account) over(deadline time.Time) bool {
	return a.cancelled() || time.Until(deadline) <= 0
}

// shareBytes is what each running search may keep when memory is short.
func (a *account) shareBytes() int64 {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.memoryBytes / max(a.searches, 1)
}
