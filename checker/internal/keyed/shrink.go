package keyed

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sort"
	"strings"

	"github.com/stampede/stampede/checker/internal/search"
	"github.com/stampede/stampede/formats"
)

// sources knows which operations of a key may have supplied the value that another found.
//
// A part of a history is closed if it holds all the sources of its operations.
// Any legal order of the whole, cut down to a closed part, is still legal: each
// operation keeps the writes that it found. So an illegal closed part proves
// the whole illegal, and shrinking moves only between closed parts.
type sources struct {
	key *key
	// writers are by content, and pieces are all the writers of a key with appends.
	writers map[string][]*operation
	pieces  []*operation
	// overwrites are the successful writes that raise the latest call among them, in order of return.
	overwrites []*operation
}

func newSources(k *key) *sources {
	s := &sources{key: k, writers: map[string][]*operation{}}
	var done []*operation
	for _, o := range k.ops {
		if !o.mutates() {
			continue
		}
		if content := k.content(o.data); k.appends {
			s.pieces = append(s.pieces, o)
		} else {
			s.writers[content] = append(s.writers[content], o)
		}
		if o.ok() && o.kind != formats.Append {
			done = append(done, o)
		}
	}
	slices.SortFunc(done, func(a, b *operation) int { return cmp.Compare(a.ret, b.ret) })
	for _, o := range done {
		if n := len(s.overwrites); n == 0 || o.call > s.overwrites[n-1].call {
			s.overwrites = append(s.overwrites, o)
		}
	}
	return s
}

// overwriter returns the last write to be called of those that returned before o's call, or nil.
func (s *sources) overwriter(o *operation) *operation {
	if n := sort.Search(len(s.overwrites), func(i int) bool { return s.overwrites[i].ret > o.call }); n > 0 {
		return s.overwrites[n-1]
	}
	return nil
}

// of returns the sources of o, given that it took effect by the row until.
// Where there are none, hint is the write that a person would ask about: the
// last one of that value to be overwritten, or else the first to come too late.
func (s *sources) of(o *operation, until int64) (found []*operation, hint *operation) {
	text, observes := o.observed()
	if !observes {
		return nil, nil
	}
	seen := s.key.content(text)
	for _, w := range s.pieces {
		if w.call > until {
			break
		}
		if piece := s.key.content(w.data); strings.HasPrefix(seen, piece) || w.kind == formats.Append && strings.Contains(seen, piece) {
			found = append(found, w)
		}
	}
	over := s.overwriter(o)
	for _, w := range s.writers[seen] {
		switch {
		case w == o:
		case w.call > until && hint == nil && seen != s.key.content(s.key.initial):
			return found, w
		case w.call > until:
			return found, hint
		case over != nil && w.end() < over.call:
			hint = w
		default:
			found = append(found, w)
		}
	}
	return found, hint
}

// closed returns roots with their sources and theirs, in call order, or nil once ctx is done.
func (s *sources) closed(ctx context.Context, roots []*operation) []*operation {
	// An unknown compare-and-set needs its sources only for as long as something kept may have found its value.
	neededUntil := map[*operation]int64{}
	var queue []*operation
	keep := func(o *operation, until int64) {
		if o.ok() {
			until = o.ret
		}
		if before, kept := neededUntil[o]; !kept || until > before {
			neededUntil[o], queue = until, append(queue, o)
		}
	}
	for _, o := range roots {
		keep(o, o.call)
	}
	for len(queue) > 0 {
		if ctx.Err() != nil {
			return nil
		}
		o := queue[len(queue)-1]
		queue = queue[:len(queue)-1]
		until := neededUntil[o]
		if until == o.call {
			continue
		}
		found, hint := s.of(o, until)
		for _, w := range found {
			keep(w, until)
		}
		if len(found) == 0 && hint != nil {
			keep(hint, hint.call)
		}
	}
	return s.key.withoutSpares(slices.SortedFunc(maps.Keys(neededUntil), func(a, b *operation) int { return cmp.Compare(a.call, b.call) }))
}

// calledBy counts those of ops, which are in call order, that were called by a row.
func calledBy(ops []*operation, row int64) int {
	return sort.Search(len(ops), func(i int) bool { return ops[i].call > row })
}

func (s *sources) decide(part []*operation, b *search.Budget) search.Outcome {
	return new(progress).resume(s.key.with(part), b)
}

// shrink returns a closed part of an illegal key that is still illegal. Unless
// ctx ends first, no operation can be taken from it. frontier is the row where its search stuck.
func (s *sources) shrink(ctx context.Context, b *search.Budget, frontier int64) []*operation {
	closed := func(roots []*operation) []*operation { return s.closed(ctx, roots) }
	best := s.key.ops
	try := func(roots []*operation) search.Outcome {
		part := closed(roots)
		outcome := s.decide(part, b)
		if outcome == search.Illegal {
			best = part
		}
		return outcome
	}
	// Roots go first, as operations that are each other's sources can only leave together.
	search.ReduceWithin(ctx, s.near(ctx, frontier, try), slices.Clip, func(roots []*operation) bool { return try(roots) == search.Illegal })
	return search.ReduceWithin(ctx, best, closed, func(part []*operation) bool { return s.decide(part, b) == search.Illegal })
}
