package linearize

import (
	"cmp"
	"context"
	"math/bits"
	"slices"

	"github.com/stampede/stampede/checker/internal/search"
)

const (
	// maxInFlight is the number of bits in a set of slots.
	maxInFlight = 64
	// The frontier is tried narrow first, since a legal history seldom needs more.
	narrowFrontier, wideFrontier = 16, 1024
)

// explore sweeps like an Orderer, placing an operation only at a return, either
// there or hidden before the current write. But it follows every choice at once,
// as a frontier of the partial orders that no other one beats. If the frontier
// has to be trimmed, it can still prove a history legal, but not illegal.
func (h History) explore(ctx context.Context) Answer {
	if h.conditional() {
		return Answer{}
	}
	h = h.sorted()
	answer := explore(ctx, h, narrowFrontier)
	if answer.Outcome == open {
		answer = explore(ctx, h, wideFrontier)
	}
	return answer
}

// branch is one way to have ordered everything that has returned.
type branch struct {
	state State
	since int64
	// served and used are the slots of the reads and writes in flight that have a place.
	served, used uint64
	// spent counts the writes with an unknown outcome that have one, for each of explorer.spares.
	spent []int32
	trail *placement
}

// beats reports whether b can do all that other can.
func (b *branch) beats(other *branch) bool {
	if b.state != other.state || b.used != other.used || b.since < other.since || other.served&^b.served != 0 {
		return false
	}
	for i, n := range b.spent {
		if n > 0 && (i >= len(other.spent) || n > other.spent[i]) {
			return false
		}
	}
	return true
}

// spare is the writes with an unknown outcome that leave one state, in the order of their calls.
type spare struct {
	leaves State
	ops    []*Op
}

type explorer struct {
	slots         [maxInFlight]*Op
	reads, writes uint64
	spares        []spare
	frontier      []branch
	next          []branch
}

func explore(ctx context.Context, h History, width int) Answer {
	e, ops, deadlines := &explorer{frontier: []branch{{state: h.Start}}}, h.Ops, newDeadlines(h)
	dead := search.Illegal
	for i := 0; i < len(ops) || e.reads|e.writes != 0; {
		slot := e.firstToReturn()
		if i < len(ops) && (slot < 0 || ops[i].Call < e.slots[slot].Return) {
			if until, _ := deadlines.of(&ops[i]); until >= ops[i].Call && !e.call(&ops[i]) || ctx.Err() != nil {
				return Answer{}
			}
			i++
			continue
		}
		if e.end(slot); len(e.frontier) == 0 {
			return Answer{Outcome: dead, Part: h, Stuck: e.slots[slot].Call}
		}
		if len(e.frontier) > width {
			slices.SortFunc(e.frontier, func(a, b branch) int { return cmp.Or(a.cost()-b.cost(), cmp.Compare(b.since, a.since)) })
			e.frontier, dead = e.frontier[:width], open
		}
	}
	if !confirmed(h, e.frontier[0].trail) {
		return Answer{}
	}
	return Answer{Outcome: search.Legal}
}

// cost is a guess at how likely a branch is to run out of writes.
func (b *branch) cost() int {
	n := 2*bits.OnesCount64(b.used) - bits.OnesCount64(b.served)
	for _, spent := range b.spent {
		n += 4 * int(spent)
	}
	return n
}

func (e *explorer) firstToReturn() int {
	first := -1
	for set := e.reads | e.writes; set != 0; set &= set - 1 {
		if slot := bits.TrailingZeros64(set); first < 0 || e.slots[slot].Return < e.slots[first].Return {
			first = slot
		}
	}
	return first
}

func (e *explorer) call(op *Op) (room bool) {
	if op.Return == Never {
		_, leaves := Step(State{}, op)
		i := slices.IndexFunc(e.spares, func(s spare) bool { return s.leaves == leaves })
		if i < 0 {
			i, e.spares = len(e.spares), append(e.spares, spare{leaves: leaves})
		}
		e.spares[i].ops = append(e.spares[i].ops, op)
		return true
	}
	slot := bits.TrailingZeros64(^(e.reads | e.writes))
	if slot == maxInFlight {
		return false
	}
	if e.slots[slot] = op; op.Kind != Read {
		e.writes |= 1 << slot
		return true
	}
	e.reads |= 1 << slot
	for i := range e.frontier {
		if legal, _ := Step(e.frontier[i].state, op); legal {
			e.frontier[i].served |= 1 << slot
		}
	}
	return true
}

// end replaces each branch with those that have a place for the operation that returns.
func (e *explorer) end(slot int) {
	op, bit := e.slots[slot], uint64(1)<<slot
	e.next = e.next[:0]
	for i := range e.frontier {
		b := &e.frontier[i]
		if (b.served|b.used)&bit != 0 {
			e.keep(*b, bit)
			continue
		}
		for _, at := range [...]int64{op.Return, b.since} {
			if op.Call <= at && op.Kind == Read {
				e.serve(b, op, at, bit)
			} else if op.Call <= at {
				e.keep(e.place(*b, op, at), bit)
			}
		}
	}
	e.frontier, e.next = e.next, e.frontier
	e.reads, e.writes = e.reads&^bit, e.writes&^bit
}

// serve tries each kind of write that explains a read. Of a kind, the one that is due first is as good as any.
func (e *explorer) serve(b *branch, read *Op, at int64, bit uint64) {
	var due [Outage + 1]*Op
	var slots [Outage + 1]int
	for set := e.writes &^ b.used; set != 0; set &= set - 1 {
		slot := bits.TrailingZeros64(set)
		w := e.slots[slot]
		_, leaves := Step(State{}, w)
		if legal, _ := Step(leaves, read); legal && w.Call < at && (due[w.Kind] == nil || w.Return < due[w.Kind].Return) {
			due[w.Kind], slots[w.Kind] = w, slot
		}
	}
	for kind, w := range due {
		if w != nil {
			next := e.place(*b, w, at)
			next.used |= 1 << slots[kind]
			e.keep(next, bit)
		}
	}
	for i, s := range e.spares {
		if legal, _ := Step(s.leaves, read); !legal || due[s.ops[0].Kind] != nil {
			continue
		}
		spent := make([]int32, max(len(b.spent), i+1))
		copy(spent, b.spent)
		if n := int(spent[i]); n < len(s.ops) && s.ops[n].Call < at {
			next := e.place(*b, s.ops[n], at)
			spent[i]++
			next.spent = spent
			e.keep(next, bit)
		}
	}
}

// place puts a write at a time, with every read that it can serve. At b.since that hides it before the current write.
func (e *explorer) place(b branch, write *Op, at int64) branch {
	_, leaves := Step(b.state, write)
	for set := e.reads &^ b.served; set != 0; set &= set - 1 {
		slot := bits.TrailingZeros64(set)
		if legal, _ := Step(leaves, e.slots[slot]); legal && e.slots[slot].Call < at {
			b.served |= 1 << slot
		}
	}
	if b.trail = (&placement{write, at, b.trail}); at != b.since {
		b.state, b.since = leaves, at
	}
	return b
}

// keep adds a branch to the next frontier, with the slot that has become free cleared.
func (e *explorer) keep(b branch, free uint64) {
	b.served, b.used = b.served&^free, b.used&^free
	for i := 0; i < len(e.next); i++ {
		if other := &e.next[i]; other.used != b.used {
			continue
		} else if other.beats(&b) {
			return
		} else if b.beats(other) {
			*other, e.next = e.next[len(e.next)-1], e.next[:len(e.next)-1]
			i--
		}
	}
	e.next = append(e.next, b)
}
