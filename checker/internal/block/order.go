package block

import (
	"github.com/stampede/stampede/checker/internal/linearize"
	"github.com/stampede/stampede/formats"
)

// placed is the group of a write that went straight into the cell's state.
const placed linearize.Ref = 1

// alone reports whether an operation that has just ended overlapped no other,
// with the order before it settled. Then it needs no Orderer.
func (f *flight) alone() bool { return !f.ordering && f.live == 0 }

func (c *cell) orderer(now int64) *linearize.Orderer {
	f := c.busy
	if !f.ordering {
		f.ordering = true
		f.order.Reset(c.state, now)
	}
	return &f.order
}

func (c *cell) orderWrite(r *request, src *source, returned int64) {
	op := linearize.Op{Kind: linearize.Write, Value: r.value, Call: r.call, Return: returned}
	if r.op == formats.Discard {
		op.Kind = linearize.Discard
	}
	switch {
	case r.value == 0:
		c.orderChange(&op)
	case src.group == 0 && returned != linearize.Never:
		src.group = c.orderChange(&op)
	}
}

func (c *cell) orderChange(op *linearize.Op) linearize.Ref {
	switch {
	case op.Return == linearize.Never:
		return c.orderer(c.lastChange).AddWrite(op)
	case !c.busy.alone():
		return c.orderer(op.Return).AddWrite(op)
	}
	_, c.state = linearize.Step(c.state, op)
	c.guessed = op.Kind != linearize.Write
	return placed
}

func (c *cell) orderRead(s *shard, r *request, saw *sight, src *source) {
	op := linearize.Op{Kind: linearize.Read, Call: r.call, Return: s.now, ID: r.id, Foreign: saw.Content != formats.Stamped}
	if !op.Foreign {
		op.Value = saw.Value
	}
	var group linearize.Ref
	if op.Value != 0 && src != nil {
		if src.group == 0 {
			src.group = c.orderer(s.now).AddWrite(&linearize.Op{Kind: linearize.Write, Value: op.Value, Call: src.call, Return: s.now})
		}
		group = src.group
	}
	if !c.busy.alone() {
		c.orderer(s.now).AddRead(&op, group)
	} else if legal, _ := linearize.Step(c.state, &op); !legal {
		c.leftOver(s, &op)
	}
}

// advance moves the order on, and retires the Orderer once it has nothing left to choose.
func (c *cell) advance(s *shard) {
	f := c.busy
	if !f.ordering {
		return
	}
	if oldest := f.oldest(); oldest != nil {
		f.order.Advance(oldest.call)
	} else if f.order.Advance(linearize.Never); f.order.Settled() {
		c.retire(s)
	}
	c.collect(s)
}

func (c *cell) retire(s *shard) {
	var confirmed bool
	if c.state, confirmed = c.busy.order.Finish(); !confirmed {
		s.unconfirmed++
		c.giveUp(s)
	}
	c.busy.ordering = false
}

func (c *cell) collect(s *shard) {
	o := &c.busy.order
	for i := range o.LeftOver {
		c.leftOver(s, &o.LeftOver[i])
	}
	o.LeftOver = o.LeftOver[:0]
}

// finish treats the writes still in flight as unknown, and places everything.
func (c *cell) finish(s *shard) {
	f := c.busy
	if !f.ordering {
		return
	}
	for i := range f.requests {
		if r := &f.requests[i]; !r.over && r.op != formats.Read {
			c.orderWrite(r, c.sourceOf(r), linearize.Never)
		}
	}
	c.retire(s)
	c.collect(s)
}

// leftOver notes a read that the order has no place for. It proves a violation
// only if nothing was guessed, and even then the verdict waits for a witness.
func (c *cell) leftOver(s *shard, read *linearize.Op) {
	c.giveUp(s)
	left := suspect{block: s.at.start, read: read.ID, row: s.now}
	if c.guessed || !s.terms.recorded() {
		s.doubtful.add(left)
		return
	}
	if s.disorder.add(left); s.terms.atomic {
		s.terms.onViolation()
	}
}

// giveUp leaves the extent's order to a closer look.
func (c *cell) giveUp(s *shard) {
	if !c.disordered {
		c.disordered = true
		s.unordered = append(s.unordered, s.at)
	}
}
