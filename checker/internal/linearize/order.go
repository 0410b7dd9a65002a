package linearize

import (
	"slices"
	"unsafe"
)

// Orderer builds a legal order from operations given in the order of their returns.
//
// The order is made of segments: each a write, and the reads that found its value.
// Each operation is placed as late as can be, at its return. A write and the reads that
// saw it are placed together, at the first of their returns. If all of them
// were called before the current value was written, they go just before that
// write, where they disturb nothing; otherwise they end the current value's
// segment. That is the zone test of Gibbons and Korach as a sweep. A read of zeros
// that no segment of zeros has served by its return takes the write of zeros that
// is due first. None of these choices can be bettered, so with unique values
// and zeros a read is left over only if there is no legal order.
//
// A read that its own write cannot explain is unmatched, and takes a discard in
// the same way. That part is a guess, which is right for devices whose discard
// either zeroes or does nothing.
//
// Placing a group needs all of its reads. So the sweep stays behind the watermark:
// the latest call of any operation that returned before every call still in
// flight. A later read of anything that the watermark overwrote is illegal anyway.
type Orderer struct {
	queue
	// watermark accounts for the items before scanned.
	scanned   Ref
	watermark int64

	// The current segment began at since, and has left state.
	state State
	since int64
	// segment is the part of it that has not gone to replay, since more may have to go before it.
	segment []Op
	// first and last end the chain of reads that the segment's write has yet to serve.
	first, last Ref
	// groupCall and unmatchedCall are the latest calls of such a read, and of an unmatched one.
	groupCall, unmatchedCall int64

	// zeroReads and unmatched are keyed by call.
	zeroReads, unmatched heap
	zeros, discards      supply

	replay replay
	// LeftOver gathers the reads that found no place. The caller may empty it.
	LeftOver []Op
}

// Reset starts from state s, for operations that return at time now or later.
// The Refs of an earlier use, with earlier times, stay harmless.
func (o *Orderer) Reset(s State, now int64) {
	base := Ref(2 * now) // One return adds two items at most.
	o.queue = queue{items: o.items[:0], base: base, head: base}
	o.scanned, o.watermark = base, 0
	o.state, o.since, o.segment = s, 0, o.segment[:0]
	o.first, o.last, o.groupCall, o.unmatchedCall = 0, 0, 0, 0
	o.zeroReads, o.unmatched, o.LeftOver = o.zeroReads[:0], o.unmatched[:0], o.LeftOver[:0]
	o.zeros.copyFrom(&supply{})
	o.discards.copyFrom(&supply{})
	o.replay = replay{state: s}
}

// CopyFrom makes o an independent copy of other.
func (o *Orderer) CopyFrom(other *Orderer) {
	mine := *o
	*o = *other
	o.items, o.segment, o.LeftOver = mine.items, mine.segment, mine.LeftOver
	o.zeroReads, o.unmatched, o.zeros, o.discards = mine.zeroReads, mine.unmatched, mine.zeros, mine.discards
	o.items, o.base = append(o.items[:0], other.waiting()...), other.head
	o.segment, o.LeftOver = append(o.segment[:0], other.segment...), append(o.LeftOver[:0], other.LeftOver...)
	o.zeroReads.copyFrom(other.zeroReads)
	o.unmatched.copyFrom(other.unmatched)
	o.zeros.copyFrom(&other.zeros)
	o.discards.copyFrom(&other.discards)
}

// HeldBytes estimates the memory behind o. The queue is the most of it, and bounds the rest.
func (o *Orderer) HeldBytes() int64 {
	return int64(cap(o.items))*int64(unsafe.Sizeof(item{})+unsafe.Sizeof(Op{})) +
		int64(cap(o.zeros.spare)+cap(o.discards.spare))*int64(unsafe.Sizeof(keyed{}))
}

// AddWrite takes anything but a read. A write of a value other than 0 is given
// once, at its return or that of the first read to see it, whichever is first;
// if neither ever comes it needs no place.
func (o *Orderer) AddWrite(op *Op) Ref {
	from := &o.discards
	if op.Kind == Write {
		from = &o.zeros
	}
	shared := op.Kind != Write || op.Value == 0
	if op.Return == Never {
		if shared {
			from.spare.push(op.Call, 0)
		}
		return 0
	}
	o.replay.expect(op)
	r := o.push(op)
	if shared {
		from.uncalled.push(op.Call, r)
	}
	return r
}

// AddRead takes a read, and the Ref of the write that it saw if there is one.
func (o *Orderer) AddRead(op *Op, write Ref) {
	o.replay.expect(op)
	r := o.push(op)
	switch {
	case op.Foreign:
		o.addUnmatched(r)
	case op.Value == 0:
		o.zeroReads.push(op.Call, r)
	case write >= o.head:
		w := o.at(write)
		w.groupCall = max(w.groupCall, op.Call)
		o.chain(&w.next, &w.last, r)
	case o.state == State{Value: op.Value}:
		o.groupCall = max(o.groupCall, op.Call)
		o.chain(&o.first, &o.last, r)
	default:
		o.addUnmatched(r)
	}
}

func (o *Orderer) chain(first, last *Ref, r Ref) {
	if o.at(r).chained = true; *first == 0 {
		*first = r
	} else {
		o.at(*last).next = r
	}
	*last = r
}

func (o *Orderer) addUnmatched(r Ref) {
	it := o.at(r)
	it.chained = false
	o.unmatched.push(it.Call, r)
	o.unmatchedCall = max(o.unmatchedCall, it.Call)
}

// Advance places what no later operation can change, given the earliest call
// that is still in flight, or Never if there is none.
func (o *Orderer) Advance(inFlight int64) {
	for end := o.end(); o.scanned < end && o.at(o.scanned).Return < inFlight; o.scanned++ {
		o.watermark = max(o.watermark, o.at(o.scanned).Call)
	}
	for o.head < o.scanned && o.at(o.head).Return < o.watermark {
		o.placeHead()
	}
	// The threshold pays for the look at every waiting item.
	const longSegment = 64
	if len(o.segment) > max(longSegment, len(o.waiting())) &&
		!slices.ContainsFunc(o.waiting(), func(it item) bool { return !it.placed && it.Call < o.since }) {
		o.replaySegment()
	}
}

// Settled reports, after Advance(Never), whether Finish would lose no choice that a later operation could need.
func (o *Orderer) Settled() bool {
	if len(o.zeros.spare)+len(o.discards.spare) > 0 {
		return false
	}
	waiting := o.waiting()
	for i := 0; i < len(waiting) && len(waiting) > 1; i++ {
		if legal, _ := Step(o.state, &waiting[i].Op); !waiting[i].placed && (waiting[i].Kind != Read || !legal) {
			return false
		}
	}
	return true
}

// Finish places the rest, and returns the last state. It reports whether the
// order, without the reads left over, was confirmed by replaying it.
func (o *Orderer) Finish() (State, bool) {
	for o.head < o.end() {
		o.placeHead()
	}
	o.replaySegment()
	return o.state, o.replay.complete()
}
