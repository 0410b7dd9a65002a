package keyed

import (
	"context"
	"slices"

	"github.com/stampede/stampede/checker/internal/search"
)

const (
	// easySteps, and easyStepsPerOperation more for a long key, decide nearly every real history.
	easySteps             = 1 << 16
	easyStepsPerOperation = 32
	probeSteps            = 1 << 18
)

// decide is resume for a whole key. To reject a history, a search has to try
// every order of all that came before the fault, which may be beyond any
// limit. So a search that is not easy is first probed for a small part that is illegal by itself.
func (p *progress) decide(ctx context.Context, k *key, b *search.Budget) search.Outcome {
	outcome := p.resume(k, b.Limited(easySteps+easyStepsPerOperation*int64(len(k.ops))))
	if outcome.Decided() || b.Expired() {
		return outcome
	}
	if p.probe(ctx, k, b) {
		return search.Illegal
	}
	return p.resume(k, b)
}

func (p *progress) probe(ctx context.Context, k *key, b *search.Budget) bool {
	ctx, cancel := context.WithTimeout(ctx, b.Left()/2)
	defer cancel()
	s, b := newSources(k), b.Limited(probeSteps)
	return s.near(ctx, p.frontier, func(roots []*operation) search.Outcome { return s.decide(s.closed(ctx, roots), b) }) != nil
}

// near tries ever more of the successful operations around the first that has
// no source, or else around the row where a search stuck. It returns the first
// choice that is illegal, or nil once one is undecided.
func (s *sources) near(ctx context.Context, row int64, decide func(roots []*operation) search.Outcome) []*operation {
	if o := s.firstOrphan(); o != nil {
		row = o.call
	}
	done := slices.DeleteFunc(slices.Clone(s.key.ops), func(o *operation) bool { return !o.ok() })
	at := calledBy(done, row)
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

// firstOrphan returns the first operation that found a value when all the writes of it so far had been overwritten.
func (s *sources) firstOrphan() *operation {
	k := s.key
	if k.appends {
		return nil
	}
	// lastEnd[content][i] is the latest end among the first i+1 writers of that content.
	lastEnd := map[string][]int64{}
	for content, writers := range s.writers {
		var end int64
		for _, w := range writers {
			end = max(end, w.end())
			lastEnd[content] = append(lastEnd[content], end)
		}
	}
	for _, o := range k.ops {
		text, observes := o.observed()
		if !observes || !o.ok() {
			continue
		}
		seen, over := k.content(text), s.overwriter(o)
		n := calledBy(s.writers[seen], o.ret)
		if n == 0 && (over != nil || seen != k.content(k.initial)) || n > 0 && over != nil && lastEnd[seen][n-1] < over.call {
			return o
		}
	}
	return nil
}
