package witness

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/stampede/stampede/checker/internal/block/contract"
	"github.com/stampede/stampede/checker/internal/block/operation"
	"github.com/stampede/stampede/checker/internal/block/scan"
	"github.com/stampede/stampede/formats"
)

// proof is an accusation with its operations, narrowed to its block. Any but bad may be nil.
type proof struct {
	scan.Accusation
	settings *contract.Settings
	bad      *op
	// newest is the write that the read should have seen, or one after it, and promised is the same across a crash.
	newest, promised *op
	// flush covered promised, and sighting is another read that did see newest.
	flush, sighting *op
	// fixedBy, restedAt and firstSeen are the reads of the Basis's Fixer, Rest and Initial.
	fixedBy, restedAt, firstSeen *op
	// origins holds a write for each value that those reads saw.
	origins map[uint64]*op
	// readers saw the same value as bad, and may have proved that an unknown write took effect.
	readers []*op
	// slivers are the last writes before the read, if any of the reads saw something unnamed, which a sliver of one of them may explain.
	slivers []*op
	unnamed bool
	// interruptions holds the operations of each outage or restart that may matter.
	interruptions [][]*op
	cited         []*op
	// overwritten says that no later read can be a sighting.
	overwritten bool
	// neighbour is a write near a block that was never written.
	neighbour *op
	// snapshot is nil for a read of the volume.
	snapshot *snapshotProof

	witness []*op
}

// prove gathers the operations for each accusation, and for each gap of the first
// torn snapshot. It reads the log four more times at most.
func (b *Builder) prove(ctx context.Context) (proofs, torn []*proof, err error) {
	for _, a := range b.Scanned.Accusations() {
		proofs = append(proofs, &proof{Accusation: a})
	}
	torn = b.gapProofs()
	all := slices.Concat(proofs, torn)
	if err := b.placeInSnapshots(ctx, all); err != nil {
		return nil, nil, err
	}
	var ids []uint64
	for _, p := range all {
		p.settings = &b.Config.Settings
		ids = append(append(ids, p.Read, p.Floor.ID, p.Durable.ID, p.Fixer.ID, p.Rest.ID, p.Initial.ID), p.Cites...)
		if p.snapshot != nil {
			ids = append(ids, p.snapshot.actionID)
		}
	}
	known, err := operation.Fetch(ctx, b.Job.Reopen, ids)
	if err != nil {
		return nil, nil, err
	}
	for _, p := range all {
		p.take(known)
	}
	err = operation.Each(ctx, b.Job.Reopen, func(o *op) (more bool) {
		for _, p := range all {
			more = p.consider(o, b.Config.Header.Device) || more
		}
		return more
	})
	if err == nil {
		err = b.addInterruptions(ctx, all)
	}
	return proofs, torn, err
}

func (p *proof) take(known map[uint64]*op) {
	pick := func(id uint64, exists bool) *op {
		if !exists {
			return nil
		}
		return known[id].Narrow(p.Block)
	}
	p.bad, p.newest, p.promised = pick(p.Read, true), pick(p.Floor.ID, p.Floor.Call != 0), pick(p.Durable.ID, p.Durable.Call != 0)
	p.fixedBy, p.restedAt, p.firstSeen = pick(p.Fixer.ID, p.Fixer.Exists), pick(p.Rest.ID, p.Rest.Exists), pick(p.Initial.ID, p.Initial.Exists)
	for _, id := range p.Cites {
		block := p.Block
		if !known[id].Covers(block) {
			block = known[id].Call.Block
		}
		p.cited = append(p.cited, known[id].Narrow(block))
	}
	if p.snapshot != nil {
		p.snapshot.action = known[p.snapshot.actionID]
	}
	p.origins = map[uint64]*op{}
	for _, read := range operation.InCallOrder(p.bad, p.fixedBy, p.restedAt) {
		for _, piece := range read.Saw(p.Block).Pieces() {
			p.unnamed = p.unnamed || piece.Content == formats.Garbage || piece.Content == formats.OtherRun || p.settings.IsAnonymous(piece)
			if read.OK() && (piece.Content == formats.Stamped || piece.Content == formats.Misplaced) {
				p.origins[piece.Value] = nil
			}
		}
	}
}

// consider keeps o if it bears on the proof, and reports whether later operations may.
func (p *proof) consider(o *op, d formats.Device) (more bool) {
	switch {
	case o.Call.Op == formats.Write || o.Call.Op == formats.Zero:
		p.considerWrite(o, d.BlockBytes)
		p.considerNeighbour(o, d.BlockBytes)
		p.considerSliver(o)
	case contract.Observes(o.Call.Op) && o.Call.Snapshot == 0 && o.OK() && o.Covers(p.Block) && o.ID() != p.Read:
		p.considerRead(o)
	case o.Call.Op == formats.Flush && o.OK() && p.flush == nil && p.promised != nil:
		if o.Called() > p.promised.Returned() && o.Call.Path == p.promised.Call.Path {
			p.flush = o.Narrow(0)
		}
	}
	if p.snapshot != nil && o.Covers(p.Block) {
		p.considerForSnapshot(o)
	}
	return o.Called() < p.Row || p.Breach == contract.Missed && (p.sighting == nil && !p.overwritten || p.unwritten())
}

// unwritten reports whether the piece at fault is a value of which no write is known.
func (p *proof) unwritten() bool {
	return p.Piece.Content == formats.Stamped && p.Piece.Value != 0 && p.origins[p.Piece.Value] == nil
}

// valueOf is what a write, or a write of zeros, leaves in the block.
func (p *proof) valueOf(o *op) uint64 {
	if o.Call.Op == formats.Zero {
		return 0
	}
	held, _ := p.settings.ValueIn(o.Call.Value, p.Block)
	return held
}

func (p *proof) writes(o *op, value uint64) bool {
	return (o.Call.Op == formats.Write || o.Call.Op == formats.Zero) && p.valueOf(o) == value
}

func (p *proof) considerWrite(o *op, blockBytes int64) {
	value := p.valueOf(o)
	if o.Covers(p.Block) && p.newest != nil && o.ID() > p.newest.ID() && (p.writes(p.newest, value) || o.OK() && o.Called() > p.Row) {
		p.overwritten = true
	}
	held, wanted := p.origins[value]
	if !wanted || value == 0 && !p.explains(o) {
		return
	}
	block := p.Block
	if p.Piece.Content == formats.Misplaced && p.Piece.Value == value && blockBytes > 0 {
		block += uint64(int64(p.Piece.Other) / blockBytes)
	}
	if !o.Covers(block) {
		block = o.Call.Block
	}
	// The best origin is one that could be, and of those the one that stayed valid longest.
	if o = o.Narrow(block); held == nil || p.explains(o) && (!p.explains(held) || o.Returned() >= held.Returned()) {
		p.origins[value] = o
	}
}

// explains reports whether a write could have put its value in the block in time for the read at fault.
func (p *proof) explains(write *op) bool {
	deadline := p.Row
	if s := p.snapshot; s != nil {
		if deadline = s.during.To; s.gap != nil && p.Piece.Content == formats.Stamped && p.writes(write, p.Piece.Value) {
			deadline = s.gap.From + 1
		}
	}
	return write.Covers(p.Block) && write.Outcome.Phase != formats.Fail && write.Called() < deadline
}

func (p *proof) considerSliver(o *op) {
	const maxSlivers = 16
	// Zeros may be a part of sparse data.
	if !p.unnamed && !p.settings.Header.Anonymous(o.Call.Value) || !p.explains(o) {
		return
	}
	p.slivers = append(p.slivers, o.Narrow(p.Block))
	slices.SortStableFunc(p.slivers, func(a, b *op) int { return cmp.Compare(b.Returned(), a.Returned()) })
	p.slivers = p.slivers[:min(len(p.slivers), maxSlivers)]
}

func (p *proof) considerRead(o *op) {
	const maxReaders = 8
	saw := o.Saw(p.Block)
	if p.Piece.Content == formats.Stamped && saw.Shows(p.Piece.Value) && o.Returned() < p.Row {
		if len(p.readers) == maxReaders {
			p.readers = slices.Delete(p.readers, maxReaders/2, maxReaders/2+1)
		}
		p.readers = append(p.readers, o.Narrow(p.Block))
	}
	if p.Breach != contract.Missed || p.sighting != nil || p.overwritten || p.newest == nil || saw.Content != formats.Stamped || o.Call.Op != formats.Read {
		return
	}
	// Zeros that race their write may be older zeros, and so may any data that repeats.
	if p.writes(p.newest, saw.Value) && o.Returned() > p.newest.Called() && (saw.Value != 0 && !p.settings.Repeated(saw.Value) || o.Called() > p.newest.Returned()) {
		p.sighting = o.Narrow(p.Block)
	}
}

// considerNeighbour keeps the nearest write that may have had a new chunk allocated around a block which the run never wrote.
func (p *proof) considerNeighbour(o *op, blockBytes int64) {
	// That is the largest chunk of dm-thin.
	const maxChunkBytes = 1 << 30
	if p.Written || blockBytes <= 0 || o.Called() > p.Row || p.firstSeen != nil && o.Returned() < p.firstSeen.Called() {
		return
	}
	distance := func(block uint64) uint64 { return max(block, p.Block) - min(block, p.Block) }
	nearest := min(max(p.Block, o.Call.Block), o.Call.Block+uint64(o.Call.Count)-1)
	if distance(nearest) < uint64(maxChunkBytes/blockBytes) && (p.neighbour == nil || distance(nearest) < distance(p.neighbour.Call.Block)) {
		p.neighbour = o.Narrow(nearest)
	}
}

func (b *Builder) addInterruptions(ctx context.Context, proofs []*proof) error {
	relevant := make([][][]uint64, len(proofs))
	var ids []uint64
	for i, p := range proofs {
		relevant[i] = p.interruptionsOfNote(b.Scanned)
		ids = append(ids, slices.Concat(relevant[i]...)...)
	}
	known, err := operation.Fetch(ctx, b.Job.Reopen, ids)
	if err != nil {
		return err
	}
	for i, p := range proofs {
		for _, group := range relevant[i] {
			var ops []*op
			for _, id := range group {
				ops = append(ops, known[id])
			}
			p.interruptions = append(p.interruptions, ops)
		}
	}
	return nil
}

// interruptionsOfNote lists, by their IDs, the outages next to the proof's reads, and the outages and restarts that fenced its writes.
func (p *proof) interruptionsOfNote(scanned *scan.Result) (groups [][]uint64) {
	outages := scanned.Outages
	var near, restarts []int
	for _, read := range operation.InCallOrder(p.bad, p.fixedBy) {
		n := outages.EndedBy(read.Called())
		near = append(near, n-1, n)
	}
	for _, write := range append(slices.Collect(maps.Values(p.origins)), p.slivers...) {
		if write == nil {
			continue
		}
		near = append(near, outages.EndedBy(write.Called()), slices.IndexFunc(outages, func(o contract.Outage) bool { return o.Fenced > write.Called() }))
		if !write.OK() {
			restarts = append(restarts, slices.IndexFunc(scanned.Actions, func(a scan.Action) bool {
				return a.Fenced > write.Called() && a.End > int64(write.OutcomeRow)+contract.FirstRow
			}))
		}
	}
	for _, n := range slices.Compact(slices.Sorted(slices.Values(near))) {
		if n >= 0 && n < len(outages) && outages[n].Start <= p.Row {
			groups = append(groups, outages[n].IDs)
		}
	}
	for _, n := range slices.Compact(slices.Sorted(slices.Values(restarts))) {
		if n >= 0 {
			groups = append(groups, []uint64{scanned.Actions[n].Call.ID})
		}
	}
	return groups
}

// holds reports whether o is part of the witness.
func (p *proof) holds(o *op) bool {
	return o != nil && slices.ContainsFunc(p.witness, func(w *op) bool { return w.ID() == o.ID() })
}

func (p *proof) circumstances() contract.Circumstances {
	c := contract.Circumstances{NewerSeen: p.sighting != nil, NeedsEarlierRead: p.holds(p.fixedBy) || p.holds(p.restedAt)}
	if origin := p.origins[p.Piece.Value]; origin != nil {
		c.Written, c.Elsewhere = p.explains(origin), !origin.Covers(p.Block) && origin.Called() < p.Row
	}
	if s := p.snapshot; s != nil {
		c.Written, c.AfterSnapshot = c.Written || s.later != nil, s.later != nil || s.earlier != nil
	}
	return c
}
