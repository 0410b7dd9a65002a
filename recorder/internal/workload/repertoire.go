package workload

import "math/rand/v2"

const (
	// Shapes of heavyBytes or more get heavyShare of the run.
	heavyBytes = 512 << 10
	heavyShare = 0.3
)

// shape is a kind of episode at one scale.
type shape struct {
	plan func(p *planner, chunk int64)
	// chunk is the scale of a wide shape, in blocks.
	chunk int64
	share float64
	// due is the cost of its episodes so far, divided by its share.
	due    float64
	played bool
}

// repertoire chooses the shapes. Each gets a fixed share of the cost, not of
// the episodes, so that long requests never crowd out the many short ones.
//
// What a long request costs differs a thousandfold between targets. So in a
// run that ends by the clock, heavy episodes take turns and are timed.
type repertoire struct {
	light, heavy []shape
	// serial is for the times when one request is in flight.
	serial []shape
	// heavySpent is on the planner's clock.
	heavySpent float64
	// timed is the heavy episode that is playing, since the given progress.
	timed      *episode
	timedSince float64
}

func newRepertoire(shapes []shape, heavyBlocks int64, random *rand.Rand) repertoire {
	r := repertoire{serial: serialShapes()}
	for _, s := range shapes {
		if s.chunk < heavyBlocks {
			s.due = random.Float64() / s.share
			r.light = append(r.light, s)
		} else {
			r.heavy = append(r.heavy, s)
		}
	}
	return r
}

// anything plans an episode of the shape that is furthest behind its share.
func (p *planner) anything() {
	switch clock := p.clock(); {
	case p.mood.serial:
		p.planNext(p.serial)
	case len(p.heavy) == 0 || p.timed != nil || p.heavySpent >= heavyShare*clock:
		p.planNext(p.light)
	case p.segment.duration > 0:
		p.timed, p.timedSince = p.episode, clock
		p.planNext(p.heavy)
	default:
		p.heavySpent += p.planNext(p.heavy)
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
	if next.played {
		next.plan(p, p.stripe(next.chunk))
	} else {
		// On a slow target, a heavy shape that waits behind short requests may leave no time for the next.
		next.played, p.episode.solo = true, p.episode == p.timed
		next.plan(p, next.chunk)
	}
	cost = max(p.cost-before, 1)
	next.due += cost / next.share
	return cost
}

// stripe mostly returns chunk, and otherwise a shorter length that is no power
// of two, as a stripe over three, five or seven disks has.
func (p *planner) stripe(chunk int64) int64 {
	if chunk < 2*p.ground.cellBlocks || !p.chance(0.2) {
		return chunk
	}
	return chunk / 8 * pick[int64](p.random, 5, 6, 6, 7)
}

// ended is told of each episode that has finished or been given up.
func (p *planner) ended(ep *episode) {
	if ep != nil && ep == p.timed {
		p.timed = nil
		p.heavySpent += p.segment.progress() - p.timedSince
	}
}
