package workload

// Episodes that fit into one slot. Requests that are neighbours by a few
// sectors share a chunk of any size, so these need no scale.

import (
	"slices"

	"github.com/stampede/stampede/recorder/internal/drive"
	"github.com/stampede/stampede/recorder/internal/workload/layout"
)

func small(plan func(*planner), share float64) shape {
	return shape{plan: func(p *planner, _ int64) { plan(p) }, share: share}
}

// hotShapes need nothing but a slot that has been in use.
func hotShapes() []shape {
	return []shape{
		small((*planner).neighbours, 0.16),
		small((*planner).overlap, 0.05),
		small((*planner).overlappingNeighbours, 0.32),
		small((*planner).contend, 0.02),
		small((*planner).readAfterWrite, 0.11),
	}
}

func smallShapes() []shape {
	return slices.Concat(hotShapes(), streamShapes(0.02), []shape{
		small((*planner).firstTouch, 0.22),
		small((*planner).crossings, 0.05),
		small((*planner).aliases, 0.025),
		small((*planner).reread, 0.03),
		small((*planner).wear, 0.02),
	})
}

// serialShapes has streams too, since a server may lose sight of one among other requests.
func serialShapes() []shape { return append(streamShapes(0.25), small((*planner).quickReads, 0.5)) }

// revisit returns a slot that has been in use. It is read first, so that
// damage which came late is seen before it is overwritten. That also loads it
// into any read cache.
func (p *planner) revisit() drive.Span {
	slot := p.layout.Used()
	switch {
	case p.segment.underLoad():
		slot = p.layout.InHot()
	case p.chance(0.3):
		slot = p.layout.Boundary()
	case p.chance(0.4):
		slot = p.layout.InHot()
	}
	p.verify(slot)
	return slot
}

// coldSlot returns a fresh slot, or failing that a slot that the episode unmaps first.
func (p *planner) coldSlot() drive.Span {
	slot, ok := p.fresh()
	if !ok {
		slot = p.layout.Used()
		p.verify(slot)
		p.unmap(slot)
		p.then()
	}
	return slot
}

// firstTouch lets a few requests be the first to reach a chunk, all at once.
func (p *planner) firstTouch() { p.firstWrites(p.coldSlot()) }

func (p *planner) firstWrites(slot drive.Span) {
	n := p.between(2, 4)
	room := drive.Span{Count: min(max(p.logUniform(slot.Count), n), slot.Count)}
	room.Block = max(layout.RoundDown(p.between(slot.Block, slot.End()-room.Count), layout.FloorPower(room.Count)), slot.Block)
	for _, piece := range p.cut(room, n) {
		p.store(piece)
	}
	switch {
	case p.chance(0.4):
		// The read leads, since only the very first request finds the chunk cold.
		p.read(p.part(slot, slot.Count))
		ops := p.stage()
		ops[0], ops[len(ops)-1] = ops[len(ops)-1], ops[0]
		p.then()
	case p.chance(p.mix.zero) && room.End() < slot.End():
		p.erase(drive.Between(room.End(), slot.End()))
		p.race()
	default:
		p.race()
	}
	p.verify(slot)
}

// neighbours changes adjacent pieces at once. None overlaps another, so every one must be there afterwards.
func (p *planner) neighbours() {
	slot := p.revisit()
	for range p.between(1, 4) {
		n := p.between(2, 12)
		// The room takes in the middle, which may be a boundary.
		count := max(p.logUniform(2*slot.Count), n)
		room := drive.Span{Block: slot.Block + slot.Count/2 - p.between(0, count), Count: count}.Within(slot)
		for _, piece := range p.cut(room, n) {
			p.change(piece)
		}
		for p.chance(0.3) {
			p.read(p.part(room, room.Count))
		}
		p.race()
		p.verify(slot)
	}
}

// overlap races a few changes and reads over the same blocks, then reads twice: either change may win, but only one.
func (p *planner) overlap() {
	slot := p.revisit()
	for range p.between(1, 3) {
		hot := p.part(slot, 8)
		for range p.between(1, 3) {
			p.change(p.around(hot, slot))
		}
		for range p.between(0, 2) {
			p.read(p.around(hot, slot))
		}
		p.race()
		p.verify(slot)
		p.verify(hot)
	}
}

// overlappingNeighbours has several such races side by side, which share the reads before and after them.
func (p *planner) overlappingNeighbours() {
	slot := p.revisit()
	for range p.between(1, 3) {
		room := p.around(p.part(slot, slot.Count), slot)
		for _, piece := range p.cut(room, p.between(2, 6)) {
			// The requests of one race go out one after another, so that they meet even in a busy queue.
			p.shuffle(p.since(func() {
				for range p.between(2, 4) {
					p.change(piece)
				}
				for range p.between(1, 2) {
					p.read(p.around(piece, slot))
				}
			}))
		}
		p.then()
		p.verify(slot)
		p.verify(room)
	}
}

// around returns s, as often as not with more of the slot on either side.
func (p *planner) around(s, slot drive.Span) drive.Span {
	if p.chance(0.5) {
		return s
	}
	return drive.Between(s.Block-p.between(0, 8), s.End()+p.between(0, 8)).Within(slot)
}

// contend has every worker on a few blocks.
func (p *planner) contend() {
	slot := p.revisit()
	hot := p.part(slot, 8)
	for range p.between(8, 48) {
		if p.chance(0.5) {
			p.read(p.part(hot, hot.Count))
		} else {
			p.change(p.part(hot, hot.Count))
		}
	}
	p.race()
	p.verify(slot)
	p.verify(hot)
}

// readAfterWrite reads each change as soon as it is acknowledged, with nothing else in
// its chunk that could put a stale cache right. At times it reads from several
// clients, since each connection or queue may have a cache of its own.
func (p *planner) readAfterWrite() {
	slot := p.revisit()
	s, readers := p.part(slot, slot.Count), pick(p.random, 1, 1, 1, 4)
	for range p.between(2, 8) {
		if p.chance(0.2) {
			s = p.part(slot, slot.Count)
		}
		p.change(s)
		p.then()
		for range readers {
			p.read(s.Widened(1).Within(slot))
		}
		p.then()
	}
}

// quickReads has the target nearly to itself, so that each read arrives as soon after
// an acknowledgement as any can. Unless the episode plays alone, one read checks two writes.
// Each place is written twice and then left alone, in case the first write lands again.
func (p *planner) quickReads() {
	together := min(p.mix.episodes, 2)
	for pieces := range slices.Chunk(p.cut(p.revisit(), 8*int64(together)), together) {
		for range 2 {
			for _, piece := range pieces {
				p.store(piece)
			}
			p.then()
			p.verify(drive.Between(pieces[0].Block, pieces[len(pieces)-1].End()))
		}
	}
}

// wear rewrites the same block all through the run, so that a version count or a chain of versions grows long.
func (p *planner) wear() {
	block := p.layout.Worn
	for range 8 {
		p.store(block)
		p.then()
		p.verify(block)
	}
}

// crossings changes a few blocks on both sides of some round addresses, where a server must split its requests.
func (p *planner) crossings() {
	p.pieces = p.pieces[:0]
	for range 4 {
		slot := p.layout.Boundary()
		middle, half := slot.Block+slot.Count/2, slot.Count/2
		if s := drive.Between(middle-p.logUniform(half), middle+p.logUniform(half)); !slices.ContainsFunc(p.pieces, s.Overlaps) {
			p.pieces = append(p.pieces, s)
			p.change(s)
		}
	}
	p.race()
	for _, s := range p.pieces {
		p.read(s.Widened(1))
	}
}

// aliases has data in one place, and changes another whose address agrees in its low bits.
func (p *planner) aliases() {
	high, ok := p.fresh()
	if !ok {
		high = p.layout.Boundary()
	}
	low := p.layout.Alias(high)
	if low.Block > high.Block {
		low, high = high, low
	}
	p.store(low)
	p.then()
	if p.chance(0.5) {
		p.erase(high)
	} else {
		p.store(high)
	}
	p.then()
	p.read(low)
	p.verify(high)
}

// reread looks again at slots that have been left alone for a while.
func (p *planner) reread() {
	for range 4 {
		p.read(p.layout.Old())
	}
}
