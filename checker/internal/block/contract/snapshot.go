package contract

import (
	"slices"

	"github.com/stampede/stampede/formats"
)

// The breaches of a snapshot.
var (
	MissedInSnapshot  = &Breach{SnapshotLost, "which it cannot have held at any moment of its command", 8}
	ChangedInSnapshot = &Breach{SnapshotChanged, "but an earlier read of it saw something else", 9}
	// NoOneMoment is the breach of a snapshot whose Gaps leave no moment of its command.
	NoOneMoment = &Breach{SnapshotTorn, "but its blocks are from no single moment", 10}
)

// ReadSnapshot takes the outcome of a successful read of a snapshot that is judged.
func (b *Block) ReadSnapshot(v *Volume, e *Event, r *Read) {
	during := v.snapshots[e.Snapshot]
	all, split := b.heldDuring(v, during)
	initial, discarded := anyHeld(all, heldInitial), anyHeld(all, heldDiscard)
	r.Request, r.id, r.Gaps, r.earlier, r.Shown = nil, e.ID, r.Gaps[:0], Observation{}, Shown{Unconstrained: discarded}
	r.Piece = r.Saw.Run
	r.Breach = v.heldAtSomeMoment(r, all, during)
	if discarded || v.AllowUnstable || v.AllowUnzeroed && initial || r.Breach != nil {
		return
	}
	// With one candidate there is nothing to remember.
	if len(all) > 1 || initial && !v.hasBase {
		r.Breach = b.agreesInSnapshot(e.Snapshot, r)
	}
	if r.Breach != nil && split {
		r.Breach, r.Unstable = nil, true
	}
}

// heldAtSomeMoment is the rule that each piece was there at some moment of the command. It lists the other moments in r.Gaps.
func (v *Volume) heldAtSomeMoment(r *Read, all []held, during Interval) (worst *Breach) {
	pieces, blurred := r.Saw.Pieces(), !v.Atomic && anyHeld(all, heldWrite)
	// A crash may leave the sectors of one block from different writes, but a read may not.
	mayMix := !v.Atomic || v.Header.SnapshotHolds != formats.HoldsAcknowledged && v.sectorsSurviveApart() ||
		v.AllowUnzeroed && anyHeld(all, heldInitial)
	for _, named := range pieces {
		piece := named
		if v.IsAnonymous(named) {
			piece = r.Saw.unnamed()
		}
		if IsStray(piece) && !v.Atomic && len(all) > 1 {
			// They may be a sliver of any of the others.
			continue
		}
		found := r.addGaps(all, during, named, func(h held) bool {
			return h.kind == heldDiscard || h.kind == heldInitial && v.fitsInitial(&r.Saw, piece, blurred) ||
				h.kind == heldWrite && (named.Content == formats.Stamped && named.Value == h.value || mayMix && len(all) > 1 && v.mayBePartOf(h.value, piece))
		})
		if found {
			continue
		}
		if v.IsAnonymous(named) {
			piece = r.Saw.blamed(anyHeld(all, heldInitial))
		}
		if breach := v.classifyInSnapshot(piece, all); worst == nil || breach.Rank < worst.Rank {
			worst, r.Piece = breach, piece
		}
	}
	if worst == nil && len(pieces) > 1 && !mayMix && !r.Unconstrained {
		return Mixed
	}
	return worst
}

// Gap is some moments of its command at which a snapshot cannot have been taken, since it holds Piece.
type Gap struct {
	Interval
	Piece formats.Run
}

// addGaps lists the moments at which nothing was held that explains a piece, and reports whether there are others.
func (r *Read) addGaps(all []held, during Interval, piece formats.Run, explains func(held) bool) (found bool) {
	reached := during.From
	for _, h := range all {
		if !explains(h) {
			continue
		}
		if found = true; h.From > reached {
			r.Gaps = append(r.Gaps, Gap{Interval{reached, h.From}, piece})
		}
		reached = max(reached, h.To)
	}
	if reached < during.To {
		r.Gaps = append(r.Gaps, Gap{Interval{reached, during.To}, piece})
	}
	return found
}

func (v *Volume) classifyInSnapshot(piece formats.Run, all []held) *Breach {
	switch {
	case piece.Content == formats.Misplaced:
		return Misplaced
	case v.hasBase && v.notOfThisRun(piece) && anyHeld(all, heldInitial):
		return NotTheBase
	case piece.Content == formats.Stamped, piece.Content == formats.Base:
		return MissedInSnapshot
	case v.used && !v.hasBase && v.notOfThisRun(piece) && !IsStray(piece):
		// It may be first content, and in any case the write that replaced that is missing.
		return MissedInSnapshot
	}
	return Foreign
}

// agreesInSnapshot is the rule that all reads of a snapshot see the same.
func (b *Block) agreesInSnapshot(snapshot uint16, r *Read) *Breach {
	s := b.snapshotState()
	i := slices.IndexFunc(s.reads, func(earlier snapshotRead) bool { return earlier.snapshot == snapshot })
	switch {
	case i < 0:
		s.reads = append(s.reads, snapshotRead{r.observation(), snapshot})
	case !s.reads[i].matches(r.Saw.Run):
		r.earlier = s.reads[i].Observation
		return ChangedInSnapshot
	}
	return nil
}
