package block

import (
	"slices"

	"github.com/stampede/stampede/checker/internal/linearize"
	"github.com/stampede/stampede/checker/internal/search"
	"github.com/stampede/stampede/formats"
)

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

func (d *decider) draw(h linearize.History) []byte {
	if !d.tuning.draw || !h.Rejected(search.NewBudget(d.ctx, d.job.Timeout, d.job.MemoryBytes)) {
		return nil
	}
	return h.Picture()
}
