package contract

import (
	"cmp"
	"slices"
	"sort"

	"github.com/stampede/stampede/formats"
)

// held says during which moments a snapshot could have taken some content.
type held struct {
	value uint64
	Interval
	kind heldKind
}

type heldKind uint8

const (
	heldWrite heldKind = iota
	heldInitial
	heldDiscard
	// heldSplit is no content, but a time at which the copies of the block may have differed.
	heldSplit
)

// snapshotRead is the first read of a snapshot in a block that could have held several things.
type snapshotRead struct {
	Observation
	snapshot uint16
}

// snapshotState is what a block keeps for the snapshots since the last outage. Its lists only ever grow.
type snapshotState struct {
	// past has the contents that are gone, but were there during some command, in the order of their ends.
	past  []held
	reads []snapshotRead
}

func (s *snapshotState) clone() *snapshotState {
	if s == nil {
		return nil
	}
	return &snapshotState{slices.Clip(s.past), slices.Clip(s.reads)}
}

func (s *snapshotState) equal(other *snapshotState) bool {
	return s == other || s != nil && other != nil && slices.Equal(s.past, other.past) && slices.Equal(s.reads, other.reads)
}

func (b *Block) snapshotState() *snapshotState {
	if b.snapshots == nil {
		b.snapshots = new(snapshotState)
	}
	return b.snapshots
}

// Snapshot returns the moments of a snapshot's command, and whether a read of it
// is judged now. Nothing promises that a snapshot outlasts a crash.
func (v *Volume) Snapshot(number uint16) (during Interval, judged bool) {
	during, taken := v.snapshots[number]
	return during, taken && !v.interrupted(during.From)
}

// promised is the call of the last write that a snapshot taken now would have to hold.
func (b *Block) promised(v *Volume) int64 {
	if v.Header.SnapshotHolds == formats.HoldsAcknowledged {
		return b.floor.Call
	}
	return b.durable.Call
}

func (s *Source) hold(v *Volume, now int64) {
	if v.takesSnapshots && s.heldSince == 0 {
		s.heldSince = now
	}
}

// release notes what a snapshot can no longer hold from now on.
func (b *Block) release(v *Volume, now int64) {
	promised := b.promised(v)
	remember := func(h held) {
		if v.wasTaking(h.Interval) {
			s := b.snapshotState()
			s.past = append(s.past, h)
		}
	}
	check := func(src *Source, kind heldKind) {
		if src.heldSince != 0 && !src.valid(promised) {
			remember(held{src.value, Interval{src.heldSince, now}, kind})
			src.heldSince = 0
		}
	}
	for i := range b.writes.sources {
		check(&b.writes.sources[i], heldWrite)
	}
	check(&b.discards, heldDiscard)
	if since := b.race.heldSince; since != 0 && !b.split(promised) {
		remember(held{0, Interval{since, now}, heldSplit})
		b.race.heldSince = 0
	}
	if b.initialHeld && b.initialUntil <= promised {
		remember(held{0, Interval{initialRow, now}, heldInitial})
		b.initialHeld = false
	}
}

// holdSurvivors starts afresh after an outage, which may have brought older content back.
func (b *Block) holdSurvivors(v *Volume, now int64) {
	promised := b.promised(v)
	for i := range b.writes.sources {
		if src := &b.writes.sources[i]; src.valid(promised) {
			src.hold(v, now)
		}
	}
	if b.discards.valid(promised) {
		b.discards.hold(v, now)
	}
	if b.split(promised) {
		b.holdSplit(v, now)
	}
	b.initialHeld, b.snapshots = b.initialUntil > promised, nil
}

// heldDuring lists what the block could have held at any of some moments, in the order
// of their starts. It also reports whether its copies may have differed at one of them.
func (b *Block) heldDuring(v *Volume, during Interval) (all []held, split bool) {
	all = v.held[:0]
	add := func(h held) {
		switch {
		case h.From == 0 || h.From >= during.To:
		case h.kind == heldSplit:
			split = true
		default:
			all = append(all, h)
		}
	}
	if s := b.snapshots; s != nil {
		for _, h := range s.past[sort.Search(len(s.past), func(i int) bool { return s.past[i].To > during.From }):] {
			add(h)
		}
	}
	for i := range b.writes.sources {
		add(held{b.writes.sources[i].value, Interval{b.writes.sources[i].heldSince, Never}, heldWrite})
	}
	add(held{0, Interval{b.discards.heldSince, Never}, heldDiscard})
	add(held{0, Interval{b.race.heldSince, Never}, heldSplit})
	if b.initialHeld {
		add(held{0, Interval{initialRow, Never}, heldInitial})
	}
	slices.SortFunc(all, func(x, y held) int { return cmp.Compare(x.From, y.From) })
	v.held = all
	return all, split
}

func anyHeld(all []held, kind heldKind) bool {
	return slices.ContainsFunc(all, func(h held) bool { return h.kind == kind })
}
