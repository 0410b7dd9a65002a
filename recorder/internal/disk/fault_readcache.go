package disk

// Faults of a read cache.

import (
	"bytes"
	"sync"
)

const readCacheBytes = 4 << 20

// readCache is a direct-mapped cache of chunks. It is correct but for its two hooks.
type readCache struct {
	in    *injector
	below layer
	// keeps says that a change leaves its chunk in the cache.
	keeps func(request) bool
	// unlocks says that a miss is fetched without holding the line.
	unlocks func() bool
	lines   []cacheLine
}

type cacheLine struct {
	sync.Mutex
	valid      bool
	startBytes int64
	data       []byte
}

func newReadCache(in *injector, below layer) *readCache {
	return &readCache{
		in:      in,
		below:   below,
		keeps:   func(request) bool { return false },
		unlocks: func() bool { return false },
		lines:   make([]cacheLine, max(readCacheBytes/in.chunkBytes, 4)),
	}
}

// staleRead now and then misses an invalidation.
func staleRead(in *injector, below layer) layer {
	c := newReadCache(in, below)
	c.keeps = func(r request) bool { return r.op == opWrite && in.due() }
	return in.byChunk(below, c.do)
}

// zeroStale passes write-zeroes down without telling the cache.
func zeroStale(in *injector, below layer) layer {
	c := newReadCache(in, below)
	c.keeps = func(r request) bool { return r.op == opZero && in.due() }
	return in.byChunk(below, c.do)
}

// fillRace installs a fetched chunk although a write has come and gone.
func fillRace(in *injector, below layer) layer {
	c := newReadCache(in, below)
	c.unlocks = in.due
	return in.byChunk(below, c.do)
}

func (c *readCache) do(r request) error {
	start := c.in.chunkStart(r)
	line := &c.lines[start/c.in.chunkBytes%int64(len(c.lines))]
	line.Lock()
	defer line.Unlock()
	hit := line.valid && line.startBytes == start
	if r.modifies() {
		if hit && c.keeps(r) {
			c.in.fire()
		} else if hit {
			line.valid = false
		}
		return c.below(r)
	}
	if !hit {
		if err := c.fill(line, start); err != nil {
			return err
		}
	}
	r.applyTo(line.data, start)
	return nil
}

func (c *readCache) fill(line *cacheLine, startBytes int64) error {
	if line.data == nil {
		line.data = make([]byte, c.in.chunkBytes)
	}
	line.valid = false
	if err := c.below(reading(line.data, startBytes)); err != nil {
		return err
	}
	if c.unlocks() {
		fetched := bytes.Clone(line.data)
		line.Unlock()
		c.in.pause()
		line.Lock()
		// The second read only serves to count the firing.
		line.valid = false
		if err := c.below(reading(line.data, startBytes)); err != nil {
			return err
		}
		if !bytes.Equal(line.data, fetched) {
			c.in.fire()
		}
		line.data = fetched
	}
	line.valid, line.startBytes = true, startBytes
	return nil
}
