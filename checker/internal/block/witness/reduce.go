package witness

import (
	"context"
	"maps"
	"slices"

	"github.com/stampede/stampede/checker/internal/block/contract"
	"github.com/stampede/stampede/checker/internal/block/operation"
	"github.com/stampede/stampede/checker/internal/block/scan"
	"github.com/stampede/stampede/formats"
	"github.com/stampede/stampede/internal/reduce"
)

// reduce builds the witness. It starts from all that was gathered, and drops
// whatever the read at fault breaks its rule without. The read is known to be at
// fault in the whole log, and keeps the writes that it saw, so no move invents a violation.
func (b *Builder) reduce(ctx context.Context, p *proof) {
	accuses := func(ops []*op, s *scan.Result) bool {
		read, found := uint64(slices.IndexFunc(ops, func(o *op) bool { return o.ID() == p.Read })), s.Found(p.Breach)
		// Anonymous data is blamed as a write's or as first content, and the finding's name depends on which.
		blamedOtherwise := p.settings.IsAnonymous(p.bad.Saw(p.Block).Run) &&
			slices.ContainsFunc(found.First, func(a scan.Accusation) bool { return a.Read == read && a.Piece.Content != p.Piece.Content })
		return found.Reads.Has(read) && !blamedOtherwise
	}
	if p.witness = b.minimize(ctx, p.pinned(), p.optional(), accuses); p.sighting == nil {
		return
	}
	// A read of the newer write lets the rules forget what the first content was, which would make the witness corrupt.
	if alone, err := b.alone(ctx, p.witness); err == nil && !accuses(p.witness, alone.Scanned) {
		p.sighting = nil
		p.witness = b.minimize(ctx, p.pinned(), p.optional(), accuses)
	}
}

func (b *Builder) minimize(ctx context.Context, pinned []*op, optional [][]*op, accuses func([]*op, *scan.Result) bool) []*op {
	with := func(groups [][]*op) []*op {
		return operation.InCallOrder(append(slices.Concat(groups...), pinned...)...)
	}
	needed, _ := reduce.Minimize(ctx, optional, reduce.Test[[]*op]{OneByOne: true, Fails: func(groups [][]*op) bool {
		ops := with(groups)
		alone, err := b.alone(ctx, ops)
		return err == nil && accuses(ops, alone.Scanned) && !b.overstates(ops)
	}})
	return with(needed)
}

// overstates reports whether some operations leave out an outage that made one of their writes no promise.
func (b *Builder) overstates(ops []*op) bool {
	outages := b.Scanned.Outages
	return slices.ContainsFunc(ops, func(w *op) bool {
		n := outages.EndedBy(w.Called())
		return contract.Changes(w.Call.Op) && w.OK() && n < len(outages) && outages[n].Start < w.Returned() &&
			!slices.ContainsFunc(ops, func(o *op) bool { return o.ID() == outages[n].IDs[0] })
	})
}

// pinned are the operations that the witness keeps in any case.
func (p *proof) pinned() []*op {
	const maxOrigins = 3
	pinned := []*op{p.bad}
	if p.Piece.Content <= formats.Misplaced {
		pinned = append(pinned, p.origins[p.Piece.Value])
	}
	for _, piece := range p.bad.Saw(p.Block).Pieces() {
		if piece.Content == formats.Stamped && len(operation.InCallOrder(pinned...)) <= maxOrigins {
			pinned = append(pinned, p.origins[piece.Value])
		}
	}
	if p.sighting != nil {
		pinned = append(pinned, p.sighting, p.newest)
	}
	if s := p.snapshot; s != nil {
		pinned = append(pinned, s.action, s.later, s.earlier)
	}
	return append(pinned, p.cited...)
}

// optional lists the rest in groups that stay or go together. What comes last is dropped first.
func (p *proof) optional() [][]*op {
	var groups [][]*op
	each := func(ops ...*op) {
		for _, o := range ops {
			if o != nil {
				groups = append(groups, []*op{o})
			}
		}
	}
	each(p.fixedBy)
	each(p.slivers...)
	each(p.readers...)
	each(p.firstSeen, p.restedAt)
	each(operation.InCallOrder(slices.Collect(maps.Values(p.origins))...)...)
	if p.snapshot != nil {
		each(p.snapshot.discard)
	}
	groups = append(groups, p.interruptions...)
	if each(p.flush); p.Breach == contract.MissedAfterCrash {
		each(p.newest, p.promised)
	} else {
		each(p.promised, p.newest)
	}
	slices.Reverse(groups)
	return groups
}
