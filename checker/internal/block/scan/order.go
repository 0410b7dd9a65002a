package scan

import (
	"github.com/stampede/stampede/checker/internal/block/contract"
	"github.com/stampede/stampede/checker/internal/linearize"
	"github.com/stampede/stampede/formats"
)

// A source's Tag is where the Orderer has its last write, or 0 if it has not been told of it.
// placed is the Tag of a write that went straight into the extent's register.
const placed linearize.Ref = 1

// settled reports whether nothing is in flight, and the order so far is final.
// An operation that ends so overlapped no other, and needs no Orderer.
func (a *activity) settled() bool { return !a.ordering && a.requests.Oldest() == nil }

func (x *extentState) orderer(now int64) *linearize.Orderer {
	a := x.busy
	if !a.ordering {
		a.ordering = true
		a.order.Reset(x.register, now)
	}
	return &a.order
}

func (s *shard) orderCall(x *extentState, src *contract.Source, repeated bool) {
	switch e := s.step; {
	case e.Op == formats.Discard:
		x.guessed = true
	case repeated && e.Op == formats.Write && e.Value != 0 && (src.InFlight > 1 || src.Tag == 0):
		// The Orderer would not be told of both writes of this value.
		s.giveUp(x)
		x.guessed = true
	case repeated && e.Value != 0:
		// A read is taken for one of the last write of its value.
		x.guessed = true
	}
	src.Tag = 0
}

func (x *extentState) orderWrite(r *contract.Request, src *contract.Source, returned int64) {
	op := linearize.Op{Kind: linearize.Write, Value: r.Value, Call: r.Call, Return: returned}
	if r.Op == formats.Discard {
		op.Kind = linearize.Discard
	}
	switch {
	case r.Value == 0:
		x.orderChange(&op)
	case src.Tag == 0 && returned != linearize.Never:
		src.Tag = int64(x.orderChange(&op))
	}
}

func (x *extentState) orderChange(op *linearize.Op) linearize.Ref {
	switch {
	case op.Return == linearize.Never:
		return x.orderer(x.LastChange()).AddWrite(op)
	case !x.busy.settled():
		return x.orderer(op.Return).AddWrite(op)
	}
	_, x.register = linearize.Step(x.register, op)
	x.guessed = op.Kind != linearize.Write
	return placed
}

func (s *shard) orderRead(x *extentState) {
	r := &s.read
	op := linearize.Op{Kind: linearize.Read, Call: r.Request.Call, Return: s.now, ID: r.Request.ID, Foreign: r.Saw.Content != formats.Stamped}
	if !op.Foreign {
		op.Value = r.Saw.Value
	}
	var write linearize.Ref
	if src := r.Source; op.Value != 0 && src != nil {
		if src.Tag == 0 {
			src.Tag = int64(x.orderer(s.now).AddWrite(&linearize.Op{Kind: linearize.Write, Value: op.Value, Call: src.Call, Return: s.now}))
		}
		write = linearize.Ref(src.Tag)
	}
	if !x.busy.settled() {
		x.orderer(s.now).AddRead(&op, write)
	} else if legal, _ := linearize.Step(x.register, &op); !legal {
		s.leftOver(x, &op)
	}
}

// advance moves the order on, and retires the Orderer once it has nothing left to choose.
func (s *shard) advance(x *extentState) {
	a := x.busy
	if !a.ordering {
		return
	}
	if oldest := a.requests.Oldest(); oldest != nil {
		a.order.Advance(oldest.Call)
	} else if a.order.Advance(linearize.Never); a.order.Settled() {
		s.retire(x)
	}
	s.collect(x)
}

func (s *shard) retire(x *extentState) {
	var confirmed bool
	if x.register, confirmed = x.busy.order.Finish(); !confirmed {
		s.Unconfirmed++
		s.giveUp(x)
	}
	x.busy.ordering = false
}

func (s *shard) collect(x *extentState) {
	o := &x.busy.order
	for i := range o.LeftOver {
		s.leftOver(x, &o.LeftOver[i])
	}
	o.LeftOver = o.LeftOver[:0]
}

// finishOrder treats the writes still in flight as unknown, and places everything.
func (s *shard) finishOrder(x *extentState) {
	if !x.busy.ordering {
		return
	}
	for r := range x.Requests.All {
		if contract.Changes(r.Op) {
			x.orderWrite(r, x.SourceOf(r), linearize.Never)
		}
	}
	s.retire(x)
	s.collect(x)
}

// leftOver notes a read that the order has no place for. It proves a violation
// only if nothing was guessed, and even then the verdict waits for a witness.
func (s *shard) leftOver(x *extentState, read *linearize.Op) {
	s.giveUp(x)
	left := Accusation{Block: s.at.Start, Read: read.ID, Row: s.now}
	if x.guessed || !s.Recorded() || s.Repeated(read.Value) {
		s.Doubtful.add(left)
		return
	}
	if s.Disorder.add(left); s.Atomic {
		s.OnViolation()
	}
}

// giveUp leaves the extent's order to a search.
func (s *shard) giveUp(x *extentState) {
	if !x.unordered {
		x.unordered = true
		s.Unordered = append(s.Unordered, s.at)
	}
}
