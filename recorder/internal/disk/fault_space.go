package disk

// Faults of a disk that grows, and of a thin one whose pool runs out.

import (
	"fmt"
	"sync"
	"syscall"
)

// A disk grows by growthBytes, which is no round size, up to maxGrowths times.
const (
	growthBytes = 3<<20 + 3*pageBytes
	maxGrowths  = 64
)

// growing has each migration end on a larger disk, and then calls grown with the old size.
func (in *injector) growing(grown func(oldBytes int64) error) {
	d := in.disk
	in.onMigrated = func() error {
		if d.grownBytes.Load() == maxGrowths*growthBytes {
			return nil
		}
		oldBytes := d.SizeBytes()
		d.grownBytes.Add(growthBytes)
		return grown(oldBytes)
	}
}

// growWrap has a map that was sized when the disk was opened, and indexes it modulo its length.
func growWrap(in *injector, below layer) layer {
	in.growing(func(int64) error { return nil })
	mapped := in.disk.sizeBytes
	return func(r request) error {
		if r.op == opFlush {
			return below(r)
		}
		return r.split(mapped, func(r request) error {
			if r.offsetBytes >= mapped && in.due() {
				in.fire()
				r.offsetBytes %= mapped
			}
			return below(r)
		})
	}
}

// growClear clears the new space in whole chunks, from the one that holds the old end.
func growClear(in *injector, below layer) layer {
	in.growing(func(oldBytes int64) error {
		start := roundDown(oldBytes, in.chunkBytes)
		if !in.due() {
			return nil
		}
		return in.fireIfChanged(below, start, func() error { return below(zeroing(start, oldBytes-start)) })
	})
	return below
}

var errPoolFull = fmt.Errorf("the pool is full: %w", syscall.ENOSPC)

// pool gives a chunk space at its first write, and takes it back when the whole chunk is unmapped.
type pool struct {
	in    *injector
	below layer
	// full answers a write for which there is no space.
	full func() error
	// recycles says whether a chunk gets the space last freed as it is.
	recycles func() bool

	mu        sync.Mutex
	allocated map[int64]bool
	wasFull   bool
	freed     []byte
}

func newPool(in *injector, below layer) *pool {
	return &pool{
		in: in, below: below, full: func() error { return errPoolFull }, recycles: func() bool { return false },
		allocated: map[int64]bool{}, freed: make([]byte, in.chunkBytes),
	}
}

func (p *pool) do(r request) error {
	start := p.in.chunkStart(r)
	p.mu.Lock()
	defer p.mu.Unlock()
	var err error
	switch allocated := p.allocated[start]; {
	case allocated && r.mayUnmap && r.lengthBytes == p.in.chunkBytes:
		delete(p.allocated, start)
		err = p.below(reading(p.freed, start))
	case allocated || r.op != opWrite:
	case int64(len(p.allocated)+1)*p.in.chunkBytes > p.in.poolBytes:
		p.wasFull = true
		return p.full()
	default:
		if p.allocated[start] = true; p.wasFull && !allZero(p.freed) && p.recycles() {
			err = p.below(writing(p.freed, start))
			clear(p.freed)
		}
		p.wasFull = p.wasFull && int64(len(p.allocated))*p.in.chunkBytes > p.in.poolBytes/2
	}
	if err != nil {
		return err
	}
	return p.below(r)
}

// fullIgnored loses the error of an allocation on its way back to the client.
func fullIgnored(in *injector, below layer) layer {
	p := newPool(in, below)
	p.full = func() error {
		if in.strikes() {
			return nil
		}
		return errPoolFull
	}
	return in.byChunk(below, p.do)
}

// fullReuse clears freed chunks in the background, and when it is short of space does not wait for that.
func fullReuse(in *injector, below layer) layer {
	p := newPool(in, below)
	p.recycles = in.strikes
	return in.byChunk(below, p.do)
}
