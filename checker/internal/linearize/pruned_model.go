package linearize

import (
	"slices"
	"sort"
	"strings"

	"github.com/anishathalye/porcupine"
)

// vocabulary is the contents that a window's operations observed, sorted: as
// words if the window has appends, and otherwise as values.
type vocabulary struct {
	words  []string
	values []uint64
	// texts is History.Texts, and nil without appends.
	texts []string
	// mismatches says that even a content which is in no word may be observed.
	mismatches bool
}

func newVocabulary(h History) *vocabulary {
	v := &vocabulary{mismatches: h.has(Mismatch)}
	for i := range h.Ops {
		if seen, compares := h.Ops[i].compared(); compares {
			v.values = append(v.values, seen)
		}
	}
	slices.Sort(v.values)
	if v.values = slices.Compact(v.values); h.has(Append) {
		v.texts = h.Texts
		for _, seen := range v.values {
			v.words = append(v.words, h.Texts[seen])
		}
		slices.Sort(v.words)
	}
	return v
}

// value is a content, as far as any operation can tell: the first size bytes of
// the words from one index up to another. The contents that begin no word are
// all the zero value, which spares a search the orders of appends that nobody read.
type value struct{ from, to, size int32 }

func (v *vocabulary) extend(held value, tail string) value {
	words := v.words[held.from:held.to]
	from := sort.Search(len(words), func(i int) bool { return words[i][held.size:] >= tail })
	n := sort.Search(len(words)-from, func(i int) bool { return !strings.HasPrefix(words[from+i][held.size:], tail) })
	if n == 0 {
		return value{}
	}
	return value{held.from + int32(from), held.from + int32(from+n), held.size + int32(len(tail))}
}

// find returns the value of a content. Without appends, only a whole word can be observed.
func (v *vocabulary) find(content uint64) value {
	if v.texts != nil {
		return v.extend(value{to: int32(len(v.words))}, v.texts[content])
	}
	if i, found := slices.BinarySearch(v.values, content); found {
		return value{from: int32(i), to: int32(i + 1)}
	}
	return value{}
}

// move is an operation as the pruned model sees it.
type move struct {
	tail         string
	data, expect value
	call         int64
	// bit marks an optional move as made, and after is the bit of its earlier twin.
	bit, after uint64
	// It may be made when turn observers are due, and it leaves due of them.
	turn, due int32
	kind      Kind
	// closing marks the move that follows all that certainly happened.
	closing bool
	// optional says that it may never have taken effect.
	optional bool
}

// prunedState is the pruned model's. A search need only try an optional move that
//   - changes the value, since otherwise it might as well not happen;
//   - is observed before the next write, for the same reason;
//   - is the earliest of its identical twins still unused, since they can trade places.
//
// The optional moves that are left over come after the closing one.
type prunedState struct {
	// made follows from the set of moves made, so it adds no states.
	made uint64
	held value
	// due counts the operations that must find this value, and can find it only now.
	due        int32
	unobserved bool
	closed     bool
}

func (v *vocabulary) step(s prunedState, m *move) (bool, prunedState) {
	next := prunedState{made: s.made | m.bit, held: m.data, due: m.due, unobserved: m.optional}
	switch {
	case s.closed:
		return true, s
	case m.closing:
		return !s.unobserved, prunedState{closed: true}
	case m.kind == Mismatch:
		s.unobserved = false
		return s.held != m.expect, s
	case s.due != m.turn:
		return false, s
	case m.kind == Append:
		next.held, next.unobserved = v.extend(s.held, m.tail), m.optional || s.unobserved
	case m.kind == Write && s.unobserved, m.kind != Write && s.held != m.expect:
		return false, s
	}
	idle := m.optional && (next.held == s.held || s.made&m.after != m.after)
	return !idle && (!next.unobserved || next.held != value{} || v.mismatches), next
}

// model also keeps in reached the latest call that the search has come to.
func (v *vocabulary) model(initial prunedState, reached *int64) porcupine.Model {
	return porcupine.Model{
		Init: func() any { return initial },
		Step: func(before, input, _ any) (bool, any) {
			s, m := before.(prunedState), input.(*move)
			*reached = max(*reached, m.call)
			ok, next := v.step(s, m)
			if !ok || next == s {
				return ok, before
			}
			return true, next
		},
		Equal: func(a, b any) bool { return a.(prunedState) == b.(prunedState) },
		Hash: func(s any) uint64 {
			held := s.(prunedState).held
			return (uint64(held.to)<<32 | uint64(held.size)) * 0x9e3779b97f4a7c15
		},
	}
}

// markTwins gives bits to as many optional moves with a later twin as a state has room for.
func markTwins(moves []move) {
	latest := map[move]*move{}
	bit := uint64(1)
	for i := range moves {
		m := &moves[i]
		if !m.optional {
			continue
		}
		same := move{kind: m.kind, data: m.data, expect: m.expect, tail: m.tail}
		if twin := latest[same]; twin != nil {
			twin.bit, m.after = bit, bit
			bit <<= 1
		}
		latest[same] = m
	}
}

// markTurns orders the uses of each value that a window holds only once: its
// reads in the order of their calls, then the compare-and-set that replaces it,
// and no write before them. It returns the observers due for the window's first value.
func markTurns(moves []move, initial value) int32 {
	writes, dues := map[value]int{initial: 1}, map[value]int32{}
	for i := range moves {
		if m := &moves[i]; m.kind != Read && m.kind != Mismatch {
			writes[m.data]++
		}
	}
	for i := range moves {
		if m := &moves[i]; m.kind == CAS && !m.optional && writes[m.expect] == 1 {
			m.turn, dues[m.expect] = 1, 1
		}
	}
	for i := range slices.Backward(moves) {
		if m := &moves[i]; m.kind == Read && writes[m.expect] == 1 {
			m.turn, m.due = dues[m.expect]+1, dues[m.expect]
			dues[m.expect]++
		}
	}
	for i := range moves {
		if m := &moves[i]; m.kind != Read {
			m.due = dues[m.data]
		}
	}
	return dues[initial]
}
