package workload

// Episodes in which each request starts where the last one ended. Servers
// watch for that, to gather writes and to read ahead.

import (
	"github.com/stampede/stampede/recorder/internal/drive"
	"github.com/stampede/stampede/recorder/internal/workload/layout"
)

// maxStepBytes bounds one request of a stream.
const maxStepBytes = 128 << 10

func streamShapes(share float64) []shape {
	return []shape{small((*planner).writeStream, share), small((*planner).readStream, share)}
}

// stream returns room for some requests of one length, which mostly come from one client.
func (p *planner) stream(steps int64) (s drive.Span, step int64) {
	step = p.logUniform(p.layout.Blocks(maxStepBytes))
	if p.chance(0.6) {
		step = layout.FloorPower(step)
	}
	p.episode.steady = p.chance(0.8)
	return p.layout.NextWide(steps*step, layout.FloorPower(step)), step
}

// writeStream writes in order. At times it turns back to read or change what a server may still be gathering.
func (p *planner) writeStream() {
	s, step := p.stream(3 + p.logUniform(48))
	depth, turnBack := pick[int](p.random, 1, 1, 1, 4), pick(p.random, 0, 0, 0.15)
	for at := s.Block; at < s.End(); at += step {
		if p.store(drive.Span{Block: at, Count: step}.Within(s)); len(p.stage()) < depth {
			continue
		}
		if p.then(); !p.chance(turnBack) {
			continue
		}
		behind := p.part(drive.Between(at-2*step, at+step).Within(s), step)
		if p.chance(0.5) {
			p.change(behind)
			p.then()
		}
		p.verify(behind)
	}
	p.then()
	p.verify(s.Widened(1))
}

// readStream reads in order, and once under way changes what a server may have fetched in advance.
func (p *planner) readStream() {
	const lookAhead = 4
	lead := 1 + p.logUniform(16)
	s, step := p.stream(lead + 2*lookAhead)
	p.store(s)
	p.then()
	for n, at := int64(1), s.Block; at < s.End(); n, at = n+1, at+step {
		p.read(drive.Span{Block: at, Count: step}.Within(s))
		ahead := drive.Span{Block: at + step, Count: lookAhead * step}.Within(s)
		if ahead.Count > 0 && (n == lead || n > lead && p.chance(0.2)) {
			// The change follows the read, or races the fetch that it sets off.
			if p.chance(0.7) {
				p.then()
			}
			p.change(p.part(ahead, step))
		}
		p.then()
	}
}
