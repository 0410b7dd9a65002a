package linearize

import (
	"slices"

	"github.com/stampede/stampede/checker/internal/search"
)

// search decides h with porcupine, a window at a time. If the outcome is
// Illegal, it also returns an illegal part of h. With shortcut set, a window
// that an Orderer can order needs no search.
func (h History) search(b *search.Budget, shortcut bool) (search.Outcome, History) {
	outcome := search.Legal
	for _, w := range h.windows() {
		if shortcut && w.Ordered() {
			continue
		}
		switch o := b.Check(model(w.Start), operations(w.Ops)); o {
		case search.Illegal:
			return o, h.around(b, w)
		case search.OutOfTime:
			return o, History{}
		case search.OutOfMemory:
			outcome = o
		case search.Legal:
		}
	}
	return outcome, History{}
}

// Rejected reports whether porcupine finds h illegal, as it stands.
func (h History) Rejected(b *search.Budget) bool {
	return b.Check(model(h.Start), operations(h.Ops)) == search.Illegal
}

// Accepted reports whether porcupine finds h legal. A search that runs out is neither Accepted nor Rejected.
func (h History) Accepted(b *search.Budget) bool {
	return b.Check(model(h.Start), operations(h.Ops)) == search.Legal
}

// Picture returns porcupine's page of h.
func (h History) Picture() []byte {
	return search.Picture(model(h.Start), operations(h.Ops))
}

// window is a History that follows the operation called at the time given.
type window struct {
	History
	after int64
}

// windows cuts h after each operation that overlaps no other and leaves a
// state that is certain, so that h is legal exactly if every window is.
func (h History) windows() []window {
	ops, matters := h.useful(), h.mattersUntil()
	var all []window
	next, from := window{History: History{Start: h.Start}}, 0
	busyUntil, definite := int64(0), h.Start.Holds == Value
	for i, op := range ops {
		alone := busyUntil < op.Call && op.Return != Never && (i+1 == len(ops) || op.Return < ops[i+1].Call)
		busyUntil = max(busyUntil, matters(op))
		definite = definite && (op.Kind == Read || op.Kind == Write)
		if cut := alone && (op.Kind != Read || definite && !op.Foreign); !cut && i+1 < len(ops) {
			continue
		}
		next.Ops, from = ops[from:i+1], i+1
		all = append(all, next)
		_, state := Step(State{Value: op.Value}, &op)
		next, definite = window{History{Start: state}, op.Call}, state.Holds == Value
	}
	return all
}

// around returns an illegal window with as little as it needs of what came before.
func (h History) around(b *search.Budget, w window) History {
	last := w.Ops[len(w.Ops)-1].Call
	h.Ops = slices.DeleteFunc(slices.Clone(h.Ops), func(op Op) bool { return op.Call > last })
	if recent := h.From(w.after); recent.illegal(b) {
		return recent
	}
	return h
}

func (h History) illegal(b *search.Budget) bool {
	return slices.ContainsFunc(h.windows(), func(w window) bool { return w.Rejected(b) })
}
