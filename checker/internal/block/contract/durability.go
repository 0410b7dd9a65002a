package contract

import (
	"cmp"
	"slices"

	"github.com/stampede/stampede/formats"
)

// ack is the return of a write that a flush has yet to cover.
type ack struct {
	row   int64
	write Mark
	path  uint16
}

func (b *Block) acknowledge(v *Volume, r *Request, e *Event) {
	write := Mark{r.Call, r.ID}
	if r.Call > b.floor.Call {
		b.floor = write
	}
	if v.volatile && !r.fua {
		b.unflushed = append(b.unflushed, ack{e.Row, write, e.Path})
	} else if r.Call > b.durable.Call {
		b.durable = write
	}
	if v.takesSnapshots {
		b.release(v, e.Row)
	}
}

// Behind reports whether CatchUp is due. It is before any event of the block.
func (b *Block) Behind(v *Volume) bool { return b.caughtUp != v.changed }

// CatchUp applies the flushes, outages and fences since the block's last event.
// Nothing was written between them, so all of one kind act as one. It reports whether there was an outage.
func (b *Block) CatchUp(v *Volume) (survived bool) {
	if len(b.unflushed) > 0 {
		b.flush(v)
	}
	if survived = v.recovered > b.caughtUp; survived {
		o := &v.outages[len(v.outages)-1]
		if o.restart.At > b.caughtUp {
			b.closeUnknown(o.restart)
		}
		b.survive(v, o)
	}
	if v.restart.At > max(b.caughtUp, v.recovered) {
		b.closeUnknown(v.restart)
	}
	b.caughtUp = v.changed
	return survived
}

// flush makes durable each write that a flush of its own path has covered.
func (b *Block) flush(v *Volume) {
	covered, left := v.covered[:0], b.unflushed[:0]
	for _, a := range b.unflushed {
		if done := v.flushedAt(a); done != Never {
			covered = append(covered, ack{row: done, write: a.write})
		} else {
			left = append(left, a)
		}
	}
	if v.takesSnapshots {
		slices.SortFunc(covered, func(x, y ack) int { return cmp.Compare(x.row, y.row) })
	}
	for i, a := range covered {
		if a.write.Call > b.durable.Call {
			b.durable = a.write
		}
		if v.takesSnapshots && (i+1 == len(covered) || covered[i+1].row != a.row) {
			b.release(v, a.row)
		}
	}
	v.covered, b.unflushed = covered, slices.DeleteFunc(left, b.superseded)
}

func (b *Block) superseded(a ack) bool { return a.row < b.durable.Call }

// survive turns the last durable write, and every later or concurrent one, into
// survivors: writes that were all over at the end of the outage. A survivor
// stays until a later write supersedes it, or a read sees another.
func (b *Block) survive(v *Volume, o *Outage) {
	extend := func(until *int64) {
		if *until > b.durable.Call {
			*until = o.End
		}
	}
	b.closeUnknown(Fence{Before: o.Fenced, At: o.End})
	for i := range b.writes.sources {
		extend(&b.writes.sources[i].until)
	}
	extend(&b.discards.until)
	extend(&b.initialUntil)
	extend(&b.race.until)
	extend(&b.unsettledUntil)
	if extend(&b.doubtUntil); len(slices.DeleteFunc(b.unflushed, b.superseded)) > 0 {
		b.doubtUntil = o.End
	}
	b.unflushed, b.lastChange, b.rest = b.unflushed[:0], o.End, Observation{}
	// A write that the new server took during the outage is in its cache, so seeing it settles nothing.
	b.unfixed, b.straddled = b.straddled < o.Start, 0
	if v.takesSnapshots {
		b.holdSurvivors(v, o.End)
	}
}

// splitByCrash reports whether a mix is of survivors, in a block of several sectors that each survived by itself.
func (b *Block) splitByCrash(v *Volume, r *Read) bool {
	if !v.sectorsSurviveApart() || !v.interrupted(r.floor) {
		return false
	}
	return r.Interrupted || !slices.ContainsFunc(r.Saw.Parts, func(piece formats.Run) bool {
		src := b.sourceSeen(piece)
		return src != nil && src.Call > v.recovered && piece.Value != 0 && !v.Repeated(piece.Value)
	})
}

func (v *Volume) sectorsSurviveApart() bool {
	return v.Header.Device.BlockBytes > v.Header.Device.SectorBytes
}

// fixSurvivor rules out the survivors that a read did not see, if it saw nothing but survivors.
func (b *Block) fixSurvivor(v *Volume, r *Read) {
	if v.Relaxed || v.AllowUnstable || b.unsettledUntil > r.floor {
		return
	}
	if oldest := b.Requests.Oldest(); oldest != nil && oldest.Call < v.recovered {
		// That request may have been served before the crash.
		return
	}
	keepInitial := false
	for _, piece := range r.Saw.Pieces() {
		src := b.sourceSeen(piece)
		// Stray bytes may be from any survivor.
		if IsStray(piece) || src.valid(r.floor) && (src.until != v.recovered || src.InFlight > 0 || src.open > 0) {
			return
		}
		keepInitial = keepInitial || b.mayBeInitial(v, r, piece)
	}
	for i := range b.writes.sources {
		if src := &b.writes.sources[i]; src.until == v.recovered && !r.Saw.Shows(src.value) {
			src.until = 0
		}
	}
	if !keepInitial && b.initialUntil == v.recovered {
		b.initialUntil = 0
	}
	b.unfixed, b.fixer = false, r.observation()
	if v.takesSnapshots {
		b.release(v, r.row)
	}
}
