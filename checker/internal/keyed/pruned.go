package keyed

import (
	"slices"
	"sort"
	"strings"

	"github.com/anishathalye/porcupine"

	"github.com/stampede/stampede/formats"
)

// vocabulary is the contents that a key's operations observed, sorted.
type vocabulary []string

// value is a content, as far as any operation can tell: the first size bytes of
// the words from one index up to another. The contents that begin no word are
// all the zero value, which spares a search the orders of appends that nobody read.
type value struct{ from, to, size int32 }

func (v vocabulary) extend(held value, tail string) value {
	words := v[held.from:held.to]
	from := sort.Search(len(words), func(i int) bool { return words[i][held.size:] >= tail })
	n := sort.Search(len(words)-from, func(i int) bool { return !strings.HasPrefix(words[from+i][held.size:], tail) })
	if n == 0 {
		return value{}
	}
	return value{held.from + int32(from), held.from + int32(from+n), held.size + int32(len(tail))}
}

// find returns the value of a content. Without appends, only a whole word can be observed.
func (v vocabulary) find(content string, appends bool) value {
	if appends {
		return v.extend(value{to: int32(len(v))}, content)
	}
	if i, found := slices.BinarySearch(v, content); found {
		return value{int32(i), int32(i + 1), int32(len(content))}
	}
	return value{}
}

// move is an operation as the pruned model sees it.
type move struct {
	tail         string
	data, expect value
	// until is the last row at which it can matter.
	call, until int64
	// bit marks an optional move as made, and after is the bit of its earlier twin.
	bit, after uint64
	// turn is the debt at which it may be made, and debt is the one that it leaves.
	turn, debt int32
	// kind is 0 for the move that closes a window.
	kind formats.Op
	// optional says that it may never have taken effect.
	optional bool
}

// state is the pruned model's. A search need only try an optional move that
//   - changes the value, since otherwise it might as well not happen;
//   - is observed before the next write, for the same reason;
//   - is the earliest of its identical twins still unused, since they can trade places.
//
// The optional moves that are left over come after the closing one.
type state struct {
	// made follows from the set of moves made, so it adds no states.
	made uint64
	held value
	// debt counts the operations that must find this value, and can find it only now.
	debt       int32
	unobserved bool
	closed     bool
}

func (v vocabulary) step(s state, m *move) (bool, state) {
	next := state{made: s.made | m.bit, held: m.data, debt: m.debt, unobserved: m.optional}
	switch {
	case s.closed:
		return true, s
	case m.kind == 0:
		return !s.unobserved, state{closed: true}
	case s.debt != m.turn:
		return false, s
	case m.kind == formats.Append:
		next.held, next.unobserved = v.extend(s.held, m.tail), m.optional || s.unobserved
	case m.kind == formats.Write && s.unobserved, m.kind != formats.Write && s.held != m.expect:
		return false, s
	}
	idle := m.optional && (next.held == s.held || s.made&m.after != m.after)
	return !idle && (!next.unobserved || next.held != value{}), next
}

// model also keeps in frontier the latest call that the search has come to.
func (v vocabulary) model(initial state, frontier *int64) porcupine.Model {
	return porcupine.Model{
		Init: func() any { return initial },
		Step: func(before, input, _ any) (bool, any) {
			s, m := before.(state), input.(*move)
			*frontier = max(*frontier, m.call)
			ok, next := v.step(s, m)
			if !ok || next == s {
				return ok, before
			}
			return true, next
		},
		Equal: func(a, b any) bool { return a.(state) == b.(state) },
		Hash: func(s any) uint64 {
			held := s.(state).held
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

// markDebts orders the uses of each value that a window holds only once: its
// reads in the order of their calls, then the compare-and-set that replaces it,
// and no write before them. It returns the debt of the window's first value.
func markDebts(moves []move, initial value) int32 {
	writes, debts := map[value]int{initial: 1}, map[value]int32{}
	for i := range moves {
		if m := &moves[i]; m.kind != formats.Read {
			writes[m.data]++
		}
	}
	for i := range moves {
		if m := &moves[i]; m.kind == formats.CAS && !m.optional && writes[m.expect] == 1 {
			m.turn, debts[m.expect] = 1, 1
		}
	}
	for i := range slices.Backward(moves) {
		if m := &moves[i]; m.kind == formats.Read && writes[m.expect] == 1 {
			m.turn, m.debt = debts[m.expect]+1, debts[m.expect]
			debts[m.expect]++
		}
	}
	for i := range moves {
		if m := &moves[i]; m.kind != formats.Read {
			m.debt = debts[m.data]
		}
	}
	return debts[initial]
}
