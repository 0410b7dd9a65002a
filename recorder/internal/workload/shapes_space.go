package workload

// Episodes about the volume's space: all of it, what it has gained, and the lack of it.

import (
	"github.com/stampede/stampede/formats"
	"github.com/stampede/stampede/recorder/internal/drive"
	"github.com/stampede/stampede/recorder/internal/workload/layout"
)

const (
	// A range that a run may touch in full is overwritten lap after lap from lapsFrom
	// on, with lapShare of the cost. Before that, its chunks are wanted cold.
	lapsFrom = 0.7
	lapShare = 0.4
	lapBytes = 1 << 20
	// fullFor requests are left to fail for lack of space before any is freed.
	fullFor = 64
	// newSpaceEpisodes go first each time that the volume has grown.
	newSpaceEpisodes = 16
)

// spaceState is what the planner keeps for these episodes.
type spaceState struct {
	// lapped counts the blocks that the laps have passed. They have cost lapsSpent since lapsBegan.
	lapped               int64
	lapsSpent, lapsBegan float64
	// outOfSpace is the engine's count when room was last made.
	outOfSpace int64
	// gained is the newest part of the range, which is owed some episodes.
	gained drive.Span
	owed   int
	// surveyCost is when the whole map is next asked for.
	surveyCost float64
}

// spaceIsDue plans one of these episodes, if it is time for any.
func (p *planner) spaceIsDue() bool {
	switch failed := p.engine.OutOfSpace(); {
	case failed >= p.outOfSpace+fullFor:
		p.outOfSpace = failed
		p.makeRoom()
	case p.owed > 0:
		p.owed--
		p.newSpace()
	case p.cost >= max(p.surveyCost, 2*mapAfterCost) && p.offers(formats.Extents):
		p.surveyCost = 3 * p.cost
		p.survey()
	case !p.laps || p.segment.progress() < lapsFrom:
		p.lapsBegan = p.cost
		return false
	case p.lapsSpent < lapShare*(p.cost-p.lapsBegan) && !p.mix.serial:
		before := p.cost
		p.lap()
		p.lapsSpent += p.cost - before
	default:
		return false
	}
	return true
}

// lap writes the next stretch of the range. After the first time round it reads what is there
// first, and leaves some of that, which a collector then has to move.
func (p *planner) lap() {
	all := p.layout.All
	s := drive.Span{Block: all.Block + p.lapped%all.Count, Count: p.layout.Blocks(lapBytes)}.Within(all)
	again := p.lapped >= all.Count
	p.lapped += s.Count
	if again || p.layout.Touched.Meets(s) {
		p.read(s)
		p.then()
	}
	for _, piece := range p.cut(s, pick[int64](p.random, 1, 1, 4, 8)) {
		if !again || p.chance(0.8) {
			p.store(piece)
		}
	}
	p.race()
}

// makeRoom frees space on a thin volume that has run out, so that the other episodes fill it again.
func (p *planner) makeRoom() {
	free := p.unmap
	if p.offers(formats.Discard) && p.chance(0.5) {
		free = func(s drive.Span) { p.add(formats.Discard, 0, s) }
	}
	long := p.layout.Blocks(lapBytes)
	region := p.layout.Wide
	if p.laps && p.lapped > 0 {
		region = drive.Span{Block: p.layout.All.Block, Count: min(p.lapped, p.layout.All.Count)}
	}
	free(drive.Span{Block: layout.RoundDown(p.between(region.Block, region.End()-region.Count/4), long), Count: max(region.Count/4, long)})
	for range 16 {
		free(drive.Span{Block: layout.RoundDown(p.layout.Used().Block, long), Count: long})
	}
	// To write it all again at once would take the room back, and to read it all would take too long.
	p.discarded, p.episode.unwatched = p.discarded[:0], true
}

// newSpace changes both ends of what the volume has gained, or a slot between them.
func (p *planner) newSpace() {
	at := pick(p.random, p.gained.Block, p.gained.End(), p.between(p.gained.Block, p.gained.End()))
	slot := p.layout.Fit(drive.Span{Block: at - p.layout.SlotBlocks/2, Count: p.layout.SlotBlocks})
	p.verify(slot)
	p.store(slot)
	p.then()
	p.firstWrites(slot)
}

// survey asks the map about all of the range, or as much as one query can, from its start, its end and the wide region.
func (p *planner) survey() {
	all, longest := p.layout.All, p.engine.MaxBlocks(formats.Extents)
	p.episode.solo, p.episode.unwatched = true, true
	for _, s := range [...]drive.Span{
		{Block: all.Block, Count: longest},
		{Block: max(all.End()-longest, all.Block+1), Count: longest},
		{Block: p.between(p.layout.Hot.Block, p.layout.Wide.End()), Count: longest - p.logUniform(p.layout.Blocks(lapBytes))},
	} {
		if s = s.Within(all); s.Count > 0 {
			p.push(drive.Op{Kind: formats.Extents, Span: s})
			p.then()
		}
	}
}
