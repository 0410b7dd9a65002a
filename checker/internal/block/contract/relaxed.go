package contract

// The copies of a mirrored block may differ after writes that raced or were cut off, until the next
// write. The relaxed contract lets reads disagree meanwhile.
//
// For the volume that needs no state: at any other time the first rule leaves one candidate. A snapshot
// can have several in any case, since its moment is unknown. So a block remembers when it was split.

// race sums up the writes that were called while another was in flight.
type race struct {
	// until is the latest time at which one is known to have been over.
	until int64
	// heldSince is when the block was split, or 0 if a snapshot that was taken now would not be.
	heldSince int64
	inFlight  int32
}

func (b *Block) beginRace(v *Volume, r *Request) {
	r.raced = true
	b.race.inFlight++
	b.holdSplit(v, r.Call)
}

func (b *Block) holdSplit(v *Volume, since int64) {
	if v.snapshotsMaySplit && (b.race.heldSince == 0 || since < b.race.heldSince) {
		b.race.heldSince = since
	}
}

// split reports whether a write that raced or was cut off is not superseded by the one called at floor.
func (b *Block) split(floor int64) bool {
	return b.race.inFlight > 0 || b.open > 0 || max(b.race.until, b.doubtUntil) > floor
}
