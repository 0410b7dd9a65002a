package disk

import (
	"bytes"
	"cmp"
	"errors"
	"math"
	"sync"
	"time"
)

// A migration makes livePasses passes under load, each of which waits for the
// network and then copies up to passChunks dirty chunks.
const (
	livePasses = 6
	passChunks = 32
	passWait   = 500 * time.Microsecond
)

// mirror is a migration under way. Its destination starts as a clone of the
// source, and is stored as the pages in which it has since fallen behind. So
// copying a chunk is releasing it, and the cost does not grow with the disk.
type mirror struct {
	destination *overlay
	chunkBytes  int64

	mu    sync.Mutex
	dirty map[int64]bool // by offset
}

// Migrate moves the disk under load: it tracks changes in a dirty bitmap, copies
// them in passes, and holds the requests for the last pass and the switch.
func (d *Disk) Migrate() error {
	d.control.Lock()
	defer d.control.Unlock()
	v := d.volume
	m := &mirror{
		destination: newOverlay(&memory{}, v.below), dirty: map[int64]bool{},
		chunkBytes: roundUp(cmp.Or(d.injector.chunkBytes, segmentBytes), pageBytes),
	}
	v.mirror.Store(m)
	defer v.mirror.Store(nil)
	for range livePasses {
		time.Sleep(passWait)
		for _, chunk := range m.dirtyChunks(passChunks) {
			if v.clearsMarkLate() {
				m.destination.release(chunk, m.chunkBytes)
				d.injector.pause()
				m.clearMark(chunk)
			} else {
				m.copyChunk(chunk)
			}
		}
	}
	late := v.switchesLate()
	if late {
		m.lastPass()
		d.injector.pause()
	}
	return d.drained(func() error {
		if !late {
			m.lastPass()
		}
		v.mirror.Store(nil)
		return errors.Join(m.destination.copyTo(d.revert), d.injector.onMigrated())
	})
}

// revert gives the disk a piece of the destination that was never brought up to date.
func (d *Disk) revert(r request) error {
	current := make([]byte, r.lengthBytes)
	if err := d.volume.do(reading(current, r.offsetBytes)); err != nil || bytes.Equal(current, r.data) {
		return err
	}
	d.injector.fire()
	return d.volume.do(r)
}

func (m *mirror) mark(r request) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for at := roundDown(r.offsetBytes, m.chunkBytes); at < r.endBytes(); at += m.chunkBytes {
		m.dirty[at] = true
	}
}

func (m *mirror) clearMark(chunk int64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	delete(m.dirty, chunk)
}

func (m *mirror) dirtyChunks(limit int) (chunks []int64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for chunk := range m.dirty {
		if chunks = append(chunks, chunk); len(chunks) == limit {
			break
		}
	}
	return chunks
}

// copyChunk clears the mark first, so that a change which the copy misses sets it again.
func (m *mirror) copyChunk(chunk int64) {
	m.clearMark(chunk)
	m.destination.release(chunk, m.chunkBytes)
}

func (m *mirror) lastPass() {
	for _, chunk := range m.dirtyChunks(math.MaxInt) {
		m.copyChunk(chunk)
	}
}
