package counter

import (
	"errors"
	"math"

	"github.com/stampede/stampede/checker/internal/result"
	"github.com/stampede/stampede/formats"
)

// bounds judges the counter's values: those read, and those that increments returned.
type bounds struct {
	found    *breaches
	open     map[uint64]openCall
	ceilings ceilings
	totals   totalSet
	// Each is a sum of amounts. Those in flight, or unknown, are in called but in neither committed nor failed.
	called, committed, failed, inFlight int64
	// nextID is above the ID of every increment called so far.
	nextID  uint64
	highest sighting

	reads, returnedTotals, lastRead int64
}

// sighting is a value of the counter, and the operation that returned it.
type sighting struct {
	value int64
	id    uint64
}

// openCall holds what was already certain when an operation was called.
type openCall struct {
	amount    int64
	committed int64
	highest   sighting
}

func newBounds(found *breaches) *bounds {
	return &bounds{found: found, open: map[uint64]openCall{}, ceilings: ceilings{found: found}, totals: totalSet{}}
}

func (b *bounds) call(e *formats.Event) error {
	n := amount(e)
	switch {
	case n < 0:
		return errors.New("it adds a negative amount, and the bounds hold only for a counter that never goes down")
	case n > math.MaxInt64-b.called:
		return errors.New("the amounts add up to more than 2^63-1")
	}
	b.open[e.ID] = openCall{amount: n, committed: b.committed, highest: b.highest}
	b.called += n
	b.inFlight += n
	b.nextID = e.ID + 1
	return nil
}

func (b *bounds) outcome(e *formats.Event) error {
	call := b.open[e.ID]
	delete(b.open, e.ID)
	b.inFlight -= call.amount
	if e.Phase == formats.Fail {
		b.failed += call.amount
		b.ceilings.lower(e.ID, call.amount)
	}
	if e.Phase != formats.OK {
		return nil
	}
	b.committed += call.amount
	switch {
	case e.Op == formats.Read && !hasValue(e):
		return errors.New("a successful read of a counter needs a value")
	case e.Op == formats.Read:
		b.reads++
		b.lastRead = int64(e.Value)
	case hasValue(e):
		b.returnedTotals++
	default:
		return nil
	}
	b.judge(sighting{int64(e.Value), e.ID}, call)
	return nil
}

// judge treats a read as an increment of 0 that returned its total.
func (b *bounds) judge(seen sighting, call openCall) {
	lost := seen.value < call.committed+call.amount
	if lost {
		b.found.accuse(lostWrite, seen.id)
	}
	// One value often breaks several rules. Going backwards says the least, so it is named only when nothing else is.
	if call.amount > 0 && !b.totals.add(seen.value) {
		b.found.accuse(lostUpdate, seen.id)
	} else if !lost && seen.value-call.amount < call.highest.value {
		b.found.accuse(wentBackwards, seen.id, call.highest.id)
	}

	switch possible := b.called - b.failed; {
	case seen.value > b.called:
		b.found.accuse(phantomWrite, seen.id)
	case seen.value > possible:
		b.found.accuse(failedWriteCommitted, seen.id)
	case seen.value > possible-b.inFlight:
		b.ceilings.watch(seen.id, b.nextID, possible-seen.value)
	}
	if seen.value > b.highest.value {
		b.highest = seen
	}
}

func (b *bounds) figures() []result.Figure {
	possible := b.called - b.failed
	figures := []result.Figure{
		{Name: "reads", Label: "reads were held to the bounds", Count: b.reads},
		{Name: "totals", Label: "returned totals were compared", Count: b.returnedTotals},
		{Name: "lower_bound", Label: "is the counter's lower bound at the end", Count: b.committed},
		{Name: "slack", Label: "is the slack up to its upper bound", Count: possible - b.committed},
	}
	if b.reads > 0 {
		figures = append(figures, result.Figure{Name: "last_read", Label: "is what the last read returned", Count: b.lastRead})
	}
	return figures
}

// totalSet is a sparse bitmap, since a healthy counter returns nearly every number once.
type totalSet map[int64]*[8]uint64

// add reports whether total is new.
func (s totalSet) add(total int64) bool {
	page := s[total>>9]
	if page == nil {
		page = new([8]uint64)
		s[total>>9] = page
	}
	word, bit := &page[total>>6&7], uint64(1)<<(total&63)
	isNew := *word&bit == 0
	*word |= bit
	return isNew
}
