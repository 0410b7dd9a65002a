package file

import (
	"errors"
	"fmt"
	"os"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/stampede/stampede/formats"
	"github.com/stampede/stampede/recorder/internal/device"
)

// buffered writes through the page cache. So that reads test the target and not the
// cache, each has its range written back, and then drops it or goes around it.
type buffered struct {
	*direct
	cached *os.File
	// dirtying is held for reading by each write, and alone by erase.
	dirtying sync.RWMutex

	// Linux reports a failed writeback once to each descriptor, and nothing else asks this one.
	mu      sync.Mutex
	watched *os.File
	lost    error
}

// throughCache opens d's file again without O_DIRECT. It closes d if it cannot.
func throughCache(d *direct, path string) (_ device.Device, err error) {
	b, same := &buffered{direct: d}, fmt.Sprint("/proc/self/fd/", d.fd)
	if b.cached, err = os.OpenFile(same, os.O_RDWR, 0); err == nil {
		b.watched, err = os.Open(same)
	}
	// After a crash, the cache may hold what the target has lost.
	if err == nil {
		_ = unix.Fdatasync(d.fd) // A failure is of writes from before this opening, which were never promised.
		err = errors.Join(unix.Fadvise(d.fd, 0, 0, unix.FADV_DONTNEED), b.forgetFailures())
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("open %s for --io buffered: %w", path, err), b.Close())
	}
	d.info.WriteCache, d.info.Flush, d.info.FUA = true, true, true
	if d.isBlock {
		// Linux does not order a write-zeroes or a discard with the filling of a page that it covers in part.
		d.info.SectorBytes = max(d.info.SectorBytes, int64(os.Getpagesize()))
		d.info.SizeBytes -= d.info.SizeBytes % d.info.SectorBytes
	}
	return b, nil
}

func (b *buffered) forgetFailures() error {
	_ = b.writebackFailure() // That reports each failure for the last time.
	b.lost = nil
	return b.writebackFailure()
}

func (b *buffered) Do(worker int, r device.Request) error {
	var err error
	// The range alone decides, so that a replay does the same.
	switch dice := uint64(r.OffsetBytes^r.LengthBytes<<32) * 0x9e3779b97f4a7c15 >> 40; {
	case r.Op == formats.Write:
		b.dirtying.RLock()
		err = control(b.cached, func(fd int) error { return write(fd, r, dice%2 == 0) })
		b.dirtying.RUnlock()
	case b.isBlock && (r.Op == formats.Zero || r.Op == formats.Discard):
		err = b.erase(worker, r)
	case r.Op == formats.Read && dice%3 == 0:
		err = control(b.cached, func(fd int) error { return readAfresh(fd, r) })
	default:
		// Linux writes back the range of a direct read first.
		err = b.direct.Do(worker, r)
	}
	if err == nil && r.Op == formats.Write && !r.FUA {
		return nil
	}
	if lost := b.writebackFailure(); lost != nil {
		return lost
	}
	return err
}

// erase leaves no dirty page in its range. Linux drops those before it tells a block device, and a read in between would find older data.
func (b *buffered) erase(worker int, r device.Request) error {
	b.dirtying.Lock()
	defer b.dirtying.Unlock()
	if err := control(b.cached, func(fd int) error {
		return unix.SyncFileRange(fd, r.OffsetBytes, r.LengthBytes, unix.SYNC_FILE_RANGE_WRITE_AND_WAIT)
	}); err != nil {
		return err
	}
	return b.direct.Do(worker, r)
}

// write may set off its own writeback, which the next change of the same page then meets.
func write(fd int, r device.Request, writeBack bool) error {
	flags := 0
	if r.FUA {
		flags = unix.RWF_DSYNC
	}
	if err := r.Transferred(unix.Pwritev2(fd, [][]byte{r.Data}, r.OffsetBytes, flags)); err != nil || !writeBack {
		return err
	}
	return unix.SyncFileRange(fd, r.OffsetBytes, r.LengthBytes, unix.SYNC_FILE_RANGE_WRITE)
}

// readAfresh fills the cache again, with read-ahead. Pages that are in use or part of a larger folio stay, so it cannot be the only way to read.
func readAfresh(fd int, r device.Request) error {
	page := int64(os.Getpagesize())
	start := r.OffsetBytes - r.OffsetBytes%page
	length := (r.OffsetBytes + r.LengthBytes - start + page - 1) / page * page
	if err := unix.SyncFileRange(fd, start, length, unix.SYNC_FILE_RANGE_WRITE_AND_WAIT); err != nil {
		return err
	}
	if err := unix.Fadvise(fd, start, length, unix.FADV_DONTNEED); err != nil {
		return err
	}
	return r.Transferred(unix.Pread(fd, r.Data, r.OffsetBytes))
}

// writebackFailure ends the use of a target once Linux has dropped writes that it had acknowledged, which is no fault of the target's.
func (b *buffered) writebackFailure() error {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.lost != nil {
		return b.lost
	}
	// The range lies past any data, so that this waits for nothing.
	if err := control(b.watched, func(fd int) error { return unix.SyncFileRange(fd, 1<<60, 1, unix.SYNC_FILE_RANGE_WAIT_BEFORE) }); errors.Is(err, device.ErrNoReply) {
		b.lost = err
	} else if err != nil {
		// Like a break of the protocol, this must end the run even during a command, since no reopening brings the data back.
		b.lost = device.NoReply(device.Mark(fmt.Errorf("the page cache could not write back (%s), and Linux then drops the data; use --io direct where writes may fail", err.Error()), device.ErrProtocol))
	}
	return b.lost
}

// control keeps a descriptor from being closed while do uses it.
func control(f *os.File, do func(fd int) error) (err error) {
	conn, closed := f.SyscallConn()
	if closed == nil {
		closed = conn.Control(func(fd uintptr) { err = do(int(fd)) })
	}
	if closed != nil {
		return errClosed
	}
	return err
}

func (b *buffered) Close() error {
	// Both only share the file with d.fd, whose closing reports for all.
	_, _ = b.cached.Close(), b.watched.Close()
	return b.direct.Close()
}
