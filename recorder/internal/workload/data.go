package workload

// Which data a write carries.

import (
	"slices"

	"github.com/stampede/stampede/formats"
	"github.com/stampede/stampede/recorder/internal/drive"
)

// anyData is unique, and at times compressible. Either names its write, so no shape sees less for it.
func (p *planner) anyData() formats.Stamp {
	if p.chance(p.mix.compressible) {
		return p.compressible()
	}
	return 0
}

// repeats draws how well data compresses. A store decides at both ends of the scale, so those are likelier.
func (p *planner) repeats() uint8 {
	if !p.engine.Info().Compressible {
		return 0
	}
	few := p.logUniform(formats.MaxRepeats)
	return uint8(pick(p.random, few, formats.MaxRepeats+1-few, p.between(1, formats.MaxRepeats)))
}

func (p *planner) compressible() formats.Stamp {
	if repeats := p.repeats(); repeats > 0 {
		return formats.Compressible.Stamp(repeats, 0)
	}
	return 0
}

// newCopy returns data that the volume is unlikely to have held. A chunk at any multiple of its length gets the same bytes.
func (p *planner) newCopy(chunk int64) formats.Stamp {
	pattern, repeats := formats.ShortCopy, uint8(0)
	if uint64(chunk*p.engine.BlockBytes())%formats.LongCopy.Stamp(0, 0).PeriodBytes() == 0 && p.chance(0.7) {
		pattern = formats.LongCopy
	}
	if p.chance(0.5) {
		repeats = p.repeats()
	}
	const remembered = 1024
	if p.copiesMade++; len(p.copies) == 2*remembered {
		p.copies = slices.Delete(p.copies, 0, remembered)
	}
	data := pattern.Stamp(repeats, p.copiesMade%formats.Copies)
	p.copies = append(p.copies, data)
	return data
}

// oldCopy returns data that was written some time ago, and may since have lost its last place. It is
// none of the latest, since the order of two writes of one value that race would take the checker a search.
func (p *planner) oldCopy() formats.Stamp {
	const latest = 64
	older := int64(len(p.copies)) - latest
	if older < 1 {
		return p.newCopy(1)
	}
	i := int(older - p.logUniform(older))
	data := p.copies[i]
	p.copies = append(slices.Delete(p.copies, i, i+1), data)
	return data
}

// fill returns one byte, or one word of 2, 4 or 8 bytes, repeated.
func (p *planner) fill() formats.Stamp {
	const everyByte, everyPair = 0x01010101, 0x00010001
	word := p.between(1, 1<<32-1)
	if p.chance(0.25) {
		return formats.Fill.Stamp(1, uint64(pick(p.random, word, word, 0, 1<<32-1)))
	}
	return formats.Fill.Stamp(0, uint64(pick(p.random, 0xff*everyByte, p.between(1, 0xff)*everyByte, p.between(1, 0xffff)*everyPair, word, 1)))
}

// sparse returns zeros with one byte in each chunk: at an end, near one, or anywhere.
func (p *planner) sparse(chunk int64) formats.Stamp {
	data := formats.Sparse.Stamp(uint8(p.between(1, 0xff)), 0)
	for data.PeriodBytes() != uint64(min(chunk*p.engine.BlockBytes(), maxSparseBytes)) {
		data = formats.Sparse.Stamp(data.Parameter()%0xff+1, 0)
	}
	last := int64(data.PeriodBytes()) - 1
	near := p.logUniform(last)
	return formats.Sparse.Stamp(data.Parameter(), uint64(pick(p.random, 0, last, last, near, last-near, p.between(0, last))))
}

// maxSparseBytes is the longest period of sparse data.
const maxSparseBytes = 512 << (formats.SparsePeriods - 1)

// repeatedData is for the races of the other shapes, and so is seldom the same twice running.
func (p *planner) repeatedData() formats.Stamp {
	if p.engine.Info().Compressible && p.chance(0.3) {
		mark := formats.Sparse.Stamp(uint8(p.between(1, 0xff)), 0)
		return pick(p.random, formats.Fill.Stamp(0, uint64(p.between(1, 1<<32-1))), mark+formats.Stamp(p.random.Uint64N(mark.PeriodBytes())))
	}
	return p.oldCopy()
}

// storeData adds a write of some data.
func (p *planner) storeData(data formats.Stamp, s drive.Span) {
	ops := p.since(func() { p.store(s) })
	for i := range ops {
		ops[i].Data = data
	}
}
