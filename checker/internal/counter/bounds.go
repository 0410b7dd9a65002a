package counter

import (
	"errors"
	"math"
	"strings"

	"github.com/stampede/stampede/checker/internal/result"
	"github.com/stampede/stampede/formats"
)

// bounds judges the values of counters: those read, and those that increments returned.
type bounds struct {
	found *violations
	// byKey has one counter, unless the history has independent keys. The list has them in a fixed order.
	byKey map[string]*counter
	list  []*counter
	open  map[uint64]openCall

	reads, returnedTotals, lastRead int64
	// allCalled sums the amounts of all counters, so that no smaller sum can overflow.
	allCalled int64
}

type counter struct {
	ceilings ceilings
	totals   totalSet
	// Each is a sum of amounts. Those in flight, or unknown, are in called but in neither committed nor failed.
	called, committed, failed, inFlight int64
	// nextID is above the ID of every increment called so far.
	nextID  uint64
	highest observation
}

// observation is a value of the counter, and the operation that returned it.
type observation struct {
	value int64
	id    uint64
}

// openCall holds what was already certain when an operation was called.
type openCall struct {
	counter   *counter
	amount    int64
	committed int64
	highest   observation
}

func newBounds(found *violations) *bounds {
	return &bounds{found: found, byKey: map[string]*counter{}, open: map[uint64]openCall{}}
}

func (b *bounds) call(e *formats.Event) error {
	n := amount(e)
	switch {
	case n < 0:
		return errors.New("it adds a negative amount, and the bounds hold only for a counter that never goes down")
	case n > math.MaxInt64-b.allCalled:
		return errors.New("the amounts add up to more than 2^63-1")
	}
	c := b.byKey[detail(e).Key]
	if c == nil {
		c = &counter{ceilings: ceilings{found: b.found}}
		b.byKey[strings.Clone(detail(e).Key)] = c
		b.list = append(b.list, c)
	}
	b.open[e.ID] = openCall{counter: c, amount: n, committed: c.committed, highest: c.highest}
	b.allCalled += n
	c.called += n
	c.inFlight += n
	c.nextID = e.ID + 1
	return nil
}

func (b *bounds) outcome(e *formats.Event) error {
	call := b.open[e.ID]
	delete(b.open, e.ID)
	c := call.counter
	c.inFlight -= call.amount
	if e.Phase == formats.Fail {
		c.failed += call.amount
		c.ceilings.lower(e.ID, call.amount)
	}
	if e.Op == formats.Read && foundNoTable(e) && call.committed > 0 {
		b.found.accuse(lostWrite, e.ID)
	}
	if e.Phase != formats.OK {
		return nil
	}
	c.committed += call.amount
	switch {
	case hasValue(e) && e.Op == formats.Read:
		b.reads++
		b.lastRead = int64(e.Value)
	case hasValue(e):
		b.returnedTotals++
	case e.Op == formats.Read && !hasOddTag(e):
		return errors.New("a successful read of a counter needs a value")
	default:
		return nil
	}
	b.judge(observation{int64(e.Value), e.ID}, call)
	if c.totals.oversized() {
		c.totals.forget(b.floor(c))
	}
	return nil
}

// judge treats a read as an increment of 0 that returned its total.
func (b *bounds) judge(seen observation, call openCall) {
	c := call.counter
	lost := seen.value < call.committed+call.amount
	if lost {
		b.found.accuse(lostWrite, seen.id)
	}
	// One value often breaks several rules. Going backwards says the least, so it is named only when nothing else is.
	if call.amount > 0 && !c.totals.add(seen.value) {
		b.found.accuse(lostUpdate, seen.id)
	} else if !lost && seen.value-call.amount < call.highest.value {
		b.found.accuse(wentBackwards, seen.id, call.highest.id)
	}

	switch possible := c.called - c.failed; {
	case seen.value > c.called:
		b.found.accuse(phantomWrite, seen.id)
	case seen.value > possible:
		b.found.accuse(failedWriteCommitted, seen.id)
	case seen.value > possible-c.inFlight:
		c.ceilings.watch(seen.id, c.nextID, possible-seen.value)
	}
	if seen.value > c.highest.value {
		c.highest = seen
	}
}

// floor is the highest value of c that was seen before every open call began.
func (b *bounds) floor(c *counter) int64 {
	floor := c.highest.value
	for _, call := range b.open {
		if call.counter == c {
			floor = min(floor, call.highest.value)
		}
	}
	return floor
}

// finish makes the accusations that were put off.
func (b *bounds) finish() {
	for _, c := range b.list {
		c.ceilings.settle()
	}
}

func (b *bounds) figures() []result.Figure {
	var committed, slack int64
	for _, c := range b.list {
		committed += c.committed
		slack += c.called - c.failed - c.committed
	}
	figures := []result.Figure{
		{Name: "reads", Label: "reads were held to the bounds", Count: b.reads},
		{Name: "totals", Label: "returned totals were compared", Count: b.returnedTotals},
		{Name: "lower_bound", Label: "is the counter's lower bound at the end", Count: committed},
		{Name: "slack", Label: "is the slack up to its upper bound", Count: slack},
	}
	if len(b.list) > 1 {
		return append(figures, result.Figure{Name: "keys", Label: "counters are summed in those two figures", Count: int64(len(b.list))})
	} else if b.reads > 0 {
		return append(figures, result.Figure{Name: "last_read", Label: "is what the last read returned", Count: b.lastRead})
	}
	return figures
}
