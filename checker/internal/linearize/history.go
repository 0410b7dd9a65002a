package linearize

import (
	"cmp"
	"slices"

	"github.com/stampede/stampede/checker/internal/search"
)

// History is operations held in memory, in any order, and the state before them.
type History struct {
	Start State
	Ops   []Op
	// Texts gives each value's content, all different. A history with an Append needs them.
	Texts []string
}

func byCall(a, b Op) int { return cmp.Compare(a.Call, b.Call) }

// with returns the same register with other operations.
func (h History) with(ops []Op) History { return History{h.Start, ops, h.Texts} }

// sorted returns h in the order of its calls. It copies nothing if h is so already.
func (h History) sorted() History {
	if !slices.IsSortedFunc(h.Ops, byCall) {
		h.Ops = slices.Clone(h.Ops)
		slices.SortFunc(h.Ops, byCall)
	}
	return h
}

// pick returns the operations at the given indexes.
func (h History) pick(indexes []int32) History {
	ops := make([]Op, len(indexes))
	for n, i := range indexes {
		ops[n] = h.Ops[i]
	}
	return h.with(ops)
}

// indexes lists the operations that keep accepts. A long history is mostly handled by index, at a twelfth of the memory of a copy.
func (h History) indexes(keep func(*Op) bool) []int32 {
	n := 0
	for i := range h.Ops {
		if keep(&h.Ops[i]) {
			n++
		}
	}
	kept := make([]int32, 0, n)
	for i := range h.Ops {
		if keep(&h.Ops[i]) {
			kept = append(kept, int32(i))
		}
	}
	return kept
}

func (h History) sortByReturn(indexes []int32) {
	slices.SortFunc(indexes, func(a, b int32) int { return cmp.Or(cmp.Compare(h.Ops[a].Return, h.Ops[b].Return), cmp.Compare(a, b)) })
}

func (h History) has(kinds ...Kind) bool {
	for i := range h.Ops {
		if slices.Contains(kinds, h.Ops[i].Kind) {
			return true
		}
	}
	return false
}

// conditional reports whether h has more than the reads and writes of a block.
func (h History) conditional() bool { return h.has(CAS, Append, Mismatch) }

// definite reports whether the register always holds a value, and every read names one.
func (h History) definite() bool {
	return h.Start.Holds == Value && !h.has(Discard, Outage) && !slices.ContainsFunc(h.Ops, func(op Op) bool { return op.Foreign })
}

// Ordered reports whether an Orderer finds a legal order. If it does not,
// the history is illegal only if it is one that Unambiguous returned.
func (h History) Ordered() bool {
	if h.conditional() {
		return false
	}
	h = h.sorted()
	ordered, _ := h.order(h.indexes(func(*Op) bool { return true }))
	return ordered
}

// byStamps is the method StampOrder.
func (h History) byStamps() Answer {
	switch h = h.sorted(); {
	case h.conditional():
		return Answer{}
	case h.Ordered():
		return Answer{Outcome: search.Legal}
	}
	certain := History{Start: State{Value: h.Start.Value}, Ops: h.Ops}
	if ordered, stuck := certain.order(h.unambiguous()); !ordered {
		return Answer{Outcome: search.Illegal, Part: h, Stuck: stuck}
	}
	return Answer{}
}

// order feeds some operations, listed in call order, to an Orderer. stuck is the call of the first read left over.
func (h History) order(called []int32) (ordered bool, stuck int64) {
	returning := slices.Clone(called)
	h.sortByReturn(returning)
	var o Orderer
	o.Reset(h.Start, 1)
	// writes has the write that a read is taken to have seen: of those that were called in time, the last to return.
	writes, uncalled, groups := map[uint64]int32{}, called, make([]Ref, len(h.Ops))
	for _, i := range returning {
		if op := &h.Ops[i]; op.Return == Never {
			o.AddWrite(op)
		}
	}
	for _, i := range returning {
		op := &h.Ops[i]
		for ; len(uncalled) > 0 && h.Ops[uncalled[0]].Call < op.Return; uncalled = uncalled[1:] {
			if w := &h.Ops[uncalled[0]]; w.Kind == Write {
				if other, repeated := writes[w.Value]; !repeated || h.Ops[other].Return <= w.Return {
					writes[w.Value] = uncalled[0]
				}
			}
		}
		switch {
		case op.Return == Never:
			continue
		case op.Kind == Read:
			var group Ref
			if w, written := writes[op.Value]; written && op.Value != 0 {
				if groups[w] == 0 {
					early := h.Ops[w]
					early.Return = op.Return
					groups[w] = o.AddWrite(&early)
				}
				group = groups[w]
			}
			o.AddRead(op, group)
		case groups[i] == 0:
			groups[i] = o.AddWrite(op)
		}
		for len(called) > 0 && (h.Ops[called[0]].Return < op.Return || h.Ops[called[0]].Return == Never) {
			called = called[1:]
		}
		if o.Advance(h.Ops[called[0]].Call); len(o.LeftOver) > 0 {
			return false, o.LeftOver[0].Call
		}
	}
	_, confirmed := o.Finish()
	if len(o.LeftOver) > 0 {
		return false, o.LeftOver[0].Call
	}
	return confirmed, Never
}

// Unambiguous drops the reads that an Orderer has to guess at, and then the
// discards and outages. What is left is legal if h is. It is not for a conditional history.
func (h History) Unambiguous() History {
	h = h.sorted()
	return History{State{Value: h.Start.Value}, h.pick(h.unambiguous()).Ops, h.Texts}
}

func (h History) unambiguous() []int32 {
	s := NewSources(h)
	return h.indexes(func(op *Op) bool {
		if op.Kind != Read {
			return op.Kind == Write
		}
		writes := len(s.writersOf(op.Value))
		if op.Value == h.Start.Value {
			writes++
		}
		return (op.Value == 0 || writes < 2) && !s.excused(op)
	})
}

// From drops what returned before time t, except the writes that a kept read
// may have seen. What is left is legal if h is. It is not for a conditional history.
func (h History) From(t int64) History {
	earliest := t
	for _, op := range h.Ops {
		if op.Kind == Read && op.Return >= t {
			earliest = min(earliest, op.Call)
		}
	}
	floor := newOverwrites(h).floor(earliest)
	return h.with(slices.DeleteFunc(slices.Clone(h.Ops), func(op Op) bool {
		return op.Return < t && (op.Kind == Read || op.Return < floor)
	}))
}
