package linearize

import (
	"context"
	"maps"
	"slices"
	"sort"

	"github.com/stampede/stampede/checker/internal/search"
	"github.com/stampede/stampede/internal/reduce"
)

// A part of a history is closed if it holds all the sources of its operations.
// Any legal order of the whole, cut down to a closed part, is still legal: each
// operation keeps the writes that it found. So an illegal closed part proves
// the whole illegal, and shrinking moves only between closed parts.

// Shrink reduces an illegal history until no operation can go, or ctx ends.
// It prefers a proof that needs no discard, outage or repeated value.
func (h History) Shrink(ctx context.Context, b *search.Budget) History {
	if h.byStamps().Outcome == search.Illegal {
		h = h.Unambiguous()
	}
	return NewSources(h).ShrinkNear(ctx, b, h.judge(ctx, b).Stuck)
}

// judge asks the quickest method that can decide h.
func (h History) judge(ctx context.Context, b *search.Budget) (a Answer) {
	for _, method := range []Method{StampOrder, Frontier, Pruned, Porcupine} {
		if a = method.begin(h)(ctx, b); a.Outcome != open {
			break
		}
	}
	return a
}

// ShrinkNear reduces an illegal history, whose fault is near the time stuck, until no operation can go or ctx ends.
func (s *Sources) ShrinkNear(ctx context.Context, b *search.Budget, stuck int64) History {
	return s.shrink(ctx, stuck, func(part History) search.Outcome { return part.judge(ctx, b).Outcome })
}

func (s *Sources) shrink(ctx context.Context, stuck int64, decide func(History) search.Outcome) History {
	var best []int32
	try := func(part []int32) search.Outcome {
		outcome := decide(s.h.pick(part))
		if outcome == search.Illegal {
			best = part
		}
		return outcome
	}
	closed := func(roots []int32) []int32 { return s.closed(ctx, roots) }
	// Roots go first, as operations that are each other's sources can only leave together.
	roots := s.near(ctx, stuck, func(roots []int32) search.Outcome { return try(closed(roots)) })
	reduce.Minimize(ctx, roots, reduce.Test[int32]{Fails: func(roots []int32) bool { return try(closed(roots)) == search.Illegal }})
	if best == nil {
		best = s.h.indexes(func(*Op) bool { return true })
	}
	reduce.Minimize(ctx, best, reduce.Test[int32]{Repair: closed, Fails: func(part []int32) bool { return try(part) == search.Illegal }})
	return s.h.pick(best)
}

// near tries ever more of the operations that returned, around the first that
// has no source or else around the time stuck. It returns the first choice that
// is illegal, or nil once one is undecided.
func (s *Sources) near(ctx context.Context, stuck int64, decide func(roots []int32) search.Outcome) []int32 {
	if op := s.firstWithoutSource(); op != nil {
		stuck = op.Call
	}
	done := s.h.indexes(func(op *Op) bool { return op.Return != Never })
	at := sort.Search(len(done), func(n int) bool { return s.ops[done[n]].Call > stuck })
	for reach := 1; ctx.Err() == nil; reach *= 2 {
		roots := done[max(at-reach, 0):min(at+reach/4, len(done))]
		if outcome := decide(roots); outcome == search.Illegal {
			return roots
		} else if outcome != search.Legal || len(roots) == len(done) {
			break
		}
	}
	return nil
}

// closed returns roots with their sources and theirs, in call order, or nil once ctx is done.
func (s *Sources) closed(ctx context.Context, roots []int32) []int32 {
	// An unknown compare-and-set needs its sources only for as long as something kept may have found its value.
	neededUntil := make(map[int32]int64, len(roots))
	var queue []int32
	keep := func(i int32, until int64) {
		if s.ops[i].Return != Never {
			until = s.ops[i].Return
		}
		if before, kept := neededUntil[i]; !kept || until > before {
			neededUntil[i], queue = until, append(queue, i)
		}
	}
	for _, i := range roots {
		keep(i, s.ops[i].Call)
	}
	for len(queue) > 0 {
		if ctx.Err() != nil {
			return nil
		}
		i := queue[len(queue)-1]
		queue = queue[:len(queue)-1]
		until := neededUntil[i]
		if until == s.ops[i].Call {
			continue
		}
		found, hint := s.of(&s.ops[i], until)
		for _, w := range found {
			keep(w, until)
		}
		if len(found) == 0 && hint >= 0 {
			keep(hint, s.ops[hint].Call)
		}
	}
	part := slices.Sorted(maps.Keys(neededUntil))
	if s.pieces != nil {
		return part
	}
	return withoutSpares(part, func(i *int32) *Op { return &s.ops[*i] })
}

// WithoutSpares keeps as many unknown writes of a value as there are operations
// that found it, since the earliest can do all that the others could. It reuses h's memory.
func (h History) WithoutSpares() History {
	if h.has(Append) {
		return h
	}
	return h.with(withoutSpares(h.sorted().Ops, func(op *Op) *Op { return op }))
}

func withoutSpares[T int32 | Op](items []T, op func(*T) *Op) []T {
	spare := func(op *Op) bool { return op.Kind == Write && op.Return == Never }
	wanted := map[uint64]int{}
	for i := range items {
		if o := op(&items[i]); o.Kind == Mismatch {
			return items // It may have found any of them.
		} else if spare(o) {
			wanted[o.Value] = 0
		}
	}
	if len(wanted) == 0 {
		return items
	}
	for i := range items {
		if seen, observes := op(&items[i]).observed(); observes {
			if n, written := wanted[seen]; written {
				wanted[seen] = n + 1
			}
		}
	}
	kept := items[:0]
	for i := range items {
		if o := op(&items[i]); spare(o) {
			if wanted[o.Value]--; wanted[o.Value] < 0 {
				continue
			}
		}
		kept = append(kept, items[i])
	}
	return kept
}

// Unchained makes plain writes of as many of an illegal history's first
// compare-and-sets as leave it illegal, and shrinks it again. Each needs the one
// before it for its source, so a witness would otherwise reach back to the start.
// Any legal order stays legal without their conditions.
func (h History) Unchained(ctx context.Context, b *search.Budget) History {
	h = h.sorted()
	loosened := func(n int) History {
		ops := slices.Clone(h.Ops)
		for i := range ops[:n] {
			if ops[i].Kind == CAS {
				ops[i].Kind, ops[i].Expect = Write, 0
			}
		}
		return h.with(ops)
	}
	illegal := 0
	sort.Search(len(h.Ops), func(n int) bool {
		if loosened(n+1).judge(ctx, b).Outcome != search.Illegal {
			return true
		}
		illegal = n + 1
		return false
	})
	loose := loosened(illegal)
	return NewSources(loose).ShrinkNear(ctx, b, loose.judge(ctx, b).Stuck)
}
