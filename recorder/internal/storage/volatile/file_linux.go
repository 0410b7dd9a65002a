package volatile

import (
	"bytes"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"
)

const (
	pageBytes = 4096
	// chunkBytes bounds one entry of an undo log.
	chunkBytes = 256 << 10
)

var zeros [chunkBytes]byte

// File is a regular file that may be changed.
type File struct {
	folder *Folder
	inode  Inode
	fd     int
	// users is guarded by the folder's lock.
	users int
	// unsyncedBytes counts what has been written since the last sync.
	unsyncedBytes atomic.Int64

	mu  sync.Mutex
	log undoLog
	// oldest is the number of the first change in the log.
	oldest uint64
	// resized says that the size is not durable, and shrunk that a truncation is not.
	resized, shrunk bool
	// failed says that a sync covers only what is in dirty, which is kept under Options.Writeback.
	failed bool
	dirty  []span
}

func (f *File) deleted() bool {
	st, err := stat(f.fd, "")
	return err == nil && st.Nlink == 0
}

func (f *File) forget() {
	f.log.reset()
	f.resized, f.shrunk, f.failed, f.dirty = false, false, false, nil
	f.unsyncedBytes.Store(0)
}

// WriteAt is pwrite.
func (f *File) WriteAt(p []byte, offset int64) (int, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	end := offset + int64(len(p))
	f.remember(change{from: offset, to: end, writes: true, atLeast: end})
	f.unsyncedBytes.Add(int64(len(p)))
	return unix.Pwrite(f.fd, p, offset)
}

// WriteDurably is pwrite under O_DSYNC.
func (f *File) WriteDurably(p []byte, offset int64) (int, error) {
	f.folder.setSynced(f.inode, true)
	f.mu.Lock()
	defer f.mu.Unlock()
	n, err := unix.Pwrite(f.fd, p, offset)
	if err == nil {
		f.syncSize()
		f.syncRange(offset, offset+int64(n))
	}
	return n, err
}

// Truncate is ftruncate.
func (f *File) Truncate(size int64) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.remember(change{from: size, atLeast: size, truncates: true})
	return unix.Ftruncate(f.fd, size)
}

// Allocate is fallocate, for the modes that move no data.
func (f *File) Allocate(mode uint32, offset, length int64) error {
	return f.allocate(mode, offset, length, false)
}

// AllocateDurably is Allocate under O_DSYNC.
func (f *File) AllocateDurably(mode uint32, offset, length int64) error {
	f.folder.setSynced(f.inode, true)
	return f.allocate(mode, offset, length, true)
}

func (f *File) allocate(mode uint32, offset, length int64, durable bool) error {
	const zeroing = unix.FALLOC_FL_PUNCH_HOLE | unix.FALLOC_FL_ZERO_RANGE
	if mode&^(zeroing|unix.FALLOC_FL_KEEP_SIZE) != 0 {
		return unix.EOPNOTSUPP
	}
	var c change
	if mode&zeroing != 0 {
		c.from, c.to = offset, offset+length
	}
	if mode&unix.FALLOC_FL_KEEP_SIZE == 0 {
		c.atLeast = offset + length
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if !durable {
		f.remember(c)
	}
	err := unix.Fallocate(f.fd, mode, offset, length)
	if durable && err == nil {
		f.syncSize()
		f.syncRange(c.from, c.to)
	}
	return err
}

// change describes a call that is about to be made.
type change struct {
	number uint64
	// The bytes between from and to become zeros, or data if writes is set.
	from, to int64
	writes   bool
	// The file grows to atLeast, or is cut down to that if truncates is set.
	atLeast   int64
	truncates bool
}

func (c change) entry(kind entryKind, from, to, changedBytes int64) entry {
	return entry{Kind: kind, Change: c.number, Offset: from, Length: to - from, ChangedBytes: changedBytes, WholeBytes: c.to - c.from}
}

func (f *File) remember(c change) {
	if !f.folder.options.Data {
		return
	}
	if f.log.sizeBytes() > maxLogBytes {
		f.forget()
	}
	c.number = f.folder.clock.Add(1)
	if f.log.empty() {
		f.oldest = c.number
	}
	st, err := stat(f.fd, "")
	if err == nil && (c.atLeast > st.Size || c.truncates && c.atLeast < st.Size) {
		f.resized, f.shrunk = true, f.shrunk || c.atLeast < st.Size
		err = f.log.add(entry{Kind: hadSize, Change: c.number, Offset: st.Size})
	}
	if c.truncates {
		c.to = st.Size
	}
	if err == nil && c.from < c.to {
		err = f.saveContent(c, st.Size)
		if f.folder.options.Writeback {
			f.dirty = append(f.dirty, span{c.from, c.to, c.writes})
		}
	}
	f.check(err)
}

// check gives up a log that has a gap, since undoing the rest could make a state that never was.
func (f *File) check(err error) {
	if err != nil {
		f.forget()
		f.folder.Fail(fmt.Errorf("keep what an unsynced change replaced: %w", err))
	}
}

// saveContent logs what a change replaces. A hole is logged in whole pages, since only those can be made a hole again.
func (f *File) saveContent(c change, size int64) error {
	limit := (c.to + pageBytes - 1) &^ (pageBytes - 1)
	for at := c.from &^ (pageBytes - 1); at < limit; {
		data, err := unix.Seek(f.fd, at, unix.SEEK_DATA)
		if errors.Is(err, unix.ENXIO) {
			data = limit
		} else if err != nil {
			return err
		}
		data = min(data, limit)
		if changed := min(data, c.to) - max(at, c.from); c.writes && changed > 0 {
			if err := f.log.add(c.entry(wasHole, at, data, changed)); err != nil {
				return err
			}
		}
		if at = max(data, c.from); at >= c.to {
			break
		}
		if at < size {
			if at, err = f.saveData(c, at, min(c.to, size, at+chunkBytes)); err != nil || at == c.to {
				return err
			}
		}
	}
	return nil
}

// saveData logs the data at from, up to the next hole, and returns where it ended.
func (f *File) saveData(c change, from, to int64) (int64, error) {
	old := f.log.room(int(to - from))
	if n, err := unix.Pread(f.fd, old, from); err != nil {
		return 0, err
	} else if n < len(old) {
		return 0, errors.New("a file shrank behind the mount")
	}
	// SEEK_HOLE may walk the whole file, so it is asked only where a page could be one.
	for page := pageBytes - int(from%pageBytes); page < len(old); page += pageBytes {
		if part := old[page:min(page+pageBytes, len(old))]; bytes.Equal(part, zeros[:len(part)]) {
			hole, err := unix.Seek(f.fd, from+int64(page), unix.SEEK_HOLE)
			if err != nil {
				return 0, err
			}
			to = min(to, hole)
			break
		}
	}
	return to, f.log.add(c.entry(wasData, from, to, to-from))
}
