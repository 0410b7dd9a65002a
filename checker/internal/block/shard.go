package block

import (
	"unsafe"

	"github.com/stampede/stampede/formats"
)

// shard judges the pages that were dealt to it.
type shard struct {
	terms *terms
	ground
	timeline
	tally
	flights []*flight

	// The step being applied, and the extent that it has reached.
	now   int64
	step  *step
	at    span
	raced bool
}

func newShard(t *terms) *shard { return &shard{terms: t} }

func (s *shard) apply(b *batch) {
	runs := b.runs
	for i := range b.steps {
		st := &b.steps[i]
		switch s.now, s.step = st.row, st; {
		case s.terms.roomBytes.Load() < 0:
			return
		case st.op > formats.Discard:
			s.learn(st, b.outages)
		default:
			s.walk(st, runs[:st.runs])
			runs = runs[st.runs:]
		}
	}
}

// walk applies a step to each extent in its range.
func (s *shard) walk(st *step, seen []formats.Run) {
	p := s.page(st.block)
	i := p.find(st.block)
	if (*p)[i].start < st.block {
		s.cut(p, i, st.block)
		i++
	}
	var saw sight
	first, end, runEnd := i, st.block+uint64(st.count), st.block
	s.raced = false
	for block := st.block; block < end; block, i = s.at.end, i+1 {
		if block == runEnd {
			if runEnd = end; len(seen) > 0 {
				saw.Run, saw.parts, seen = formats.SplitRun(seen)
				runEnd = block + uint64(saw.Count)
			}
		}
		s.cut(p, i, runEnd)
		e := &(*p)[i]
		if s.at = (span{block, (*p)[i+1].start}); e.cell == nil {
			e.cell = s.allocate()
			e.cell.reset(s)
		}
		e.cell.apply(s, &saw)
	}
	if s.raced && st.lead {
		if st.op == formats.Read {
			s.racingReads++
		} else {
			s.racingWrites++
		}
	}
	if st.phase != formats.Call && i-first > 1 {
		s.join(p, first, i)
	}
}

// finish ends the operations that are still in flight, and completes every order.
func (s *shard) finish(now int64) {
	if s.terms.roomBytes.Load() < 0 {
		return
	}
	s.now = now
	s.each(func(c *cell, at span) {
		if s.at = at; c.busy != nil {
			c.catchUp(s)
			c.finish(s)
		}
	})
}

// charge accounts for a cell's growth. Cells and flights are used again, not freed, so each keeps its charge.
func (s *shard) charge(c *cell) {
	// A source also has its place in the index.
	sizeBytes := int64(unsafe.Sizeof(*c)) + int64(cap(c.writes.sources))*int64(unsafe.Sizeof(source{})+16) +
		int64(cap(c.unflushed))*int64(unsafe.Sizeof(ack{}))
	moreBytes := sizeBytes - c.chargedBytes
	if c.chargedBytes = sizeBytes; c.busy != nil {
		f := c.busy
		sizeBytes = int64(unsafe.Sizeof(*f)) + int64(cap(f.requests))*int64(unsafe.Sizeof(request{})) + f.order.HeldBytes()
		moreBytes, f.chargedBytes = moreBytes+sizeBytes-f.chargedBytes, sizeBytes
	}
	if moreBytes != 0 {
		s.terms.roomBytes.Add(-moreBytes)
	}
}
