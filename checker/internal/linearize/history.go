package linearize

import (
	"cmp"
	"slices"
	"sort"
)

// History is operations held in memory, in any order, and the state before them.
type History struct {
	Start State
	Ops   []Op
}

func byCall(a, b Op) int { return cmp.Compare(a.Call, b.Call) }

func byReturn(a, b Op) int { return cmp.Compare(a.Return, b.Return) }

// Ordered reports whether an Orderer finds a legal order. If it does not,
// the history is illegal only if it is one that Unambiguous returned.
func (h History) Ordered() bool {
	ops := slices.Clone(h.Ops)
	slices.SortFunc(ops, byReturn)
	writes, groups := map[uint64]int{}, make([]Ref, len(ops))
	for i := range ops {
		if ops[i].Kind == Write {
			writes[ops[i].Value] = i
		}
	}
	var o Orderer
	o.Reset(h.Start, 1)
	for i := range ops {
		op := &ops[i]
		if op.Kind != Read {
			if groups[i] == 0 {
				groups[i] = o.AddWrite(op)
			}
			continue
		}
		var group Ref
		if w, written := writes[op.Value]; written && op.Value != 0 && ops[w].Call < op.Return {
			if groups[w] == 0 {
				early := ops[w]
				early.Return = op.Return
				groups[w] = o.AddWrite(&early)
			}
			group = groups[w]
		}
		o.AddRead(op, group)
	}
	_, confirmed := o.Finish()
	return confirmed && len(o.LeftOver) == 0
}

// mattersUntil gives an operation's return. For a write with an unknown outcome
// that is the return of the last read that it could explain: after that it can always come last.
func (h History) mattersUntil() func(Op) int64 {
	lastRead, lastOfAll := map[uint64]int64{}, int64(0)
	for _, op := range h.Ops {
		if op.Kind == Read {
			lastOfAll = max(lastOfAll, op.Return)
			if !op.Foreign {
				lastRead[op.Value] = max(lastRead[op.Value], op.Return)
			}
		}
	}
	return func(op Op) int64 {
		switch {
		case op.Return != Never:
			return op.Return
		case op.Kind == Write:
			return lastRead[op.Value]
		}
		return lastOfAll
	}
}

// useful returns the operations in the order of their calls, without the unknown writes that nobody can have read.
func (h History) useful() []Op {
	matters := h.mattersUntil()
	ops := slices.DeleteFunc(slices.Clone(h.Ops), func(op Op) bool { return matters(op) < op.Call })
	slices.SortFunc(ops, byCall)
	return ops
}

// Unambiguous drops the reads that an Orderer has to guess at, and then the
// discards and outages. What is left is legal if h is.
func (h History) Unambiguous() History {
	writes := map[uint64]int{h.Start.Value: 1}
	for _, op := range h.Ops {
		if op.Kind == Write {
			writes[op.Value]++
		}
	}
	all := newSources(h)
	kept := slices.DeleteFunc(slices.Clone(h.Ops), func(op Op) bool {
		if op.Kind != Read {
			return op.Kind != Write
		}
		return op.Value != 0 && writes[op.Value] > 1 || all.excused(&op)
	})
	return History{State{Value: h.Start.Value}, kept}
}

// From drops what returned before time t, except the writes that a kept read
// may have seen. What is left is legal if h is.
func (h History) From(t int64) History {
	floor := newFloors(h.Ops).at(earliestCall(h.Ops, t))
	return History{h.Start, slices.DeleteFunc(slices.Clone(h.Ops), func(op Op) bool {
		return op.Return < t && (op.Kind == Read || op.Return < floor)
	})}
}

// earliestCall is that of the reads that return at time t or later, or t.
func earliestCall(ops []Op, t int64) int64 {
	earliest := t
	for _, op := range ops {
		if op.Kind == Read && op.Return >= t {
			earliest = min(earliest, op.Call)
		}
	}
	return earliest
}

// floors lists the writes by return, each with the latest call so far as its Call.
type floors []Op

func newFloors(ops []Op) floors {
	writes := slices.DeleteFunc(slices.Clone(ops), func(op Op) bool { return op.Kind == Read })
	slices.SortFunc(writes, byReturn)
	for i := 1; i < len(writes); i++ {
		writes[i].Call = max(writes[i].Call, writes[i-1].Call)
	}
	return writes
}

// at returns the time before which a write that returned has been overwritten by time t, or 0.
func (f floors) at(t int64) int64 {
	if n := sort.Search(len(f), func(i int) bool { return f[i].Return >= t }); n > 0 {
		return f[n-1].Call
	}
	return 0
}

// sources finds the operations that a read of one history may have its content from.
type sources struct {
	start  State
	floors floors
	// Each list is in the order of the calls, with the latest return so far as Return.
	writes            map[uint64][]Op
	discards, outages []Op
}

func newSources(h History) sources {
	return sources{start: h.Start, floors: newFloors(h.Ops)}.among(h.Ops)
}

// among returns the same sources, narrowed to ops.
func (s sources) among(ops []Op) sources {
	s.writes, s.discards, s.outages = map[uint64][]Op{}, nil, nil
	extend := func(list []Op, op Op) []Op {
		if len(list) > 0 {
			op.Return = max(op.Return, list[len(list)-1].Return)
		}
		return append(list, op)
	}
	for _, op := range slices.SortedFunc(slices.Values(ops), byCall) {
		switch op.Kind {
		case Write:
			s.writes[op.Value] = extend(s.writes[op.Value], op)
		case Discard:
			s.discards = extend(s.discards, op)
		case Outage:
			s.outages = extend(s.outages, op)
		case Read:
		}
	}
	return s
}

// reaches reports whether one of list is called before the read returns, and not overwritten before its call.
func (s sources) reaches(list []Op, read *Op) bool {
	n := sort.Search(len(list), func(i int) bool { return list[i].Call > read.Return })
	return n > 0 && list[n-1].Return >= s.floors.at(read.Call)
}

func (s sources) undefined(read *Op) bool {
	return s.reaches(s.discards, read) || !read.Fresh && s.reaches(s.outages, read)
}

// excused reports whether a read may have met a register that held no particular value.
func (s sources) excused(read *Op) bool {
	fromStart, _ := Step(s.start, read)
	return s.undefined(read) || s.start.Holds != Value && fromStart && s.floors.at(read.Call) == 0
}

// explain reports whether any of the operations may be the source of a read.
func (s sources) explain(read *Op) bool {
	return s.undefined(read) || !read.Foreign && s.reaches(s.writes[read.Value], read)
}
