package contract

import (
	"slices"
	"unsafe"
)

// Block is all that later operations need to know of one block's past.
// Neighbours that have had the same history can share one.
type Block struct {
	// Requests must be set while any is in flight. Most blocks are idle, so they can take turns with it.
	Requests *Requests
	facts
	writes table
	// unflushed lists the acknowledged writes that a crash could lose.
	unflushed []ack
	snapshots *snapshotState
	retries   *retries
}

type facts struct {
	// floor is the acknowledged write that was called last. It supersedes every
	// write that was over before its call. durable is the same among durable writes.
	floor, durable Mark
	// caughtUp is the last change of the Volume that the block has been told of.
	caughtUp int64
	// lastChange is the latest call or return of a write, or end of an outage.
	lastChange int64
	// inFlight and open add up those of the sources.
	inFlight, open int32
	// unsettledUntil is the latest until of an unknown write that is neither open nor fenced.
	unsettledUntil int64
	// doubtUntil is the latest time at which a write may have been cut short.
	doubtUntil int64
	// initialUntil is the until of a used device's first content, or 0 once that is gone.
	initialUntil int64

	// written says that a write or discard has been called, and heldData that one was of more than zeros.
	written, heldData bool
	// initialHeld says that a snapshot could hold a used device's first content.
	initialHeld bool
	// unfixed says that a read may still settle what survived the last outage.
	unfixed bool
	// straddled is when a write was last acknowledged during an outage, or 0 once the block has caught up with that.
	straddled int64

	race                 race
	discards             Source
	initial, rest, fixer Observation
}

// Reset makes b a block that nothing has touched.
func (b *Block) Reset(v *Volume) {
	b.facts, b.unflushed, b.snapshots, b.retries = facts{caughtUp: v.changed}, b.unflushed[:0], nil, nil
	b.writes.copyFrom(&table{})
	if v.used {
		b.initialUntil, b.initialHeld = initialRow, v.takesSnapshots
		return
	}
	zeros := b.writes.add(0)
	zeros.until = initialRow
	zeros.hold(v, initialRow)
}

// CopyFrom makes b the block after other, with the same history. Requests is left to the caller.
func (b *Block) CopyFrom(other *Block) {
	b.facts, b.unflushed = other.facts, append(b.unflushed[:0], other.unflushed...)
	b.writes.copyFrom(&other.writes)
	// Only a block that was retried by itself has retries, so that one is never divided.
	b.snapshots, b.retries = other.snapshots.clone(), nil
}

// Alike reports whether b, which is idle, can be merged into the idle block before it.
func (b *Block) Alike(before *Block) bool {
	return b.floor == before.floor && b.facts == before.facts && b.writes.alike(&before.writes) &&
		slices.Equal(b.unflushed, before.unflushed) && b.snapshots.equal(before.snapshots) && b.retries == before.retries
}

// Prune drops the writes that neither a request in flight nor a later one can see.
func (b *Block) Prune() {
	if len(b.writes.sources) <= 1 {
		return
	}
	retain := b.durable.Call
	if oldest := b.Requests.Oldest(); oldest != nil {
		retain = oldest.Durable.Call
	}
	b.writes.prune(retain)
}

// Forget drops what has no bearing on an idle block's future, so that it becomes like its neighbours.
func (b *Block) Forget() {
	if b.initialUntil <= b.durable.Call {
		b.initialUntil = 0
	}
	if b.unsettledUntil <= b.durable.Call {
		b.unsettledUntil = 0
	}
	if b.doubtUntil <= b.durable.Call {
		b.doubtUntil = 0
	}
	if b.race.until <= b.durable.Call {
		b.race.until = 0
	}
	if b.fixer.Exists && b.durable.Call != 0 && b.durable.ID > b.fixer.ID {
		b.fixer = Observation{}
	}
	if b.discards.Call != 0 && !b.discards.valid(b.durable.Call) {
		b.discards = Source{}
	}
}

// Basis returns what a read that was called now would be held to.
func (b *Block) Basis() Basis {
	return Basis{Floor: b.floor, Durable: b.durable, Initial: b.initial, Rest: b.rest, Fixer: b.fixer, Written: b.written}
}

// LastChange is the latest time at which the block's content may have been seen to change.
func (b *Block) LastChange() int64 { return b.lastChange }

// HeldBytes is the memory behind b, without its Requests.
func (b *Block) HeldBytes() int64 {
	// A source also has its place in the index.
	n := cap(b.writes.sources)*int(unsafe.Sizeof(Source{})+16) + cap(b.unflushed)*int(unsafe.Sizeof(ack{}))
	if s := b.snapshots; s != nil {
		n += int(unsafe.Sizeof(*s)) + cap(s.past)*int(unsafe.Sizeof(held{})) + cap(s.reads)*int(unsafe.Sizeof(snapshotRead{}))
	}
	return int64(n)
}
