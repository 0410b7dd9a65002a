package linearize

// placeHead places the item whose return the sweep has reached.
func (o *Orderer) placeHead() {
	it := o.at(o.head)
	now := it.Return
	switch {
	case it.placed:
	case it.Kind == Read:
		o.placeRead(it, now)
	case it.Kind != Write:
		it.placed = true
		o.beginSegment(&it.Op, now)
		o.discards.best(&o.queue, now)
	case it.Value == 0:
		it.placed = true
		o.placeZeros(&it.Op, now, o.needed(now) && it.Call < o.since)
		o.zeros.best(&o.queue, o.since)
	case it.groupCall < o.since:
		o.replay.next(&it.Op)
		for r := it.next; r != 0; r = o.at(r).next {
			o.at(r).placed = true
			o.replay.next(&o.at(r).Op)
		}
	default:
		o.beginSegment(&it.Op, now)
		o.first, o.last, o.groupCall = it.next, it.last, it.groupCall
	}
	o.head++
}

// needed reports whether a read that is called after now depends on the current segment.
func (o *Orderer) needed(now int64) bool {
	if o.state.Holds == Value {
		return o.groupCall > now
	}
	return o.unmatchedCall > now
}

func (o *Orderer) placeRead(it *item, now int64) {
	if it.chained {
		o.first = it.next
		o.segment = append(o.segment, it.Op)
		return
	}
	wantsZeros := it.Value == 0 && !it.Foreign
	if legal, _ := Step(o.state, &it.Op); !legal && !o.explain(it, wantsZeros, now) {
		o.LeftOver = append(o.LeftOver, it.Op)
		o.replay.excuse(&it.Op)
	} else if !it.placed {
		o.segment = append(o.segment, it.Op)
	}
	it.placed = true
	pending := &o.unmatched
	if wantsZeros {
		pending = &o.zeroReads
	}
	for len(*pending) > 0 && !o.unplaced((*pending)[0].ref) {
		pending.pop()
	}
}

// explain places a write of zeros or a discard for a read that is out of time.
func (o *Orderer) explain(read *item, wantsZeros bool, now int64) bool {
	discard, haveDiscard := o.discards.best(&o.queue, now)
	if wantsZeros {
		// A segment that is still needed is ended only as a last resort.
		hide := o.needed(now)
		zero, haveZero := Ref(Never), false
		if hide && read.Call < o.since {
			zero, haveZero = o.zeros.best(&o.queue, o.since)
		}
		if !haveZero && (!hide || !haveDiscard) {
			hide = false
			zero, haveZero = o.zeros.best(&o.queue, now)
		}
		if haveZero && (!haveDiscard || zero <= discard) {
			op := o.take(&o.zeros, zero, Write)
			o.placeZeros(&op, now, hide)
			return true
		}
	}
	if haveDiscard {
		op := o.take(&o.discards, discard, Discard)
		o.beginSegment(&op, now)
	}
	return haveDiscard
}

func (o *Orderer) take(from *supply, r Ref, kind Kind) Op {
	if r != Never {
		o.at(r).placed = true
		return o.at(r).Op
	}
	op := Op{Kind: kind, Call: from.spare.pop().key, Return: Never}
	o.replay.expect(&op)
	return op
}

// placeZeros begins a segment of zeros now, or hides a brief one before the current segment.
func (o *Orderer) placeZeros(op *Op, now int64, hide bool) {
	if !hide {
		o.beginSegment(op, now)
		return
	}
	o.replay.next(op)
	o.serve(&o.zeroReads, o.since)
}

// beginSegment ends the current segment, which serves every read that it can, and begins that of op.
func (o *Orderer) beginSegment(op *Op, now int64) {
	o.replaySegment()
	for r := o.first; r != 0; r = o.at(r).next {
		if it := o.at(r); it.Call < now {
			it.placed = true
			o.replay.next(&it.Op)
		} else {
			o.addUnmatched(r)
		}
	}
	if o.state.Value == 0 {
		o.serve(&o.zeroReads, now)
	}
	if o.state.Holds != Value {
		o.serve(&o.unmatched, now)
	}
	_, o.state = Step(o.state, op)
	o.since, o.segment = now, append(o.segment, *op)
	o.first, o.last, o.groupCall = 0, 0, 0
}

// serve places the reads that were called before bound.
func (o *Orderer) serve(reads *heap, bound int64) {
	for reads.before(bound) {
		if r := reads.pop().ref; o.unplaced(r) {
			o.at(r).placed = true
			o.replay.next(&o.at(r).Op)
		}
	}
}

func (o *Orderer) replaySegment() {
	for i := range o.segment {
		o.replay.next(&o.segment[i])
	}
	o.segment = o.segment[:0]
}
