package disk

// Faults of a store that keeps one copy of equal chunks.

import (
	"hash/maphash"
	"slices"
	"sync"
)

// maxIndexed bounds the contents that an index remembers after their last reference has gone.
const maxIndexed = 1 << 16

// dedup counts the references to each content. The data stays at its own
// addresses below, so what a defect does to a shared chunk, it does to each of them.
type dedup struct {
	in    *injector
	below layer
	// unshares is called as a change drops a reference that others still hold, with the chunk's new content.
	unshares func(r request, now []byte, others []int64) error
	// trustsIndex says that a match in the index is taken without a look at the data.
	trustsIndex bool

	mu       sync.Mutex
	seed     maphash.Seed
	contents map[int64]uint64   // by the chunk's offset
	sharers  map[uint64][]int64 // by content
	// former has the last place of content that has since been overwritten.
	former map[uint64]int64
	chunk  []byte
}

func newDedup(in *injector, below layer) *dedup {
	return &dedup{
		in: in, below: below, unshares: func(request, []byte, []int64) error { return nil }, chunk: make([]byte, in.chunkBytes),
		seed: maphash.MakeSeed(), contents: map[int64]uint64{}, sharers: map[uint64][]int64{}, former: map[uint64]int64{},
	}
}

func (d *dedup) do(r request) error {
	if r.op == opRead {
		return d.below(r)
	}
	start := d.in.chunkStart(r)
	d.mu.Lock()
	defer d.mu.Unlock()
	old, mapped := d.contents[start]
	if err := d.below(r); err != nil || !mapped && r.op != opWrite {
		return err
	}
	if err := d.below(reading(d.chunk, start)); err != nil {
		return err
	}
	content := maphash.Bytes(d.seed, d.chunk)
	if mapped && content == old {
		return nil
	} else if mapped {
		if err := d.release(r, start, old); err != nil {
			return err
		}
	}
	if allZero(d.chunk) {
		return nil
	}
	return d.refer(start, content)
}

func (d *dedup) release(r request, startBytes int64, content uint64) error {
	delete(d.contents, startBytes)
	others := slices.DeleteFunc(d.sharers[content], func(at int64) bool { return at == startBytes })
	if len(others) > 0 {
		d.sharers[content] = others
		return d.unshares(r, d.chunk, others)
	}
	if delete(d.sharers, content); len(d.former) == maxIndexed {
		clear(d.former)
	}
	d.former[content] = startBytes
	return nil
}

func (d *dedup) refer(startBytes int64, content uint64) error {
	place, indexed := d.former[content]
	delete(d.former, content)
	d.contents[startBytes], d.sharers[content] = content, append(d.sharers[content], startBytes)
	if !indexed || place == startBytes || !d.trustsIndex || !d.in.due() {
		return nil
	}
	d.in.fire()
	if err := d.below(reading(d.chunk, place)); err != nil {
		return err
	}
	return d.below(writing(d.chunk, startBytes))
}

// spoil gives some chunks the same wrong content.
func (d *dedup) spoil(data []byte, chunks []int64) error {
	d.in.fire()
	for _, at := range chunks {
		if err := d.below(writing(data, at)); err != nil {
			return err
		}
	}
	return nil
}

// dedupOverwrite changes a chunk where it lies, without asking who else refers to it.
func dedupOverwrite(in *injector, below layer) layer {
	d := newDedup(in, below)
	d.unshares = func(r request, now []byte, others []int64) error {
		if r.op != opWrite || !in.due() {
			return nil
		}
		return d.spoil(now, others)
	}
	return in.byChunk(below, d.do)
}

// dedupFree has a path for unmapping that knows nothing of reference counts.
func dedupFree(in *injector, below layer) layer {
	d := newDedup(in, below)
	d.unshares = func(r request, now []byte, others []int64) error {
		if !r.mayUnmap || r.lengthBytes != in.chunkBytes || !in.due() {
			return nil
		}
		return d.spoil(now, others)
	}
	return in.byChunk(below, d.do)
}

// dedupCount keeps a reference count in one byte, and frees the chunk when that comes to 0.
func dedupCount(in *injector, below layer) layer {
	d := newDedup(in, below)
	d.unshares = func(_ request, _ []byte, others []int64) error {
		if uint8(len(others)) != 0 || !in.due() {
			return nil
		}
		return d.spoil(make([]byte, in.chunkBytes), others)
	}
	return in.byChunk(below, d.do)
}

// dedupIndex shares the place that its index gives, though other data has moved in.
func dedupIndex(in *injector, below layer) layer {
	d := newDedup(in, below)
	d.trustsIndex = true
	return in.byChunk(below, d.do)
}
