package workload

// Episodes that must cover a whole chunk of the target. Each is played for
// every power of two that could be its size.

import (
	"slices"

	"github.com/stampede/stampede/formats"
	"github.com/stampede/stampede/recorder/internal/drive"
	"github.com/stampede/stampede/recorder/internal/workload/layout"
)

const (
	// freshWideBytes is the longest episode that may lie outside the wide region.
	freshWideBytes = 256 << 10
	// longNeighbourBytes bounds the scale of longNeighbours, which moves twice the data of wholeAndParts and adds little above it.
	longNeighbourBytes = 2 << 20
	// spots is the number of places in a chunk at which short requests go.
	// Keeping to them spares the checker finely divided ranges under long ones.
	spots = 16
	// commonChunkBytes is the default of qcow2, dm-thin and most overlays, and so gets more of a run than other sizes.
	commonChunkBytes = 64 << 10
)

// wideShapes lists the shapes that the range has room for. Their first turns are due in order of cost, and before any second turn.
func (p *planner) wideShapes() []shape {
	var erasing, writing []shape
	l := p.layout
	for chunk := l.Blocks(4 << 10); chunk <= min(l.Blocks(drive.MaxIOBytes), max(l.Wide.Count/2, 1)); chunk *= 2 {
		writes, erases := 1.0, 1.0
		if chunk == l.Blocks(commonChunkBytes) {
			// Only some erasures unmap, and a freed chunk does harm only later, so they take more tries.
			writes, erases = 2, 4
		}
		writing = append(writing, shape{plan: (*planner).wholeAndParts, chunk: chunk, share: 0.025 * writes})
		if chunk > l.SlotBlocks && chunk <= l.Blocks(longNeighbourBytes) {
			writing = append(writing, shape{plan: (*planner).longNeighbours, chunk: chunk, share: 0.005})
		}
		erasing = append(erasing, shape{plan: (*planner).hole, chunk: chunk, share: 0.01 * erases})
		if chunk <= l.Wide.Count/4 {
			erasing = append(erasing, shape{plan: (*planner).unmapRace, chunk: chunk, share: 0.022 * erases})
		}
	}
	if !p.offers(formats.Zero) && !p.offers(formats.Discard) {
		erasing = nil
	}
	// Erasing is cheap on most targets, but some write the zeros out.
	const erasingAdvantage = 8
	shapes := slices.Concat(erasing, writing)
	for i := range shapes {
		if shapes[i].due = float64(shapes[i].chunk) / float64(l.All.Count); i < len(erasing) {
			shapes[i].due /= erasingAdvantage
		}
	}
	return shapes
}

// chunks returns n whole chunks: in the wide region, or if they are small beside the range, sometimes in a fresh place.
func (p *planner) chunks(n, chunk int64) drive.Span {
	if count := n * chunk; count <= min(p.layout.Blocks(freshWideBytes), p.layout.All.Count>>12) && !p.segment.underLoad() && p.chance(0.3) {
		if slot, ok := p.fresh(); ok {
			return p.layout.Fit(drive.Span{Block: layout.RoundDown(slot.Block, chunk), Count: count})
		}
	}
	return p.layout.NextWide(n*chunk, chunk)
}

// spot returns a few blocks of s.
func (p *planner) spot(s drive.Span) drive.Span {
	step := max(s.Count/spots, 1)
	room := drive.Span{Block: s.Block + step*p.random.Int64N(s.Count/step), Count: min(step, p.layout.SlotBlocks/2)}
	return p.part(room, room.Count)
}

// ragged returns s, mostly with a little more at one end or both.
func (p *planner) ragged(s drive.Span) drive.Span {
	extra := func() int64 {
		if p.chance(0.3) {
			return 0
		}
		return p.logUniform(p.layout.SlotBlocks / 2)
	}
	return drive.Between(s.Block-extra(), s.End()+extra())
}

// wholeAndParts races a write of a whole chunk with short requests inside it, which a
// server may send down another path, under another lock.
func (p *planner) wholeAndParts(chunk int64) {
	s := p.chunks(1, chunk)
	weight := s.Count * p.engine.BlockBytes() / costBytes
	if p.chance(0.2) {
		p.unmap(s)
		p.then()
	}
	for range p.between(1, 3-weight) {
		whole, first := p.ragged(s), len(p.episode.ops)
		if p.store(whole); weight > 8 {
			// How many short requests last as long as a long one depends on the target.
			p.episode.long = indexRange{first, len(p.episode.ops)}
		}
		for range p.between(1, 2) + min(weight, 64) {
			if p.chance(0.2) {
				p.read(p.spot(s))
			} else {
				p.change(p.spot(s))
			}
		}
		if weight > 8 {
			p.then()
		} else {
			p.race()
		}
		p.verify(whole.Widened(1))
	}
}

// longNeighbours is neighbours with long requests of uneven sizes, which are read back in other pieces.
func (p *planner) longNeighbours(chunk int64) {
	s := p.ragged(p.chunks(2, chunk))
	for _, piece := range p.cut(s, p.between(2, 6)) {
		p.change(piece)
	}
	p.race()
	for _, piece := range p.cut(s.Widened(1), p.between(1, 4)) {
		p.read(piece)
	}
}

// hole erases a range with data across both of its edges and inside it, and
// then writes into it again. Only those places are read, so any size is cheap.
func (p *planner) hole(chunk int64) {
	s := p.chunks(p.between(1, min(2, p.layout.Wide.Count/chunk/2)), chunk)
	hole := p.ragged(s)
	margin := p.layout.SlotBlocks / 4
	inner := p.spot(s)
	marks := [...]drive.Span{drive.Span{Block: hole.Block}.Widened(margin), drive.Span{Block: hole.End()}.Widened(margin), inner}
	if hole.Count <= 2*p.layout.SlotBlocks {
		marks = [...]drive.Span{hole.Widened(margin), {}, {}}
	}
	each := func(do func(drive.Span)) {
		for _, mark := range marks {
			do(mark)
		}
		p.then()
	}
	each(p.store)
	each(p.read)
	p.erase(hole)
	if p.chance(0.3) {
		p.store(drive.Span{Block: hole.Block - 1, Count: 1})
		p.store(drive.Span{Block: hole.End(), Count: 1})
	}
	p.race()
	each(p.read)
	if p.chance(0.5) {
		// Allocating the chunk again must not bring back what it held.
		p.store(p.part(inner, inner.Count/2))
		p.then()
		p.verify(inner.Widened(margin))
	}
}

// unmapRace races short writes with commands that free their chunk. A mapping
// to freed space does no harm until that space is given out again, so the
// episode goes on to mark the raced chunks, allocate others, and read both.
func (p *planner) unmapRace(chunk int64) {
	room := p.layout.Wide.Count / chunk / 2
	raced := p.between(1, min(4, room/2))
	s := p.chunks(p.between(2*raced, min(3*raced+2, room)), chunk)
	nth := func(n int64) drive.Span { return drive.Span{Block: s.Block + n*chunk, Count: chunk} }
	mark := p.spot(drive.Span{Count: chunk})
	markOf := func(n int64) drive.Span { return drive.Span{Block: nth(n).Block + mark.Block, Count: mark.Count} }

	// A write takes another way through a chunk that has data than through one that is allocated and marked as zeros.
	prepared := p.chance(0.6)
	p.unmap(drive.Between(nth(raced).Block, s.End()))
	for n := int64(0); prepared && n < raced; n++ {
		p.store(markOf(n))
	}
	if p.then(); prepared && p.chance(0.7) {
		p.add(formats.Zero, formats.NoUnmap, drive.Between(s.Block, nth(raced).Block))
		p.then()
	}
	if prepared {
		for n := range raced {
			p.store(p.spot(nth(n)))
		}
		p.unmap(drive.Between(s.Block, nth(raced).Block))
	}
	for i := raced * (1 + p.logUniform(16)); !prepared && i > 0; i-- {
		// Only a write that finds its chunk mapped can lose it, so most requests are writes.
		switch one := nth(p.random.Int64N(raced)); {
		case p.chance(0.6):
			p.store(p.spot(one))
		case p.chance(0.5):
			p.unmap(one)
		default:
			p.erase(one)
		}
	}
	p.race()
	for n := range s.Count / chunk {
		if p.store(markOf(n)); n == raced-1 {
			p.then()
		}
	}
	p.then()
	for n := range s.Count / chunk {
		p.read(markOf(n))
	}
}
