package search

import (
	"context"
	"slices"
)

// Reduce removes items, in ever smaller runs, for as long as what is left
// still fails. In the result no single item can be removed. Order is kept.
//
// A bare removal could invent a failure, as when a read loses the write that it
// saw. So each candidate first goes through safe, which may change the slice
// that it is given and must return a subset of items that is legal if items
// are: it drops what depended on the removed items, or puts them back.
// fails must be false when in doubt, as it is for a search that was not Illegal.
func Reduce[T any](items []T, safe func(subset []T) []T, fails func(subset []T) bool) []T {
	return ReduceWithin(context.Background(), items, safe, fails)
}

// ReduceWithin is Reduce that settles for what it has once ctx is done.
func ReduceWithin[T any](ctx context.Context, items []T, safe func(subset []T) []T, fails func(subset []T) bool) []T {
	for size := max(len(items)/2, 1); ; {
		before := len(items)
		// What follows a failure seldom matters to it, so the end goes first.
		for end := len(items); end > 0; {
			if ctx.Err() != nil {
				return items
			}
			start := max(end-size, 0)
			candidate := safe(slices.Concat(items[:start], items[end:]))
			if len(candidate) < len(items) && fails(candidate) {
				items = candidate
			}
			end = min(start, len(items))
		}
		if size == 1 && len(items) == before {
			return items
		}
		size = max(min(size, len(items))/2, 1)
	}
}
