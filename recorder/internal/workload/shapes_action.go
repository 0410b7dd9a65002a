package workload

// Episodes around an action that runs under load: a command or a snapshot.

import (
	"github.com/stampede/stampede/formats"
	"github.com/stampede/stampede/recorder/internal/drive"
	"github.com/stampede/stampede/recorder/internal/workload/layout"
)

// coldEpisodes is how many episodes go first while chunks are still cold: unfetched from a base, or shared with a snapshot.
const coldEpisodes = 512

// actionState is what the planner keeps from one action to the next.
type actionState struct {
	grid layout.Grid
	walk layout.Walk
	// filled and unshared count the slots of the grid that those shapes have taken, and firstReadsPlayed its episodes.
	filled, unshared, firstReadsPlayed int64
	// newest is the last snapshot that unshare has seen.
	newest int
}

func (p *planner) beginWalk() {
	s := p.segment
	every := int64(2)
	if s.lastRequests > 0 {
		// With fewer slots, more of them are the last of a large chunk.
		every = pick[int64](p.random, 2, 2, 2, 8, 32)
	}
	p.walk = p.grid.Walk(layout.NewPace(s.lastRequests), every, int64(s.depth))
}

// urgent plans an episode that cannot wait for its turn, because other shapes would warm the chunks that it needs cold.
func (p *planner) urgent() bool {
	const coldShare = 0.1
	s := p.segment
	switch {
	case s.snapshots.any() && (p.newest != s.snapshots.last || p.unshared < coldEpisodes/2 && s.elapsed() < 2*coldShare):
		p.unshare()
	case p.engine.Base().Count > 0 && p.firstReadsPlayed < 2*coldEpisodes && s.progress() < coldShare:
		p.firstReads()
	default:
		return false
	}
	return true
}

// beginAction starts the action with a full queue, the moment that a write or the flush after it has returned.
func (p *planner) beginAction() {
	p.onPath(p.random.IntN(p.engine.Paths()), func() {
		for range 2 {
			for range max(p.segment.depth/4, 1) {
				p.store(p.nextOnce())
			}
			p.then()
		}
		snapshot := p.segment.action.Kind == formats.ActionSnapshot
		p.thenAct(func() {
			switch {
			case p.engine.Info().Flush && p.chance(0.2), p.engine.Info().Flush && snapshot && p.chance(0.7):
				p.flush()
			case snapshot:
				p.add(formats.Write, formats.FUA, p.nextOnce())
			default:
				p.store(p.nextOnce())
			}
		})
	})
}

// nextOnce returns some blocks of the walk, or of the hot region if none are due.
func (p *planner) nextOnce() drive.Span {
	s, _, ok := p.walk.Next(p.segment.sent.Load())
	if !ok {
		s = p.layout.InHot()
	}
	return p.part(s, p.layout.SlotBlocks)
}

// changeOnce changes blocks that nothing else will touch before they are read back, if any are due.
func (p *planner) changeOnce() bool {
	s, long, ok := p.walk.Next(p.segment.sent.Load())
	if !ok {
		return false
	}
	switch erase := p.chance(0.2 + 0.3*p.mix.zero); {
	case long && (erase || p.chance(0.4)):
		p.erase(s)
	case long:
		p.store(s)
	case erase:
		p.erase(p.around(p.part(s, s.Count), s))
	case p.chance(0.25):
		// The middle may be a boundary.
		middle := s.Block + s.Count/2
		p.store(drive.Between(middle-p.logUniform(s.Count/2), middle+p.logUniform(s.Count/2)).Within(s))
	case p.chance(0.5):
		p.store(p.part(s, s.Count))
	default:
		// Later writes find the chunk marked, and may meet its copy under way.
		together := p.chance(0.25)
		if p.chance(0.5) {
			s = p.part(s, s.Count).Widened(1).Within(s)
		}
		for _, piece := range p.cut(s, p.between(2, 6)) {
			if p.store(piece); !together {
				p.then()
			}
		}
	}
	if p.then(); p.chance(p.mix.flush) {
		p.flush()
	}
	return true
}

// fillGrid gives the walks something to erase, and the snapshots something to share.
func (p *planner) fillGrid() {
	for range 8 {
		// One in eight is left for an action to allocate.
		if slot, ok := p.grid.Nth(p.filled); ok && p.filled%8 != 7 {
			p.store(slot)
		}
		p.filled++
	}
}

// unshare makes the first change to what the volume shares with its snapshots, and reads both.
func (p *planner) unshare() {
	taken := p.segment.snapshots
	if !taken.any() {
		p.reread()
		return
	} else if p.newest != taken.last {
		p.newest, p.unshared = taken.last, 0
		p.unshareWide()
		return
	}
	slot, ok := p.grid.Nth(p.unshared)
	if p.unshared++; !ok {
		slot = p.layout.Used()
	}
	snapshot := pick(p.random, taken.last, taken.last, taken.first+p.random.IntN(taken.last-taken.first+1))
	if p.chance(0.25) {
		p.erase(slot)
	} else {
		for _, piece := range p.cut(p.around(p.part(slot, slot.Count), slot), p.between(2, 4)) {
			p.store(piece)
		}
	}
	if p.chance(0.4) {
		p.readSnapshot(snapshot, slot)
	}
	p.race()
	p.readSnapshot(snapshot, slot)
	p.verify(slot)
}

// unshareWide erases whole chunks of every size in each way, before any write has given the volume its own copy of them.
func (p *planner) unshareWide() {
	p.episode.solo = true
	const parts = 4
	wide := p.layout.Wide
	for i := range int64(parts) {
		part := drive.Between(wide.Block+i*wide.Count/parts, wide.Block+(i+1)*wide.Count/parts)
		switch (i + int64(p.newest)) % parts {
		case 0:
			p.add(formats.Zero, formats.NoUnmap, part)
		case 1:
			p.add(formats.Discard, 0, part)
		default:
			p.unmap(part)
		}
	}
}

func (p *planner) readSnapshot(number int, s drive.Span) {
	ops := p.since(func() { p.read(s) })
	for i := range ops {
		ops[i].Snapshot = number
	}
}
