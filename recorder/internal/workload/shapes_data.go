package workload

// Episodes for stores that look at the data: to share it, compress it, or keep only a note of it.

import (
	"slices"

	"github.com/stampede/stampede/formats"
	"github.com/stampede/stampede/recorder/internal/drive"
)

// dataShapes are played at the sizes in which stores take data apart: most often a page, and up to a large record.
func (p *planner) dataShapes() (shapes []shape) {
	info := p.engine.Info()
	for _, scale := range []struct {
		bytes  int64
		weight float64
	}{{4 << 10, 1}, {16 << 10, 0.2}, {64 << 10, 0.3}, {128 << 10, 0.2}, {maxSparseBytes, 0.1}} {
		chunk := p.layout.Blocks(scale.bytes)
		add := func(wanted bool, plan func(*planner, int64), share float64) {
			if wanted && chunk <= p.layout.Wide.Count/4 {
				shapes = append(shapes, shape{plan: plan, chunk: chunk, share: share * scale.weight, exact: true})
			}
		}
		add(info.Duplicates, (*planner).shareAndPart, 0.04)
		add(info.Duplicates && scale.bytes == 4<<10, (*planner).manyCopies, 0.02)
		add(info.Compressible, (*planner).changeRatio, 0.01)
		add(info.Duplicates && info.Compressible, (*planner).nearlyUniform, 0.025)
	}
	return shapes
}

// placesFor returns some chunks that do not overlap: side by side, or if they are small, all over the range.
func (p *planner) placesFor(n, chunk int64) (places []drive.Span) {
	near := p.chunks(n, chunk)
	for i := range near.Count / chunk {
		place := drive.Span{Block: near.Block + i*chunk, Count: chunk}
		if chunk <= p.layout.SlotBlocks && p.chance(0.5) {
			far := p.layout.Used()
			far = drive.Span{Block: far.Block + far.Count/2 - (far.Block+far.Count/2)%chunk, Count: chunk}
			if p.layout.All.Holds(far) && !far.Overlaps(near) && !slices.Contains(places, far) {
				place = far
			}
		}
		places = append(places, place)
	}
	return places
}

// shareAndPart gives several chunks the same data, and takes it from one after another. The rest must keep it.
func (p *planner) shareAndPart(chunk int64) {
	places, data := p.placesFor(min(p.between(3, 6), p.layout.Wide.Count/chunk), chunk), p.newCopy(chunk)
	if p.chance(0.2) {
		data = p.oldCopy()
	}
	readAll := func() {
		for _, s := range places {
			p.read(s)
		}
		p.then()
	}
	// The last place waits for the first change, so that it meets an index that is out of date, or takes up freed space.
	late, together := places[len(places)-1], p.chance(0.4)
	sharers := places[:p.between(1, int64(len(places))-1)]
	for _, s := range sharers {
		if p.storeData(data, s); !together {
			p.race()
		}
	}
	p.race()
	for _, i := range p.random.Perm(len(sharers)) {
		if p.partWith(data, sharers[i]); p.chance(0.7) {
			p.race()
		}
		if p.chance(0.6) {
			p.storeData(pick(p.random, data, data, p.anyData()), late)
		}
		p.race()
		readAll()
		if p.chance(0.2) {
			// What stays shared is for other episodes to meet.
			return
		}
	}
}

// partWith changes a chunk that holds some data, in one of the ways that make a store drop its reference.
func (p *planner) partWith(data formats.Stamp, s drive.Span) {
	switch p.random.IntN(7) {
	case 0, 1:
		p.erase(s)
	case 2:
		p.change(p.part(s, s.Count))
	case 3:
		p.storeData(data, s)
	case 4:
		p.storeData(p.oldCopy(), s)
	default:
		p.store(s)
	}
}

// manyCopies gives a chunk more references than a byte can count, and drops most.
func (p *planner) manyCopies(chunk int64) {
	s, data := p.chunks(min(p.between(260, 600), p.layout.Wide.Count/chunk), chunk), p.newCopy(1)
	p.storeData(data, s)
	p.then()
	p.partWith(data, drive.Span{Block: s.Block, Count: chunk * (s.Count/chunk - p.logUniform(s.Count/chunk-1))})
	p.race()
	p.verify(s)
}

// changeRatio packs neighbours, and rewrites them so that they need more room or less.
func (p *planner) changeRatio(chunk int64) {
	s := p.chunks(min(p.between(2, 6), p.layout.Wide.Count/chunk), chunk)
	p.storeData(p.compressible(), s)
	for range p.between(1, 3) {
		p.race()
		for at := s.Block; at < s.End(); at += chunk {
			switch one := (drive.Span{Block: at, Count: chunk}); {
			case p.chance(0.4):
				p.storeData(p.compressible(), one)
			case p.chance(0.3):
				p.change(p.part(one, one.Count))
			}
		}
	}
	p.race()
	p.verify(s)
}

// nearlyUniform writes what a store may take for a fill or for zeros, and then changes a part of it.
func (p *planner) nearlyUniform(chunk int64) {
	s := p.chunks(p.between(1, 2), chunk)
	for range p.between(1, 3) {
		p.storeData(pick(p.random, p.fill(), p.sparse(chunk), p.sparse(max(chunk>>p.random.IntN(4), 1))), s)
		p.race()
		if p.chance(0.3) {
			p.change(p.spot(s))
			p.race()
		}
		p.verify(s)
	}
}
