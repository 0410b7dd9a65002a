package block

import (
	"slices"

	"github.com/stampede/stampede/checker/internal/register"
	"github.com/stampede/stampede/checker/internal/search"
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
	here := op.covers(p.block)
	if here && p.newest != nil && op.id() > p.newest.id() && (p.newest.writes(value) || op.ok() && op.called() > p.row) {
		p.overwritten = true
	}
	held, wanted := p.origins[value]
	if !wanted || value == 0 && !(here && p.explains(op)) {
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

// reduce builds the witness. It starts from all that was gathered, and drops
// whatever the read at fault breaks its rule without. The read is known to be at
// fault in the whole log, and keeps the writes that it saw, so no move invents a violation.
func (d *decider) reduce(p *proof) {
	const maxOrigins = 3
	pinned := []*operation{p.bad}
	if p.piece.Content <= formats.Misplaced {
		pinned = append(pinned, p.origins[p.piece.Value])
	}
	saw := p.bad.saw(p.block)
	for _, piece := range saw.pieces() {
		if piece.Content == formats.Stamped && len(inCallOrder(pinned...)) <= maxOrigins {
			pinned = append(pinned, p.origins[piece.Value])
		}
	}
	if p.sighting != nil {
		pinned = append(pinned, p.sighting, p.newest)
	}
	// What comes first is dropped first.
	optional := [][]*operation{{p.fixedBy}}
	for _, op := range p.readers {
		optional = append(optional, []*operation{op})
	}
	var origins []*operation
	for _, op := range p.origins {
		origins = append(origins, op)
	}
	optional = append(optional, []*operation{p.firstSeen}, []*operation{p.restedAt})
	for _, op := range inCallOrder(origins...) {
		optional = append(optional, []*operation{op})
	}
	optional = append(append(optional, p.crashes...), []*operation{p.flush})
	if p.breach == missedAfterCrash {
		optional = append(optional, []*operation{p.newest}, []*operation{p.promised})
	} else {
		optional = append(optional, []*operation{p.promised}, []*operation{p.newest})
	}
	optional = slices.DeleteFunc(optional, func(ops []*operation) bool { return ops[0] == nil })

	with := func(groups [][]*operation) []*operation {
		return inCallOrder(append(slices.Concat(groups...), pinned...)...)
	}
	for shrunk := true; shrunk; {
		shrunk = false
		for i := 0; i < len(optional); i++ {
			if fewer := slices.Delete(slices.Clone(optional), i, i+1); d.stillAccuses(with(fewer), p) {
				optional, shrunk = fewer, true
				i--
			}
		}
	}
	p.witness = with(optional)
}

func (d *decider) stillAccuses(ops []*operation, p *proof) bool {
	s, err := d.witnessDecider(ops).scan(1)
	id := slices.IndexFunc(ops, func(op *operation) bool { return op.id() == p.read })
	return err == nil && s.found[p.breach].reads.has(uint64(id))
}

// holds reports whether op is part of the witness.
func (p *proof) holds(op *operation) bool {
	return op != nil && slices.ContainsFunc(p.witness, func(w *operation) bool { return w.id() == op.id() })
}

// picture returns porcupine's page of a witness, if porcupine rejects it too.
func (d *decider) picture(witness []*operation, block uint64) []byte {
	if !d.tuning.draw || slices.ContainsFunc(witness, func(op *operation) bool { return op.Call.Op == formats.Crash }) {
		return nil
	}
	h := d.newHistory(block)
	for _, op := range witness {
		if op.covers(block) {
			h.add(op, op.saw(block).Run, nil)
		}
	}
	return d.draw(h.History)
}

func (d *decider) draw(h register.History) []byte {
	if !d.tuning.draw || !h.Rejected(search.NewBudget(d.ctx, d.job.Timeout, d.job.MemoryBytes)) {
		return nil
	}
	return h.Picture()
}
