package contract

import "github.com/stampede/stampede/formats"

func (b *Block) begin(e *Event) *Request {
	r := b.Requests.add()
	r.ID, r.Call, r.Op, r.Floor, r.Durable = e.ID, e.Row, e.Op, b.floor, b.durable
	return r
}

// Writing reports whether a write or a discard is in flight.
func (b *Block) Writing() bool { return b.inFlight > 0 }

// CallWrite begins anything that Changes the block, which may be the first of its range.
// It returns the write's source, and whether an earlier write had the same.
func (b *Block) CallWrite(v *Volume, e *Event, first bool) (src *Source, repeated bool) {
	r := b.begin(e)
	if r.fua = e.Flags&formats.FUA != 0; e.Op == formats.Write {
		r.Value = e.Value
	}
	src = b.SourceOf(r)
	if repeated = src != nil; !repeated {
		src = b.writes.add(r.Value)
	}
	src.Call, src.proven = e.Row, false
	src.InFlight++
	src.hold(v, e.Row)
	if r.Value != 0 {
		src.unread, b.heldData = src.unread || first, true
	}
	if v.snapshotsMaySplit && b.inFlight > 0 {
		b.beginRace(v, r)
	}
	b.inFlight++
	b.lastChange, b.written, b.rest = e.Row, true, Observation{}
	if b.retries != nil {
		b.retries.overwritten = true
	}
	return src, repeated
}

// SourceOf returns the source of a write that is in flight.
func (b *Block) SourceOf(r *Request) *Source {
	if r.Op == formats.Discard {
		return &b.discards
	}
	return b.writes.find(r.Value)
}

// EndWrite takes a write's outcome. Unless it was acknowledged, it supersedes nothing.
func (b *Block) EndWrite(v *Volume, e *Event) (r *Request, src *Source, acknowledged bool) {
	r = b.Requests.end(e.ID)
	src = b.SourceOf(r)
	src.InFlight--
	b.inFlight--
	b.lastChange = e.Row
	if r.raced {
		b.race.inFlight--
		b.race.until = e.Row
	}
	if e.Phase == formats.OK && !v.interrupted(r.Call) {
		src.until = e.Row
		b.acknowledge(v, r, e)
		return r, src, true
	}
	b.doubtUntil = e.Row
	b.holdSplit(v, r.Call)
	switch replied := e.Flags&formats.Replied != 0; {
	case e.Phase == formats.OK:
		// It may have gone to the old server and been lost.
		if src.until = e.Row; v.down() {
			b.straddled = e.Row
		}
	case src.proven && (replied || v.Atomic), r.Op == formats.Discard && replied && !v.Atomic:
		src.until, b.unsettledUntil = e.Row, e.Row
	default:
		src.open++
		b.open++
		src.replied = replied
	}
	return r, src, false
}

// prove notes that a read saw a source and can have seen nothing else. If that
// is one unknown write, it has now taken effect, and cannot do so again once it has been answered.
func (b *Block) prove(v *Volume, src *Source, now int64) {
	if src.proven = true; src.open == 1 && (src.replied || v.Atomic) {
		src.open, src.until, src.proven = 0, now, false
		b.open--
		b.unsettledUntil, b.doubtUntil = now, now
	}
}

// closeUnknown ends the unknown writes that were sent to a server which is now dead.
func (b *Block) closeUnknown(f Fence) {
	settle := func(src *Source) {
		if src.open > 0 && src.Call < f.Before {
			b.open -= src.open
			src.open, src.until = 0, f.At
			b.lastChange, b.doubtUntil = f.At, f.At
		}
	}
	for i := range b.writes.sources {
		settle(&b.writes.sources[i])
	}
	settle(&b.discards)
	if b.unsettledUntil != 0 && b.unsettledUntil < f.Before {
		b.unsettledUntil, b.lastChange = 0, f.At
	}
}
