package scan

import (
	"github.com/stampede/stampede/checker/internal/block/contract"
	"github.com/stampede/stampede/checker/internal/linearize"
	"github.com/stampede/stampede/formats"
)

// shard judges the pages that were dealt to it.
type shard struct {
	*shared
	extentMap
	Tally
	volume  *contract.Volume
	actions actionEnds

	// The step being applied, the extent that it has reached, and what it saw there.
	step  *step
	now   int64
	at    Span
	read  contract.Read
	raced bool
}

func newShard(s *shared) *shard { return &shard{shared: s, volume: contract.NewVolume(s.Settings)} }

func (s *shard) apply(b *batch) {
	runs := b.runs
	for i := range b.steps {
		st := &b.steps[i]
		switch s.now, s.step = st.Row, st; {
		case s.full():
			return
		case st.count == 0:
			s.volume.Apply(&st.Event)
			s.actions.apply(&st.Event)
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
	first, end, runEnd := i, st.block+uint64(st.count), st.block
	s.raced = false
	for block := st.block; block < end; block, i = s.at.End, i+1 {
		if block == runEnd {
			if runEnd = end; len(seen) > 0 {
				seen = s.read.Saw.Take(seen)
				runEnd = block + uint64(s.read.Saw.Count)
			}
		}
		if (*p)[i+1].start > runEnd {
			s.cut(p, i, runEnd)
		}
		e := &(*p)[i]
		if s.at = (Span{block, (*p)[i+1].start}); e.state == nil {
			e.state = s.untouched()
		}
		if s.wake(e.state); st.Phase == formats.Call {
			s.call(e.state)
		} else {
			s.end(e.state)
		}
	}
	if s.raced && st.first {
		if st.Op == formats.Read {
			s.RacingReads++
		} else if st.Op != formats.Extents {
			s.RacingWrites++
		}
	}
	if st.Phase != formats.Call && i-first > 1 {
		s.join(p, first, i)
	}
}

// wake makes an extent ready for an event.
func (s *shard) wake(x *extentState) {
	if x.busy == nil {
		s.activate(x)
	}
	if x.Behind(s.volume) && x.CatchUp(s.volume) {
		x.guessed = true
		x.orderChange(&linearize.Op{Kind: linearize.Outage, Call: s.volume.Recovered(), Return: s.volume.Recovered()})
	}
}

func (s *shard) call(x *extentState) {
	e := &s.step.Event
	x.touched, x.filled = x.touched || e.Op != formats.Extents, x.filled || e.Op == formats.Write
	if contract.Observes(e.Op) {
		x.CallRead(e)
	} else {
		s.raced = s.raced || x.Writing()
		src, repeated := x.CallWrite(s.volume, e, s.step.first && s.at.Start == s.step.block)
		s.orderCall(x, src, repeated)
	}
	s.charge(x)
}

func (s *shard) end(x *extentState) {
	switch e, r := &s.step.Event, &s.read; {
	case contract.Changes(e.Op):
		request, src, acknowledged := x.EndWrite(s.volume, e)
		returned := int64(linearize.Never)
		if acknowledged {
			returned = s.now
		}
		x.orderWrite(request, src, returned)
	case e.Snapshot != 0:
		x.ReadSnapshot(s.volume, e, r)
		s.countSnapshot(x)
		s.charge(x)
	case e.Phase != formats.OK || r.Saw.Content == formats.Unstated:
		if e.Phase == formats.OK && r.Saw.Undefined && !x.Basis().Written {
			s.undefined.Store(true)
		}
		x.DropRead(s.volume, e)
	default:
		x.EndRead(s.volume, e, r)
		if s.count(x); r.Breach == nil && !r.Interrupted {
			s.orderRead(x)
		}
	}
	x.Prune()
	if s.advance(x); x.busy.settled() {
		s.deactivate(x)
		x.Forget()
	}
}

// finish ends the operations that are still in flight, and completes every order.
func (s *shard) finish(now int64) {
	if s.full() {
		return
	}
	s.now = now
	s.each(func(x *extentState, at Span) {
		if s.at = at; x.busy != nil {
			s.wake(x)
			s.finishOrder(x)
		}
		s.countExtent(x)
	})
}
