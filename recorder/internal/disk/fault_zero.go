package disk

// Faults in write-zeroes and discard.

import "sync"

func zeroSpill(in *injector, below layer) layer { return spill(in, below, opZero) }

func discardSpill(in *injector, below layer) layer { return spill(in, below, opDiscard) }

// spill rounds a command outwards to whole chunks, where inwards was meant.
func spill(in *injector, below layer, command op) layer {
	return func(r request) error {
		start, end := in.chunkStart(r), roundUp(r.endBytes(), in.chunkBytes)
		if r.op == command && end-start != r.lengthBytes && in.due() {
			in.fire()
			r.offsetBytes, r.lengthBytes = start, end-start
		}
		return below(r)
	}
}

// zeroShort clears the head of a range, unmaps the whole chunks that follow,
// and forgets the tail. A range without a whole chunk takes another path.
func zeroShort(in *injector, below layer) layer {
	return func(r request) error {
		tail := roundDown(r.endBytes(), in.chunkBytes)
		if r.op == opZero && r.mayUnmap && tail < r.endBytes() && tail-r.offsetBytes >= in.chunkBytes && in.due() {
			in.fire()
			r = r.slice(r.offsetBytes, tail)
		}
		return below(r)
	}
}

// thinPool maps chunks of the disk to places on the layer below.
type thinPool struct {
	in    *injector
	below layer

	mu        sync.Mutex
	places    map[int64]int64 // by the chunk's offset
	free      []int64
	nextBytes int64
}

// unmapRace is a thin pool whose writes store their chunk's mapping when they
// finish. If an unmap has freed the place meanwhile, it is now both in use and
// free. All reads are right until a later allocation takes it too.
func unmapRace(in *injector, below layer) layer {
	pool := &thinPool{in: in, below: below, places: map[int64]int64{}}
	return in.byChunk(below, pool.do)
}

func (p *thinPool) do(r request) error {
	chunk := p.in.chunkStart(r)
	p.mu.Lock()
	defer p.mu.Unlock()
	place, mapped := p.places[chunk]
	switch {
	case !mapped && r.op != opWrite:
		clear(r.data)
		return nil
	case !mapped:
		place = p.allocate()
		p.places[chunk] = place
		if err := p.below(zeroing(place, p.in.chunkBytes)); err != nil {
			return err
		}
	case r.mayUnmap && r.lengthBytes == p.in.chunkBytes:
		delete(p.places, chunk)
		p.free = append(p.free, place)
	case r.op == opWrite && p.in.due():
		p.mu.Unlock()
		p.in.pause()
		p.mu.Lock()
		if now, mapped := p.places[chunk]; !mapped || now != place {
			p.in.fire()
		}
		p.places[chunk] = place
	}
	r.offsetBytes += place - chunk
	return p.below(r)
}

func (p *thinPool) allocate() int64 {
	if last := len(p.free) - 1; last >= 0 {
		place := p.free[last]
		p.free = p.free[:last]
		return place
	}
	p.nextBytes += p.in.chunkBytes
	return p.nextBytes - p.in.chunkBytes
}
