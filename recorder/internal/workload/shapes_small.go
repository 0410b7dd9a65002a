package workload

// Episodes that fit into one cell. Requests that are neighbours by a few
// sectors share a chunk of any size, so these need no scale.

import (
	"slices"

	"github.com/stampede/stampede/recorder/internal/drive"
)

func small(plan func(*planner), share float64) shape {
	return shape{plan: func(p *planner, _ int64) { plan(p) }, share: share}
}

func smallShapes() []shape {
	return []shape{
		small((*planner).firstTouch, 0.22),
		small((*planner).neighbours, 0.22),
		small((*planner).overlap, 0.08),
		small((*planner).storm, 0.02),
		small((*planner).echo, 0.11),
		small((*planner).crossings, 0.05),
		small((*planner).aliases, 0.025),
		small((*planner).reread, 0.03),
		small((*planner).wear, 0.02),
		small((*planner).writeStream, 0.02),
		small((*planner).readStream, 0.02),
	}
}

// serialShapes has streams too, since a server may lose sight of one among other requests.
func serialShapes() []shape {
	return []shape{
		small((*planner).rally, 0.75),
		small((*planner).writeStream, 0.125),
		small((*planner).readStream, 0.125),
	}
}

// revisit returns a cell that has been in use. It is read first, so that
// damage which came late is seen before it is overwritten. That also loads it
// into any read cache.
func (p *planner) revisit() drive.Span {
	cell := p.ground.used()
	switch {
	case p.chance(0.3):
		cell = p.ground.boundary()
	case p.chance(0.4):
		cell = p.ground.inTown()
	}
	p.verify(cell)
	return cell
}

// coldCell returns fresh ground, or failing that a cell that the episode unmaps first.
func (p *planner) coldCell() drive.Span {
	cell, ok := p.fresh()
	if !ok {
		cell = p.ground.used()
		p.verify(cell)
		p.unmap(cell)
		p.then()
	}
	return cell
}

// firstTouch lets a few requests be the first to reach a chunk, all at once.
func (p *planner) firstTouch() {
	cell := p.coldCell()
	n := p.between(2, 4)
	room := drive.Span{Count: min(max(logUniform(p.random, cell.Count), n), cell.Count)}
	room.Block = max(roundDown(p.between(cell.Block, cell.End()-room.Count), floorPower(room.Count)), cell.Block)
	for _, piece := range p.cut(room, n) {
		p.store(piece)
	}
	switch {
	case p.chance(0.4):
		// The read leads, since only the very first request finds the chunk cold.
		p.read(p.part(cell, cell.Count))
		ops := p.stage()
		ops[0], ops[len(ops)-1] = ops[len(ops)-1], ops[0]
		p.then()
	case p.chance(p.mood.zero) && room.End() < cell.End():
		p.erase(drive.Between(room.End(), cell.End()))
		p.race()
	default:
		p.race()
	}
	p.verify(cell)
}

// neighbours changes adjacent pieces at once. None overlaps another, so every one must be there afterwards.
func (p *planner) neighbours() {
	cell := p.revisit()
	for range p.between(1, 4) {
		n := p.between(2, 12)
		// The room takes in the middle, which may be a boundary.
		count := max(logUniform(p.random, 2*cell.Count), n)
		room := drive.Span{Block: cell.Block + cell.Count/2 - p.between(0, count), Count: count}.Within(cell)
		for _, piece := range p.cut(room, n) {
			p.change(piece)
		}
		for p.chance(0.3) {
			p.read(p.part(room, room.Count))
		}
		p.race()
		p.verify(cell)
	}
}

// overlap races a few changes and reads over the same blocks, then reads twice: either change may win, but only one.
func (p *planner) overlap() {
	cell := p.revisit()
	for range p.between(1, 3) {
		hot := p.part(cell, 8)
		for range p.between(1, 3) {
			p.change(p.around(hot, cell))
		}
		for range p.between(0, 2) {
			p.read(p.around(hot, cell))
		}
		p.race()
		p.verify(cell)
		p.verify(hot)
	}
}

// around returns s, as often as not with more of the cell on either side.
func (p *planner) around(s, cell drive.Span) drive.Span {
	if p.chance(0.5) {
		return s
	}
	return drive.Between(s.Block-p.between(0, 8), s.End()+p.between(0, 8)).Within(cell)
}

// storm has every worker on a few blocks.
func (p *planner) storm() {
	cell := p.revisit()
	hot := p.part(cell, 8)
	for range p.between(8, 48) {
		if p.chance(0.5) {
			p.read(p.part(hot, hot.Count))
		} else {
			p.change(p.part(hot, hot.Count))
		}
	}
	p.race()
	p.verify(cell)
	p.verify(hot)
}

// echo reads each change as soon as it is acknowledged, with nothing else in
// its chunk that could put a stale cache right. At times it reads from several
// clients, since each connection or queue may have a cache of its own.
func (p *planner) echo() {
	cell := p.revisit()
	s, readers := p.part(cell, cell.Count), pick(p.random, 1, 1, 1, 4)
	for range p.between(2, 8) {
		if p.chance(0.2) {
			s = p.part(cell, cell.Count)
		}
		p.change(s)
		p.then()
		for range readers {
			p.read(s.Widened(1).Within(cell))
		}
		p.then()
	}
}

// rally has the target to itself, so that each request arrives as soon after
// the last reply as any can. Each place is written twice and then left alone,
// in case the first write lands again.
func (p *planner) rally() {
	for _, piece := range p.cut(p.revisit(), 8) {
		for range 2 {
			p.store(piece)
			p.then()
			p.verify(piece)
		}
	}
}

// wear rewrites the same block all through the run, so that a version count or a chain of versions grows long.
func (p *planner) wear() {
	block := drive.Span{Block: p.ground.anvil.Block, Count: 1}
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
		cell := p.ground.boundary()
		middle, half := cell.Block+cell.Count/2, cell.Count/2
		if s := drive.Between(middle-logUniform(p.random, half), middle+logUniform(p.random, half)); !slices.ContainsFunc(p.pieces, s.Overlaps) {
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
		high = p.ground.boundary()
	}
	low := p.ground.alias(high)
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

// reread looks again at cells that have been left alone for a while.
func (p *planner) reread() {
	for range 4 {
		p.read(p.ground.old())
	}
}
