package disk

import (
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
)

const (
	// cachePages dirty pages, 16 MiB, make a writer clean the older half.
	cachePages = 4096
	// Zeroes longer than cachedZeroBytes go straight to the medium.
	cachedZeroBytes = 1 << 20
)

// cache is a volatile write-back cache.
type cache struct {
	below layer

	// writeback is held while anything moves to the medium, so that an older
	// copy of a page never lands on a newer one. It is taken before mu.
	writeback sync.Mutex

	mu    sync.RWMutex
	pages map[int64]*cachedPage // by offset
	dirty map[int64]uint64      // the clock at each dirty page's last change
	clock uint64

	// Two places where a fault can enter: while a writeback is under way, and
	// when it finds that a page has changed since it took its copy.
	duringWriteback func()
	dropsDirtyMark  func() bool
}

type cachedPage struct {
	data [pageBytes]byte
	// held has a bit for each 512 bytes of data that supersede the medium.
	held uint8
}

func newCache(below layer) *cache {
	return &cache{
		below:           below,
		pages:           map[int64]*cachedPage{},
		dirty:           map[int64]uint64{},
		duringWriteback: func() {},
		dropsDirtyMark:  func() bool { return false },
	}
}

func (c *cache) do(r request) error {
	switch {
	case r.op == opRead:
		return r.split(segmentBytes, c.read)
	case r.op == opFlush:
		return c.clean(func(int64, uint64) bool { return true })
	case r.data == nil && r.lengthBytes > cachedZeroBytes:
		return r.split(segmentBytes, c.zeroThrough)
	}
	if err := r.split(segmentBytes, c.store); err != nil {
		return err
	}
	if r.fua {
		return c.clean(func(offsetBytes int64, _ uint64) bool {
			return offsetBytes < r.endBytes() && offsetBytes+pageBytes > r.offsetBytes
		})
	}
	c.mu.RLock()
	full, now := len(c.dirty) > cachePages, c.clock
	c.mu.RUnlock()
	if full {
		return c.clean(func(_ int64, changed uint64) bool { return changed <= now-cachePages/2 })
	}
	return nil
}

func (c *cache) read(r request) error {
	c.mu.RLock()
	defer c.mu.RUnlock()
	if err := c.below(r); err != nil {
		return err
	}
	return r.split(pageBytes, func(r request) error {
		start := roundDown(r.offsetBytes, pageBytes)
		page := c.pages[start]
		if page == nil {
			return nil
		}
		return r.split(minSectorBytes, func(r request) error {
			if page.held&sectorMask(r) != 0 {
				r.applyTo(page.data[:], start)
			}
			return nil
		})
	})
}

func (c *cache) store(r request) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	return r.split(pageBytes, func(r request) error {
		start := roundDown(r.offsetBytes, pageBytes)
		page := c.pages[start]
		if page == nil {
			page = new(cachedPage)
			c.pages[start] = page
		}
		r.applyTo(page.data[:], start)
		page.held |= sectorMask(r)
		c.clock++
		c.dirty[start] = c.clock
		return nil
	})
}

func (c *cache) zeroThrough(r request) error {
	c.writeback.Lock()
	defer c.writeback.Unlock()
	c.mu.Lock()
	defer c.mu.Unlock()
	if err := c.below(r); err != nil {
		return err
	}
	return r.split(pageBytes, func(r request) error {
		if page := c.pages[roundDown(r.offsetBytes, pageBytes)]; page != nil {
			page.held &^= sectorMask(r)
		}
		return nil
	})
}

// clean makes the chosen dirty pages durable. Reads and writes go on meanwhile.
func (c *cache) clean(chosen func(offsetBytes int64, changed uint64) bool) error {
	c.writeback.Lock()
	defer c.writeback.Unlock()

	var offsets []int64
	c.mu.RLock()
	for offset, changed := range c.dirty {
		if chosen(offset, changed) {
			offsets = append(offsets, offset)
		}
	}
	c.mu.RUnlock()
	if len(offsets) == 0 {
		return nil
	}

	copiedAt := make([]uint64, len(offsets))
	page := new(cachedPage)
	for i, offset := range offsets {
		c.mu.RLock()
		*page, copiedAt[i] = *c.pages[offset], c.dirty[offset]
		c.mu.RUnlock()
		if err := page.writeTo(c.below, offset); err != nil {
			return err
		}
	}
	if err := c.below(request{op: opFlush}); err != nil {
		return err
	}
	c.duringWriteback()

	c.mu.Lock()
	defer c.mu.Unlock()
	for i, offset := range offsets {
		if c.dirty[offset] == copiedAt[i] {
			delete(c.dirty, offset)
			delete(c.pages, offset)
		} else if c.dropsDirtyMark() {
			delete(c.dirty, offset)
		}
	}
	return nil
}

// crash lets a random part of the dirty sectors reach the medium and forgets
// the rest. Nothing may be in flight.
func (c *cache) crash(medium layer, sectorBytes int64, random *rand.Rand) error {
	// The share varies, so that some crashes keep nearly all and some nearly nothing.
	share := random.Float64()
	for _, offset := range slices.Sorted(maps.Keys(c.dirty)) {
		for at := int64(0); at < pageBytes; at += sectorBytes {
			if random.Float64() >= share {
				c.pages[offset].held &^= sectorMask(zeroing(at, sectorBytes))
			}
		}
	}
	return c.drain(medium)
}

// drain empties the cache onto the medium. Nothing may be in flight.
func (c *cache) drain(medium layer) error {
	defer clear(c.pages)
	defer clear(c.dirty)
	for offset := range c.dirty {
		if err := c.pages[offset].writeTo(medium, offset); err != nil {
			return err
		}
	}
	return nil
}

// writeTo writes each run of held sectors with one request.
func (p *cachedPage) writeTo(medium layer, offsetBytes int64) error {
	const sectors = pageBytes / minSectorBytes
	for first := 0; first < sectors; first++ {
		end := first
		for end < sectors && p.held>>end&1 != 0 {
			end++
		}
		if end == first {
			continue
		}
		r := writing(p.data[first*minSectorBytes:end*minSectorBytes], offsetBytes+int64(first)*minSectorBytes)
		if allZero(r.data) {
			r = zeroing(r.offsetBytes, r.lengthBytes)
		}
		r.unsynced = true
		if err := medium(r); err != nil {
			return err
		}
		first = end
	}
	return nil
}

// sectorMask gives the bits of cachedPage.held for a request within one page.
func sectorMask(r request) uint8 {
	return uint8((1<<(r.lengthBytes/minSectorBytes) - 1) << (r.offsetBytes % pageBytes / minSectorBytes))
}
