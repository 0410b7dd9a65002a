package disk

// Faults of servers whose own unit is larger than a sector.

import (
	"bytes"
	"sync"
)

// rmwRace rewrites the whole chunk for a partial write, with no lock.
func rmwRace(in *injector, below layer) layer {
	return in.byChunk(below, func(r request) error {
		if r.op != opWrite || r.lengthBytes == in.chunkBytes || !in.due() {
			return below(r)
		}
		return in.rewriteChunk(below, r)
	})
}

// rmwBypass locks partial changes against each other, and sees no reason to
// lock a change that replaces the whole chunk.
func rmwBypass(in *injector, below layer) layer {
	var locks [stripes]sync.Mutex
	return in.byChunk(below, func(r request) error {
		if r.op == opRead || r.lengthBytes == in.chunkBytes {
			return below(r)
		}
		lock := &locks[r.offsetBytes/in.chunkBytes%stripes]
		lock.Lock()
		defer lock.Unlock()
		if r.op != opWrite || !in.due() {
			return below(r)
		}
		return in.rewriteChunk(below, r)
	})
}

// rewriteChunk reads r's chunk, waits, and writes it back with r applied.
func (in *injector) rewriteChunk(below layer, r request) error {
	start := in.chunkStart(r)
	buffer := make([]byte, 2*in.chunkBytes)
	old, current := buffer[:in.chunkBytes], buffer[in.chunkBytes:]
	if err := below(reading(old, start)); err != nil {
		return err
	}
	in.pause()
	// The second read only serves to count the firing.
	if err := below(reading(current, start)); err != nil {
		return err
	}
	r.applyTo(old, start)
	r.applyTo(current, start)
	if !bytes.Equal(old, current) {
		in.fire()
	}
	whole := writing(old, start)
	whole.fua = r.fua
	return below(whole)
}

// allocation tracks which chunks of a thin disk exist. Its lock is the one
// that a correct server would hold from looking a chunk up to using it.
type allocation struct {
	sync.Mutex
	warm map[int64]bool // by offset
}

func newAllocation() *allocation { return &allocation{warm: map[int64]bool{}} }

// lostRace drops the lock while a cold chunk is prepared, and reports whether
// another request has allocated it meanwhile.
func (a *allocation) lostRace(in *injector, startBytes int64) bool {
	if a.warm[startBytes] || !in.due() {
		return false
	}
	a.Unlock()
	in.pause()
	a.Lock()
	return a.warm[startBytes]
}

// allocRace does not look again after it has prepared a cleared chunk, and
// installs it over the one that a racing write has just filled.
func allocRace(in *injector, below layer) layer {
	a := newAllocation()
	return in.byChunk(below, func(r request) error {
		if r.op != opWrite {
			return below(r)
		}
		start := in.chunkStart(r)
		a.Lock()
		defer a.Unlock()
		if a.lostRace(in, start) {
			in.fire()
			if err := below(zeroing(start, in.chunkBytes)); err != nil {
				return err
			}
		}
		a.warm[start] = true
		return below(r)
	})
}

// copyOnRead fetches a cold chunk from the base image when it is first
// read, and stores it over whatever has been written meanwhile.
func copyOnRead(in *injector, below layer) layer {
	a := newAllocation()
	written := map[int64]bool{}
	return in.byChunk(below, func(r request) error {
		if r.data == nil {
			return below(r)
		}
		start := in.chunkStart(r)
		a.Lock()
		defer a.Unlock()
		if r.op == opWrite {
			written[start] = true
		} else if a.lostRace(in, start) && written[start] {
			in.fire()
			if err := in.storeBase(below, start, start); err != nil {
				return err
			}
		}
		a.warm[start] = true
		return below(r)
	})
}

// usedSpace stands for free space on a disk that has been in use: it holds
// the data of recent writes, wherever those were aimed.
type usedSpace struct {
	data []byte
	next int
}

func (u *usedSpace) remember(p []byte) {
	u.next = (u.next + copy(u.data[u.next:], p)) % len(u.data)
}

// dirtyAlloc clears a recycled chunk only up to the end of its first write.
func dirtyAlloc(in *injector, below layer) layer {
	a := newAllocation()
	used := usedSpace{data: make([]byte, in.chunkBytes)}
	return in.byChunk(below, func(r request) error {
		if r.op != opWrite {
			return below(r)
		}
		start := in.chunkStart(r)
		a.Lock()
		defer a.Unlock()
		if rest := used.data[r.endBytes()-start:]; !a.warm[start] && !allZero(rest) && in.due() {
			in.fire()
			if err := below(writing(rest, r.endBytes())); err != nil {
				return err
			}
		}
		a.warm[start] = true
		used.remember(r.data)
		return below(r)
	})
}
