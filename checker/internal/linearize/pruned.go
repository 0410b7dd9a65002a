package linearize

import (
	"context"

	"github.com/anishathalye/porcupine"

	"github.com/stampede/stampede/checker/internal/search"
)

const (
	// prunedWindowOps is the least worth a search of their own.
	prunedWindowOps = 128
	// easySteps, and easyStepsPerOperation more for a long history, decide nearly every real one.
	easySteps             = 1 << 16
	easyStepsPerOperation = 32
	probeSteps            = 1 << 18
)

// prunedSearch goes window by window, and can be taken up again at the one where it stopped.
type prunedSearch struct {
	h      History
	minOps int
	cutter *cutter
	// reached is the latest call that any order has come to.
	reached int64
}

func newPrunedSearch(h History, minOps int) *prunedSearch { return &prunedSearch{h: h, minOps: minOps} }

// decide is the method Pruned. To reject a history, a search has to try every
// order of all that came before the fault, which may be beyond any limit. So a
// search that is not easy is first probed for a small part that is illegal by itself.
func (p *prunedSearch) decide(ctx context.Context, b *search.Budget) Answer {
	if !p.h.definite() {
		return Answer{}
	}
	outcome := p.resume(b.Limited(easySteps + easyStepsPerOperation*int64(len(p.h.Ops))))
	switch {
	case outcome.Decided() || b.Expired():
	case p.probe(ctx, b):
		outcome = search.Illegal
	default:
		outcome = p.resume(b)
	}
	return Answer{Outcome: outcome, Part: p.h, Stuck: p.reached}
}

func (p *prunedSearch) probe(ctx context.Context, b *search.Budget) bool {
	ctx, cancel := context.WithTimeout(ctx, b.Left()/2)
	defer cancel()
	s, b := NewSources(p.h), b.Limited(probeSteps)
	return s.near(ctx, p.reached, func(roots []int32) search.Outcome {
		return newPrunedSearch(s.h.pick(s.closed(ctx, roots)), p.minOps).resume(b)
	}) != nil
}

func (p *prunedSearch) resume(b *search.Budget) search.Outcome {
	if p.cutter == nil {
		if b.Expired() {
			return search.OutOfTime
		}
		p.cutter = newCutter(p.h)
	}
	for p.cutter.more() {
		ahead := *p.cutter
		w := ahead.next(p.minOps)
		if !b.Fits(len(w.Ops)) {
			return search.OutOfMemory
		}
		if outcome := b.Check(prune(ahead.searchable(w), &p.reached)); outcome != search.Legal {
			return outcome
		}
		*p.cutter = ahead
	}
	return search.Legal
}

// prune returns a window for porcupine, with its closing move.
func prune(h History, reached *int64) (porcupine.Model, []porcupine.Operation) {
	words, end := newVocabulary(h), h.end()
	moves, ops := make([]move, len(h.Ops)), make([]porcupine.Operation, len(h.Ops), len(h.Ops)+1)
	for i := range h.Ops {
		op, m := &h.Ops[i], &moves[i]
		*m = move{kind: op.Kind, call: op.Call, optional: op.Return == Never}
		ops[i] = porcupine.Operation{Input: m, Call: op.Call, Return: min(op.Return, end+2)}
		if op.Kind == Append {
			m.tail = h.Texts[op.Value]
			continue
		}
		m.data = words.find(op.Value)
		if seen, compares := op.compared(); compares {
			m.expect = words.find(seen)
		}
	}
	initial := prunedState{held: words.find(h.Start.Value)}
	if markTwins(moves); words.texts == nil {
		initial.due = markTurns(moves, initial.held)
	}
	return words.model(initial, reached), append(ops, porcupine.Operation{Input: &move{closing: true}, Call: end + 1, Return: end + 1})
}
