package block

import (
	"slices"

	"github.com/stampede/stampede/formats"
)

// proof is a suspect with its operations, narrowed to its block. Any but bad may be nil.
type proof struct {
	suspect
	bad *operation
	// wide is the read at fault before narrowing.
	wide *operation
	// newest is the write that the read should have seen, or one after it, and promised is the same across a crash.
	newest, promised *operation
	// flush covered promised, and sighting is another read that did see newest.
	flush, sighting *operation
	// fixedBy, restedAt and firstSeen are the reads of the suspect's fixer, rest and initial.
	fixedBy, restedAt, firstSeen *operation
	// origins holds a write for each value that those reads saw.
	origins map[uint64]*operation
	// readers saw the same value as bad, and may have proved that an unknown write took effect.
	readers []*operation
	// crashes holds the operations of each outage that may matter.
	crashes [][]*operation
	// overwritten says that no later read can be a sighting.
	overwritten bool

	witness []*operation
}

// prove finds the witnesses of suspects, in three more readings of the log at most.
func (d *decider) prove(suspects []suspect) ([]*proof, error) {
	var ids []uint64
	for _, s := range suspects {
		ids = append(ids, s.read, s.floor.id, s.durable.id, s.fixer.id, s.rest.id, s.initial.id)
	}
	known, err := d.fetch(ids)
	if err != nil {
		return nil, err
	}
	proofs := make([]*proof, len(suspects))
	for i, s := range suspects {
		proofs[i] = newProof(s, known)
	}
	err = d.reread(func(op *operation) (more bool) {
		for _, p := range proofs {
			more = p.consider(op, d.terms.header.Device.BlockBytes) || more
		}
		return more
	})
	if err == nil && len(d.outages) > 0 {
		err = d.addCrashes(proofs)
	}
	return proofs, err
}

func newProof(s suspect, known map[uint64]*operation) *proof {
	pick := func(id uint64, exists bool) *operation {
		if !exists {
			return nil
		}
		return known[id].narrow(s.block)
	}
	p := &proof{
		suspect: s, wide: known[s.read], bad: pick(s.read, true), origins: map[uint64]*operation{},
		newest: pick(s.floor.id, s.floor.call != 0), promised: pick(s.durable.id, s.durable.call != 0),
		fixedBy: pick(s.fixer.id, s.fixer.exists), restedAt: pick(s.rest.id, s.rest.exists), firstSeen: pick(s.initial.id, s.initial.exists),
	}
	for _, read := range inCallOrder(p.bad, p.fixedBy, p.restedAt) {
		saw := read.saw(s.block)
		for _, piece := range saw.pieces() {
			if piece.Content == formats.Stamped || piece.Content == formats.Misplaced {
				p.origins[piece.Value] = nil
			}
		}
	}
	return p
}

// consider keeps op if it bears on the proof, and reports whether later operations may.
func (p *proof) consider(op *operation, blockBytes int64) (more bool) {
	switch {
	case op.Call.Op == formats.Write || op.Call.Op == formats.Zero:
		p.considerWrite(op, blockBytes)
	case op.Call.Op == formats.Read && op.ok() && op.covers(p.block) && op.id() != p.read:
		p.considerRead(op)
	case op.Call.Op == formats.Flush && op.ok() && p.flush == nil && p.promised != nil && op.called() > p.promised.returned():
		p.flush = op.narrow(0)
	}
	return op.called() < p.row || p.breach == missed && (p.sighting == nil && !p.overwritten || p.unwritten())
}

// unwritten reports whether the piece at fault is a value of which no write is known.
func (p *proof) unwritten() bool {
	return p.piece.Content == formats.Stamped && p.piece.Value != 0 && p.origins[p.piece.Value] == nil
}

func (p *proof) considerWrite(op *operation, blockBytes int64) {
	value := op.Call.Value
	if op.Call.Op == formats.Zero {
		value = 0
	}
	if op.covers(p.block) && p.newest != nil && op.id() > p.newest.id() && (p.newest.writes(value) || op.ok() && op.called() > p.row) {
		p.overwritten = true
	}
	held, wanted := p.origins[value]
	if !wanted || value == 0 && !p.explains(op) {
		return
	}
	block := p.block
	if p.piece.Content == formats.Misplaced && p.piece.Value == value && blockBytes > 0 {
		block += uint64(int64(p.piece.Other) / blockBytes)
	}
	if !op.covers(block) {
		block = op.Call.Block
	}
	// The best origin is one that could be, and of those the one that stayed valid longest.
	if op = op.narrow(block); held == nil || p.explains(op) && (!p.explains(held) || op.returned() >= held.returned()) {
		p.origins[value] = op
	}
}

// explains reports whether a write could have put its value in the block before the read at fault returned.
func (p *proof) explains(write *operation) bool {
	return write.covers(p.block) && write.Outcome.Phase != formats.Fail && write.called() < p.row
}

func (p *proof) considerRead(op *operation) {
	const maxReaders = 8
	saw := op.saw(p.block)
	if p.piece.Content == formats.Stamped && saw.shows(p.piece.Value) && op.returned() < p.row {
		if len(p.readers) == maxReaders {
			p.readers = slices.Delete(p.readers, maxReaders/2, maxReaders/2+1)
		}
		p.readers = append(p.readers, op.narrow(p.block))
	}
	if p.breach != missed || p.sighting != nil || p.overwritten || p.newest == nil || saw.Content != formats.Stamped {
		return
	}
	// Zeros that race their write may be older zeros.
	if p.newest.writes(saw.Value) && op.returned() > p.newest.called() && (saw.Value != 0 || op.called() > p.newest.returned()) {
		p.sighting = op.narrow(p.block)
	}
}

func (d *decider) addCrashes(proofs []*proof) error {
	relevant := make([][]int, len(proofs))
	var ids []uint64
	for i, p := range proofs {
		relevant[i] = p.outagesOfNote(d.outages)
		for _, n := range relevant[i] {
			ids = append(ids, d.outages[n].ids...)
		}
	}
	if len(ids) == 0 {
		return nil
	}
	known, err := d.fetch(ids)
	if err != nil {
		return err
	}
	for i, p := range proofs {
		for _, n := range relevant[i] {
			var ops []*operation
			for _, id := range d.outages[n].ids {
				ops = append(ops, known[id])
			}
			p.crashes = append(p.crashes, ops)
		}
	}
	return nil
}

// outagesOfNote lists the outages next to the proof's reads, and those that fenced its writes.
func (p *proof) outagesOfNote(outages []outage) (of []int) {
	for _, read := range inCallOrder(p.bad, p.fixedBy) {
		n := endedBy(outages, read.called())
		of = append(of, n-1, n)
	}
	for _, write := range p.origins {
		if write != nil {
			of = append(of, endedBy(outages, write.called()),
				slices.IndexFunc(outages, func(o outage) bool { return o.fenced > write.called() }))
		}
	}
	of = slices.DeleteFunc(of, func(n int) bool { return n < 0 || n >= len(outages) || outages[n].start > p.row })
	slices.Sort(of)
	return slices.Compact(of)
}
