package linearize

import (
	"cmp"
	"slices"
	"sort"
	"strings"
)

// overwrites lists, in the order of their returns, the changes that raise the latest call among those that have returned.
type overwrites struct {
	ops     []Op
	indexes []int32
}

func newOverwrites(h History) overwrites {
	done := h.indexes(func(op *Op) bool { return op.changes() && op.Kind != Append && op.Return != Never })
	h.sortByReturn(done)
	raising := done[:0]
	for _, i := range done {
		if n := len(raising); n == 0 || h.Ops[i].Call > h.Ops[raising[n-1]].Call {
			raising = append(raising, i)
		}
	}
	return overwrites{h.Ops, raising}
}

// Overwriter returns the last write to be called of those that returned before time t, or nil.
func (o overwrites) Overwriter(t int64) *Op {
	if n := sort.Search(len(o.indexes), func(n int) bool { return o.ops[o.indexes[n]].Return >= t }); n > 0 {
		return &o.ops[o.indexes[n-1]]
	}
	return nil
}

// floor returns the time before which a write that returned has been overwritten by time t, or 0.
func (o overwrites) floor(t int64) int64 {
	if w := o.Overwriter(t); w != nil {
		return w.Call
	}
	return 0
}

// Sources knows which operations of a history may have supplied what another found.
type Sources struct {
	h History
	overwrites
	// writers is sorted by value. It is empty if the history has appends, whose every change is among pieces.
	writers, discards, outages []source
	pieces                     []int32
}

// source is an operation in a list of those that leave the same state, which is in call order.
type source struct {
	value uint64
	// last is the one that returns last, of this operation and those before it.
	op, last int32
}

// NewSources indexes a history.
func NewSources(h History) *Sources {
	h = h.sorted()
	s := &Sources{h: h, overwrites: newOverwrites(h)}
	if h.has(Append) {
		s.pieces = h.indexes((*Op).changes)
		return s
	}
	s.writers = s.list((*Op).stores)
	s.discards = s.list(func(op *Op) bool { return op.Kind == Discard })
	s.outages = s.list(func(op *Op) bool { return op.Kind == Outage })
	return s
}

func (s *Sources) list(keep func(*Op) bool) []source {
	indexes := s.h.indexes(keep)
	list := make([]source, len(indexes))
	for n, i := range indexes {
		if list[n] = (source{op: i, last: i}); s.ops[i].stores() {
			list[n].value = s.ops[i].Value
		}
	}
	slices.SortFunc(list, func(a, b source) int { return cmp.Or(cmp.Compare(a.value, b.value), cmp.Compare(a.op, b.op)) })
	for n := 1; n < len(list); n++ {
		if before := list[n-1]; before.value == list[n].value && s.ops[before.last].Return > s.ops[list[n].op].Return {
			list[n].last = before.last
		}
	}
	return list
}

func (s *Sources) writersOf(value uint64) []source {
	rest := s.writers[sort.Search(len(s.writers), func(n int) bool { return s.writers[n].value >= value }):]
	if len(rest) < 2 || rest[1].value != value {
		// Most values are written once.
		rest = rest[:min(len(rest), 1)]
	}
	return rest[:sort.Search(len(rest), func(n int) bool { return rest[n].value != value })]
}

// span returns the part of list that begins with the first to return at floor or later, and ends with the last to be called by until.
func (s *Sources) span(list []source, floor, until int64) (from, to int) {
	to = sort.Search(len(list), func(n int) bool { return s.ops[list[n].op].Call > until })
	return sort.Search(to, func(n int) bool { return s.ops[list[n].last].Return >= floor }), to
}

// reaches reports whether one of list is called before op returns, and not overwritten before its call.
func (s *Sources) reaches(list []source, op *Op) bool {
	if len(list) == 0 {
		return false
	}
	from, to := s.span(list, s.floor(op.Call), op.Return)
	return from < to
}

// excused reports whether a read may have met a register that held no particular value.
func (s *Sources) excused(read *Op) bool {
	fromStart, _ := Step(s.h.Start, read)
	return s.reaches(s.discards, read) || !read.Fresh && s.reaches(s.outages, read) ||
		s.h.Start.Holds != Value && fromStart && s.floor(read.Call) == 0
}

// Of reports whether any operation may be the source of op. If none may, hint
// is the write that a person would ask about: the last one of that value to be
// overwritten, or else the first to come too late.
func (s *Sources) Of(op *Op) (found bool, hint *Op) {
	list, i := s.of(op, op.Return)
	if len(list) > 0 || i < 0 {
		return len(list) > 0, nil
	}
	return false, &s.ops[i]
}

// of returns the sources of op, given that it took effect by the time until, and the index of a hint or -1.
func (s *Sources) of(op *Op, until int64) (found []int32, hint int32) {
	if op.Kind == Mismatch {
		return s.rivals(op), -1
	}
	floor := s.floor(op.Call)
	add := func(list []source) (from, to int) {
		from, to = s.span(list, floor, until)
		for _, w := range list[from:to] {
			if s.ops[w.op].Return >= floor && s.ops[w.op].Call != op.Call {
				found = append(found, w.op)
			}
		}
		return from, to
	}
	if op.Kind == Read {
		if add(s.discards); !op.Fresh {
			add(s.outages)
		}
	}
	seen, observes := op.observed()
	if !observes {
		return found, -1
	}
	for _, i := range s.pieces {
		w := &s.ops[i]
		if w.Call > until {
			break
		}
		if text, piece := s.h.Texts[seen], s.h.Texts[w.Value]; strings.HasPrefix(text, piece) || w.Kind == Append && strings.Contains(text, piece) {
			found = append(found, i)
		}
	}
	writers := s.writersOf(seen)
	switch from, to := add(writers); {
	case from > 0:
		return found, writers[from-1].op
	case to < len(writers) && seen != s.h.Start.Value:
		return found, writers[to].op
	}
	return found, -1
}

// rivals returns the changes that may have left a mismatch some other value than it expected.
func (s *Sources) rivals(op *Op) []int32 {
	floor := s.floor(op.Call)
	return s.h.indexes(func(w *Op) bool {
		return w.changes() && w.Call < op.Return && (s.pieces != nil || w.Return >= floor && (!w.stores() || w.Value != op.Expect))
	})
}

// firstWithoutSource returns the first operation that found a value when all the writes of it so far had been overwritten.
func (s *Sources) firstWithoutSource() *Op {
	for i := 0; i < len(s.ops) && s.pieces == nil; i++ {
		op := &s.ops[i]
		seen, observes := op.observed()
		if !observes || op.Return == Never || s.reaches(s.writersOf(seen), op) || op.Kind == Read && s.excused(op) {
			continue
		}
		if seen != s.h.Start.Value || s.floor(op.Call) > 0 {
			return op
		}
	}
	return nil
}
