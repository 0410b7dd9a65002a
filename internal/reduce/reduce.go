// Package reduce is a delta debugger: it removes items from a list that fails
// some test, for as long as what is left still fails.
//
// The test may be slow, and may miss a failure that is there. The result is
// always the last list that was seen to fail, so a reduction can be stopped at
// any time.
package reduce

import (
	"context"
	"slices"
)

// Test says which parts of a list fail.
type Test[T any] struct {
	// Fails must be false when in doubt, as when it was cut short. Each list
	// for which it is true is the best so far, and is not changed afterwards.
	Fails func(candidate []T) bool
	// Repair, if it is set, sees each candidate first. A bare removal could
	// invent a failure, as when a read loses the write that it saw, so Repair
	// drops what depended on the removed items, or puts them back. It may change
	// the slice that it is given. A candidate that is then no shorter than the
	// best so far is not tested.
	Repair func(candidate []T) []T
	// Retries is for a test that can miss: the number of further passes over
	// single items that must remove nothing, after the first such pass.
	Retries int
	// OneByOne removes single items only, so that where either of two can go, the later always does.
	OneByOne bool
}

// Minimize removes items in ever shorter runs, and keeps their order. It takes
// it on trust that items fail, and does not change them. It stops once no single
// item can be removed, and then minimal is true, or else when ctx is done.
func Minimize[T any](ctx context.Context, items []T, test Test[T]) (best []T, minimal bool) {
	for size, fruitless := max(len(items)/2, 1), 0; fruitless <= test.Retries; size = max(min(size, len(items))/2, 1) {
		if test.OneByOne {
			size = 1
		}
		before := len(items)
		if items = test.pass(ctx, items, size); ctx.Err() != nil {
			return items, false
		}
		if size == 1 && len(items) == before {
			fruitless++
		} else {
			fruitless = 0
		}
	}
	return items, true
}

// pass tries to remove each run of size items. What follows a failure seldom matters to it, so the end goes first.
func (t Test[T]) pass(ctx context.Context, items []T, size int) []T {
	for end := len(items); end > 0 && ctx.Err() == nil; {
		start := max(end-size, 0)
		candidate := slices.Concat(items[:start], items[end:])
		if t.Repair != nil {
			candidate = t.Repair(candidate)
		}
		if len(candidate) < len(items) && t.Fails(candidate) {
			items = candidate
		}
		end = min(start, len(items))
	}
	return items
}
