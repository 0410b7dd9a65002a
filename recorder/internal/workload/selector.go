package workload

import (
	"slices"

	"github.com/stampede/stampede/formats"
)

const (
	// Shapes of heavyBytes or more get heavyShare of the run.
	heavyBytes = 512 << 10
	heavyShare = 0.3
	// A server with large chunks is slow on short writes, and may never get to the
	// shapes of their scale. So early in a timed run, one chunk of earlyBytes, which
	// holds most sizes at once, is raced earlyTurns times, earlyGap of the run apart.
	earlyBytes = 8 << 20
	earlyTurns = 5
	earlyGap   = 0.05
)

// shape is a kind of episode at one scale.
type shape struct {
	plan func(p *planner, chunk int64)
	// chunk is the scale of a wide shape, in blocks.
	chunk int64
	// exact says that the scale is never varied.
	exact bool
	share float64
	// due is the cost of its episodes so far, divided by its share.
	due    float64
	played bool
}

// selector chooses the shapes. Each gets a fixed share of the cost, not of
// the episodes, so that long requests never displace the many short ones.
//
// What a long request costs differs a thousandfold between targets. So in a
// run that ends by the clock, heavy episodes take turns and are timed.
type selector struct {
	light, heavy []shape
	// serial is for the times when one request is in flight.
	serial []shape
	// These fill the queue during actions. They keep to the hot and the wide region, and during a snapshot to the hot one.
	duringCommand, duringSnapshot []shape
	// heavySpent is on the planner's clock.
	heavySpent  float64
	earlyPlayed int
	// heavyEpisode is the one that is being timed, since the given clock.
	heavyEpisode *episode
	heavySince   float64
}

func (p *planner) newSelector(s Schedule) selector {
	r := selector{serial: serialShapes(), duringSnapshot: hotShapes()}
	all, wide := smallShapes(), p.wideShapes()
	for _, optional := range []struct {
		wanted bool
		shape  shape
	}{
		{p.engine.Paths() > 1, small((*planner).acrossPaths, 0.15)},
		{p.engine.Base().Count > 0, small((*planner).firstReads, 0.15)},
		{p.engine.Base().Count > 0, small((*planner).readUntouched, 0.04)},
		{s.actsUnderLoad(), small((*planner).fillGrid, 0.1)},
		{s.snapshots() > 0, small((*planner).unshare, 0.1)},
	} {
		if optional.wanted {
			all = append(all, optional.shape)
		}
	}
	heavy := func(s shape) bool { return s.chunk >= p.layout.Blocks(heavyBytes) }
	for _, s := range slices.Concat(all, wide, p.dataShapes()) {
		if heavy(s) {
			if s.exact {
				// These come after the first turns of the others.
				s.due = 1
			}
			r.heavy = append(r.heavy, s)
		} else {
			s.due = p.random.Float64() / s.share
			r.light = append(r.light, s)
		}
	}
	r.duringCommand = slices.Concat(hotShapes(), streamShapes(0.02), slices.DeleteFunc(wide, heavy))
	return r
}

// anything plans the next episode: as a rule, of the shape that is furthest behind its share.
func (p *planner) anything() {
	switch clock := p.clock(); {
	case p.segment.underLoad():
		p.duringAction()
	case p.urgent(), p.spaceIsDue():
	case p.mix.serial && p.mix.episodes > 1:
		p.quickReads()
	case p.mix.serial:
		p.planNext(p.serial)
	case p.timed && p.earlyPlayed < earlyTurns && clock > earlyGap*float64(p.earlyPlayed+1) && clock < 2*earlyTurns*earlyGap:
		p.earlyPlayed++
		p.episode.solo = true
		p.wholeAndParts(min(p.layout.Blocks(earlyBytes), max(p.layout.Wide.Count/2, 1)))
	case len(p.heavy) == 0 || p.heavyEpisode != nil || p.heavySpent >= heavyShare*clock:
		p.planNext(p.light)
	case p.timed:
		p.heavyEpisode, p.heavySince = p.episode, clock
		p.planNext(p.heavy)
	default:
		p.heavySpent += p.planNext(p.heavy)
	}
}

func (p *planner) duringAction() {
	switch {
	case p.changeOnce():
	case p.segment.action.Kind == formats.ActionSnapshot:
		p.planNext(p.duringSnapshot)
	default:
		p.planNext(p.duringCommand)
	}
}

func (p *planner) planNext(shapes []shape) (cost float64) {
	next := &shapes[0]
	for i := range shapes {
		if shapes[i].due < next.due {
			next = &shapes[i]
		}
	}
	before := p.cost
	switch {
	case next.exact:
		next.plan(p, next.chunk)
	case next.played:
		next.plan(p, p.stripe(next.chunk))
	default:
		// On a slow target, a heavy shape that waits behind short requests may leave no time for the next.
		next.played, p.episode.solo = true, p.episode == p.heavyEpisode
		next.plan(p, next.chunk)
	}
	cost = max(p.cost-before, 1)
	next.due += cost / next.share
	return cost
}

// stripe mostly returns chunk, and otherwise a shorter length that is no power
// of two, as a stripe over three, five or seven disks has.
func (p *planner) stripe(chunk int64) int64 {
	if chunk < 2*p.layout.SlotBlocks || !p.chance(0.2) {
		return chunk
	}
	return chunk / 8 * pick[int64](p.random, 5, 6, 6, 7)
}

// ended is told of each episode that has finished or been given up.
func (p *planner) ended(ep *episode) {
	if ep != nil && ep == p.heavyEpisode {
		p.heavyEpisode = nil
		p.heavySpent += p.clock() - p.heavySince
	}
}
