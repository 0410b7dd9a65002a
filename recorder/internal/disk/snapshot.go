package disk

import "io"

// Snapshot holds the requests for a moment, flushes, and returns the disk as it
// then is. The copy can be read in whole sectors, whenever the disk is up. It
// keeps in memory what is overwritten before the next snapshot.
func (d *Disk) Snapshot() (io.ReaderAt, error) {
	d.control.Lock()
	defer d.control.Unlock()
	v := d.volume
	taken := newOverlay(&memory{}, v.below)
	err := d.drained(func() error {
		// Otherwise a crash could change the pages that the snapshot shares.
		if err := v.below(request{op: opFlush}); err != nil {
			return err
		}
		older := v.newest.Swap(taken)
		if older != nil {
			older.behind = taken.do
		}
		return v.onSnapshot(older, taken)
	})
	if err != nil {
		return nil, err
	}
	v.afterSnapshot()
	return &Snapshot{d, taken}, nil
}

// Snapshot is the disk as it once was.
type Snapshot struct {
	disk  *Disk
	pages *overlay
}

// Drop stops saving what is overwritten, if this is the newest snapshot. Neither it nor an older one may be read again.
func (s *Snapshot) Drop() { s.disk.volume.newest.CompareAndSwap(s.pages, nil) }

// ReadAt reads whole sectors.
func (s *Snapshot) ReadAt(p []byte, offsetBytes int64) (int, error) {
	if err := s.disk.send(s.pages.do, reading(p, offsetBytes)); err != nil {
		return 0, err
	}
	return len(p), nil
}
