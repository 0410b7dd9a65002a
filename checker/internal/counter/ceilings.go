package counter

import "sort"

// ceilings watches values that are within the upper bound only thanks to
// increments still in flight. Each of those that fails later lowers the bound
// of every value returned since its call.
//
// Those values are a suffix of the list, so it stores differences and a
// failure changes one entry. A value with no more room than an earlier one
// is hit by every failure that hits the earlier one, which can be forgotten.
// That keeps the list about as short as the number of calls in flight.
type ceilings struct {
	found *violations
	list  []ceiling
	// lastRoom is the sum of the rises.
	lastRoom int64
	// untilSettle counts down the changes until settle is worth its cost.
	untilSettle int
}

type ceiling struct {
	id uint64
	// nextID is above the ID of every increment called before the value was returned.
	nextID uint64
	// rise is this value's room below its bound, minus that of the entry before.
	rise int64
}

func (c *ceilings) watch(id, nextID uint64, room int64) {
	c.list = append(c.list, ceiling{id: id, nextID: nextID, rise: room - c.lastRoom})
	c.lastRoom = room
	c.changed()
}

func (c *ceilings) lower(failedID uint64, amount int64) {
	i := sort.Search(len(c.list), func(i int) bool { return c.list[i].nextID > failedID })
	if i < len(c.list) {
		c.list[i].rise -= amount
		c.lastRoom -= amount
		c.changed()
	}
}

func (c *ceilings) changed() {
	if c.untilSettle--; c.untilSettle < 0 {
		c.settle()
	}
}

// settle accuses the values that are now above their bound, and forgets those that others speak for.
func (c *ceilings) settle() {
	kept := c.list[:0]
	var room, keptRoom int64
	for _, next := range c.list {
		if room += next.rise; room < 0 {
			c.found.accuse(failedWriteCommitted, next.id)
			continue
		}
		for len(kept) > 0 && keptRoom >= room {
			keptRoom -= kept[len(kept)-1].rise
			kept = kept[:len(kept)-1]
		}
		next.rise = room - keptRoom
		kept, keptRoom = append(kept, next), room
	}
	c.list, c.lastRoom, c.untilSettle = kept, keptRoom, len(kept)
}
