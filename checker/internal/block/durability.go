package block

import (
	"slices"

	"github.com/stampede/stampede/checker/internal/linearize"
)

// ack is the return of a write that a flush has yet to cover.
type ack struct {
	row   int64
	write mark
}

func (c *cell) acknowledge(s *shard, r *request) {
	h := &s.terms.header
	write, volatile := mark{r.call, r.id}, h.Crashes > 0 && h.Device.WriteCache && !r.fua
	if !volatile && r.call > c.durable.call {
		c.durable = write
	}
	if r.call > c.floor.call {
		if c.floor = write; volatile {
			c.unflushed = append(c.unflushed, ack{s.now, write})
		}
	}
}

// catchUp applies the flushes and outages since the cell was last touched.
func (c *cell) catchUp(s *shard) {
	if missed := s.ended[c.outages:]; len(missed) > 0 {
		// Nothing was written between them, so they act as one.
		c.flush(missed[0].flushed)
		c.survive(&missed[len(missed)-1])
		c.outages = int32(len(s.ended))
	}
	c.flush(s.flushed)
}

// flush makes durable what was acknowledged before a flush's call.
func (c *cell) flush(call int64) {
	n := 0
	for ; n < len(c.unflushed) && c.unflushed[n].row < call; n++ {
		if write := c.unflushed[n].write; write.call > c.durable.call {
			c.durable = write
		}
	}
	if n == len(c.unflushed) {
		c.unflushed = c.unflushed[:0]
	} else if n > 0 {
		c.unflushed = slices.Delete(c.unflushed, 0, n)
	}
}

// survive turns the last durable write, and every later or concurrent one, into
// survivors: writes that were all over at the end of the outage. A survivor
// stays until a later write supersedes it, or a read sees another.
func (c *cell) survive(o *outage) {
	extend := func(until *int64) {
		if *until > c.durable.call {
			*until = o.end
		}
	}
	settle := func(src *source) {
		if extend(&src.until); src.open > 0 && src.call < o.fenced {
			c.open -= src.open
			src.open, src.until = 0, o.end
		}
	}
	for i := range c.writes.sources {
		settle(&c.writes.sources[i])
	}
	settle(&c.discards)
	extend(&c.initialUntil)
	if c.shakyUntil < o.fenced {
		c.shakyUntil = 0
	}
	extend(&c.shakyUntil)
	c.unflushed, c.lastChange, c.rest = c.unflushed[:0], o.end, sighting{}
	// A write that the new server took during the outage is in its cache, so seeing it settles nothing.
	c.unfixed, c.straddled, c.guessed = !c.straddled, false, true
	c.orderChange(&linearize.Op{Kind: linearize.Outage, Call: o.end, Return: o.end})
}

// fix rules out the survivors that a sound read did not see, if it saw nothing but survivors.
func (c *cell) fix(s *shard, r *request, saw *sight) {
	if s.terms.allowUnstable || c.shakyUntil > r.floor.call {
		return
	}
	if oldest := c.busy.oldest(); oldest != nil && oldest.call < s.recovered {
		// That request may have been served before the crash.
		return
	}
	keepInitial := false
	for _, piece := range saw.pieces() {
		src := c.sourceSeen(piece)
		// Stray bytes may be from any survivor.
		if isStray(piece) || src.valid(r.floor.call) && (src.until != s.recovered || src.flying > 0 || src.open > 0) {
			return
		}
		keepInitial = keepInitial || c.mayBeInitial(s, r.floor.call, piece, saw)
	}
	for i := range c.writes.sources {
		src := &c.writes.sources[i]
		if src.until == s.recovered && !saw.shows(src.value) {
			src.until = 0
		}
	}
	if !keepInitial && c.initialUntil == s.recovered {
		c.initialUntil = 0
	}
	c.unfixed, c.fixer = false, saw.by(r)
}
