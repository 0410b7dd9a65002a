package workload

// Episodes for a volume whose first content is known.

import (
	"github.com/stampede/stampede/recorder/internal/drive"
	"github.com/stampede/stampede/recorder/internal/workload/layout"
)

const (
	// untouchedBytes bounds one read of the base that is made for its own sake.
	untouchedBytes = 1 << 20
	// untouchedPlaces is how many such ranges a run reads, again and again.
	untouchedPlaces = 128
)

// firstReads lets reads be among the first requests to reach a chunk, which may set off its fetch.
func (p *planner) firstReads() {
	p.firstReadsPlayed++
	slot, boundary, ok := p.layout.FreshInBase(p.segment.progress())
	if !ok {
		p.reread()
		return
	}
	switch dice := p.random.Float64(); {
	case dice < 0.3:
		for range p.between(2, 4) {
			p.read(p.part(slot, slot.Count))
		}
	case dice < 0.55:
		p.readThenWriteAhead(boundary)
		return
	case dice < 0.65:
		p.erase(p.part(slot, slot.Count))
		p.read(p.part(slot, slot.Count))
		p.race()
	default:
		p.firstWrites(slot)
		return
	}
	p.then()
	p.verify(slot)
}

// readThenWriteAhead reads up to a boundary, and writes beyond it what a server may now be fetching in advance.
func (p *planner) readThenWriteAhead(boundary int64) {
	behind := drive.Span{Block: boundary - p.layout.SlotBlocks, Count: p.layout.SlotBlocks}
	ahead := drive.Span{Block: boundary, Count: p.layout.SlotBlocks}
	if p.read(behind); p.chance(0.5) {
		p.then()
	}
	p.store(p.part(ahead, ahead.Count))
	p.then()
	// The fetch may land at any time, so the sweep has the last word.
	p.verify(behind)
	p.verify(ahead)
}

// readUntouched reads what no write has reached, or not yet. Long reads take in the ends of chunks.
func (p *planner) readUntouched() {
	s := p.untouched(p.random.Int64N(untouchedPlaces))
	p.read(p.part(s, s.Count))
}

// untouched returns one of the ranges that are spread evenly over the base, and cover all of a small one.
func (p *planner) untouched(n int64) drive.Span {
	base, longest := p.engine.Base(), p.layout.Blocks(untouchedBytes)
	if step := base.Count / untouchedPlaces; step > longest {
		return p.layout.Fit(drive.Span{Block: layout.RoundDown(base.End()-1-n*step, longest), Count: longest})
	}
	return p.layout.Fit(drive.Span{Block: base.Block + n%((base.Count+longest-1)/longest)*longest, Count: longest})
}
