package disk

// Faults after which reads of some sectors fail, until those are written again.

import (
	"fmt"
	"sync"
	"syscall"
)

// badSectors is the damage, by offset. Its lock also guards the state of the fault that does it.
type badSectors struct {
	sync.Mutex
	bad map[int64]bool
}

func (b *badSectors) spoil(r request) {
	for at := r.offsetBytes; at < r.endBytes(); at += minSectorBytes {
		b.bad[at] = true
	}
}

// pass fails a read of a bad sector, and lets a change repair it.
func (b *badSectors) pass(below layer, r request) error {
	for at := r.offsetBytes; at < r.endBytes() && len(b.bad) > 0; at += minSectorBytes {
		if r.modifies() {
			delete(b.bad, at)
		} else if b.bad[at] {
			return fmt.Errorf("the data at offset %d is gone: %w", at, syscall.EIO)
		}
	}
	return below(r)
}

// racedChunks returns a layer in which a write that is due holds its chunk open
// for a window, and damage gives what is lost if another write arrives meanwhile.
func (in *injector) racedChunks(below layer, damage func(second request) request) layer {
	b := &badSectors{bad: map[int64]bool{}}
	open := map[int64]bool{}
	return in.byChunk(below, func(r request) error {
		start := in.chunkStart(r)
		b.Lock()
		defer b.Unlock()
		if err := b.pass(below, r); err != nil || r.op != opWrite {
			return err
		}
		if open[start] {
			in.fire()
			b.spoil(damage(r))
		} else if r.lengthBytes < in.chunkBytes && in.due() {
			open[start] = true
			b.Unlock()
			in.pause()
			b.Lock()
			delete(open, start)
		}
		return nil
	})
}

// collectLive compacts a chunk's segment after a write. A write that is appended
// to the segment after its live data was listed is deleted with it.
func collectLive(in *injector, below layer) layer {
	return in.racedChunks(below, func(second request) request { return second })
}

// checksumRace stores a chunk's checksum some time after computing it, over that of a later write.
func checksumRace(in *injector, below layer) layer {
	return in.racedChunks(below, func(second request) request { return zeroing(in.chunkStart(second), in.chunkBytes) })
}
