package disk

// Faults of snapshots. The disk itself stays correct.

import (
	"bytes"
	"sync"
	"time"
)

// snapshotLag checkpoints its map once in each window, and takes a snapshot
// from the checkpoint, without the journal of the short writes since.
func snapshotLag(in *injector, below layer) layer {
	var mu sync.Mutex
	var checkpoint *overlay
	var expires time.Time
	in.disk.volume.onSnapshot = func(_, taken *overlay) error {
		if checkpoint == nil {
			return nil
		}
		return checkpoint.copyTo(func(r request) error {
			in.fire()
			return taken.do(r)
		})
	}
	return func(r request) error {
		if r.op != opWrite || r.lengthBytes > segmentBytes || !in.due() {
			return below(r)
		}
		mu.Lock()
		if now := time.Now(); now.After(expires) {
			checkpoint, expires = newOverlay(&memory{}, below), now.Add(in.window)
		}
		err := checkpoint.preserve(r)
		mu.Unlock()
		if err != nil {
			return err
		}
		return below(r)
	}
}

// snapshotSkew stripes the disk over two shards, and freezes the second a window after the first.
func snapshotSkew(in *injector, below layer) layer {
	var mu sync.RWMutex
	var between bool
	in.disk.volume.onSnapshot = func(_, _ *overlay) error {
		between = in.due()
		return nil
	}
	in.disk.volume.afterSnapshot = func() {
		in.pause()
		mu.Lock()
		defer mu.Unlock()
		between = false
	}
	return in.byChunk(below, func(r request) error {
		mu.RLock()
		defer mu.RUnlock()
		if r.inPlace = between && r.modifies() && r.offsetBytes/in.chunkBytes%2 == 1; r.inPlace {
			in.fire()
		}
		return below(r)
	})
}

// snapshotUnmap frees a whole chunk without asking whether a snapshot shares it.
func snapshotUnmap(in *injector, below layer) layer {
	return in.byChunk(below, func(r request) error {
		newest := in.disk.volume.newest.Load()
		if newest == nil || !r.mayUnmap || r.lengthBytes != in.chunkBytes || !in.due() {
			return below(r)
		}
		r.inPlace = true
		return in.fireIfChanged(newest.do, r.offsetBytes, func() error { return below(r) })
	})
}

// snapshotCopyRace does not look again before it saves a shared chunk, so the
// second of two first writes saves it with the first one in it.
func snapshotCopyRace(in *injector, below layer) layer {
	a := newAllocation()
	in.disk.volume.onSnapshot = func(_, _ *overlay) error {
		clear(a.warm)
		return nil
	}
	return in.byChunk(below, func(r request) error {
		newest := in.disk.volume.newest.Load()
		if newest == nil || !r.modifies() {
			return below(r)
		}
		start := in.chunkStart(r)
		a.Lock()
		defer a.Unlock()
		if r.op == opWrite && a.lostRace(in, start) {
			in.fire()
			newest.release(start, in.chunkBytes)
		}
		a.warm[start] = true
		return below(r)
	})
}

// snapshotChain leaves a snapshot reading through to the disk, though changes are now saved in a newer one.
func snapshotChain(in *injector, below layer) layer {
	in.disk.volume.onSnapshot = func(older, taken *overlay) error {
		if older != nil && in.due() {
			in.fire()
			older.behind = taken.behind
		}
		return nil
	}
	return below
}

// fireIfChanged fires if change alters what l reads in the chunk at startBytes.
func (in *injector) fireIfChanged(l layer, startBytes int64, change func() error) error {
	buffer := make([]byte, 2*in.chunkBytes)
	before, after := buffer[:in.chunkBytes], buffer[in.chunkBytes:]
	if err := l(reading(before, startBytes)); err != nil {
		return err
	}
	if err := change(); err != nil {
		return err
	}
	err := l(reading(after, startBytes))
	if !bytes.Equal(before, after) {
		in.fire()
	}
	return err
}
