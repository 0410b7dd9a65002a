package block

import (
	"slices"

	"github.com/stampede/stampede/checker/internal/linearize"
	"github.com/stampede/stampede/formats"
)

// mark is an acknowledged write, known by its call. The zero mark is none.
type mark struct {
	call int64
	id   uint64
}

// cell is all that later operations need to know of one extent's past.
type cell struct {
	facts
	writes table
	// unflushed lists the acknowledgements that raised floor and are not durable yet.
	unflushed []ack
	busy      *flight
	// chargedBytes is what the scan's account holds against the cell.
	chargedBytes int64
}

type facts struct {
	// floor is the acknowledged write that was called last. It supersedes every
	// write that was over before its call. durable is the same among durable writes.
	floor, durable mark
	discards       source
	// lastChange is the latest call or return of a write, or end of an outage.
	lastChange int64
	// flying and open add up those of the sources.
	flying, open int32
	// shakyUntil is the latest until of an unknown write that is no longer open.
	shakyUntil int64

	// initialUntil is the until of a used device's first content, or 0 once that is gone.
	initialUntil int64
	// initial fixed that content, rest is the last read at rest, and fixer fixed what survived a crash.
	initial, rest sighting
	fixer         sighting

	// state is the register's when there is no Orderer.
	state linearize.State
	// outages counts those that the cell has caught up with.
	outages int32
	written bool
	// unfixed says that a read may still settle what survived the last outage.
	unfixed bool
	// straddled says that a write was acknowledged during the outage under way.
	straddled bool
	// guessed says that a discard or unknown content may have misled the Orderer.
	guessed bool
	// disordered says that the extent is on the list for a search.
	disordered bool
}

// reset makes c a cell that nothing has touched.
func (c *cell) reset(s *shard) {
	c.facts, c.unflushed = facts{outages: int32(len(s.ended))}, c.unflushed[:0]
	c.writes.copyFrom(&table{})
	if s.terms.header.Device.Used {
		c.initialUntil, c.state, c.guessed = initialRow, linearize.State{Holds: linearize.Old}, true
		return
	}
	*c.writes.add(0) = source{until: initialRow}
}

func (c *cell) copyFrom(other *cell, s *shard) {
	c.facts, c.unflushed = other.facts, append(c.unflushed[:0], other.unflushed...)
	c.writes.copyFrom(&other.writes)
	if other.busy != nil {
		c.busy = s.takeFlight()
		c.busy.copyFrom(other.busy)
	}
	s.charge(c)
}

// alike reports whether c can be merged into the cell before it.
func (c *cell) alike(other *cell) bool {
	return c.busy == nil && other.busy == nil && c.floor == other.floor && c.facts == other.facts &&
		c.writes.alike(&other.writes) && slices.Equal(c.unflushed, other.unflushed)
}

// apply takes the shard's current step.
func (c *cell) apply(s *shard, saw *sight) {
	if c.busy == nil {
		c.busy = s.takeFlight()
	}
	if int(c.outages) != len(s.ended) || len(c.unflushed) > 0 {
		c.catchUp(s)
	}
	st, f := s.step, c.busy
	if st.phase == formats.Call {
		c.call(s)
		s.charge(c)
		return
	}
	switch r := f.end(st.id); {
	case st.op != formats.Read:
		c.writeEnded(s, r)
	case st.phase == formats.OK:
		c.readEnded(s, r, saw)
	}

	retain := c.durable.call
	if oldest := f.oldest(); oldest != nil {
		retain = oldest.durable.call
	}
	if len(c.writes.sources) > 1 {
		c.writes.prune(retain)
	}
	if c.advance(s); f.live == 0 && !f.ordering {
		s.returnFlight(f)
		c.busy = nil
		c.forget()
	}
}

// forget drops what has no bearing on an idle cell's future, so that it can merge with its neighbours.
func (c *cell) forget() {
	if c.initialUntil <= c.durable.call {
		c.initialUntil = 0
	}
	if c.fixer.exists && c.durable.call != 0 && c.durable.id > c.fixer.id {
		c.fixer = sighting{}
	}
	if c.shakyUntil <= c.durable.call {
		c.shakyUntil = 0
	}
	if c.discards.call != 0 && !c.discards.valid(c.durable.call) {
		c.discards = source{}
	}
}

func (c *cell) call(s *shard) {
	st, r := s.step, c.busy.add()
	r.id, r.call, r.op, r.floor, r.durable = st.id, st.row, st.op, c.floor, c.durable
	if st.op == formats.Read {
		return
	}
	if r.fua = st.flags&formats.FUA != 0; st.op == formats.Write {
		r.value = st.value
	}
	src := c.sourceOf(r)
	switch {
	case src == nil:
		src = c.writes.add(r.value)
	case st.op == formats.Discard:
		c.guessed = true
	case r.value != 0 && (src.flying > 0 || src.group == 0):
		// The Orderer would not be told of both writes of this value.
		c.giveUp(s)
	}
	s.raced = s.raced || c.flying > 0
	src.call, src.group, src.proven = st.row, 0, false
	src.unread = src.unread || st.op == formats.Write && st.lead && s.at.start == st.block
	src.flying++
	c.flying++
	c.lastChange, c.written, c.rest = st.row, true, sighting{}
}

func (c *cell) sourceOf(r *request) *source {
	if r.op == formats.Discard {
		return &c.discards
	}
	return c.writes.find(r.value)
}

func (c *cell) writeEnded(s *shard, r *request) {
	st, src := s.step, c.sourceOf(r)
	src.flying--
	c.flying--
	c.lastChange = st.row
	returned := int64(linearize.Never)
	replied := st.flags&formats.Replied != 0
	switch {
	case st.phase == formats.OK && s.interrupted(r.call):
		// It may have gone to the old server and been lost, so it supersedes nothing.
		src.until, c.straddled = st.row, c.straddled || s.down
	case st.phase == formats.OK:
		src.until, returned = st.row, st.row
		c.acknowledge(s, r)
	case src.proven && (replied || s.terms.atomic), r.op == formats.Discard && replied && !s.terms.atomic:
		src.until, c.shakyUntil = st.row, st.row
	default:
		src.open++
		c.open++
		src.replied = replied
	}
	c.orderWrite(r, src, returned)
}
