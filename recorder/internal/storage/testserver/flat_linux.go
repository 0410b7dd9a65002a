package main

import (
	"errors"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
)

// flatDisk is one file, read and written in place.
type flatDisk struct {
	variant variant
	file    *os.File
	fd      int
	flushes atomic.Int64
	dirty   atomic.Bool
	syncing sync.Mutex
	synced  time.Time
	failure error
}

func openFlat(folder string, v variant) *flatDisk {
	f := create(folder, "disk", sizeBytes)
	if v == oSync {
		var err error
		f, err = os.OpenFile(f.Name(), os.O_RDWR|os.O_SYNC, 0)
		must(err)
	}
	return &flatDisk{variant: v, file: f, fd: int(f.Fd())}
}

// result is what becomes of an error, which the given variant swallows if it is errno.
func (d *flatDisk) result(err error, swallower variant, errno unix.Errno) error {
	if d.variant == exitOnError {
		must(err)
	}
	if d.variant == swallower && errors.Is(err, errno) {
		return nil
	}
	return err
}

func (d *flatDisk) ReadAt(p []byte, offset int64) (int, error) {
	_, err := d.file.ReadAt(p, offset)
	return len(p), d.result(err, swallowRead, unix.EIO)
}

func (d *flatDisk) WriteAt(p []byte, offset int64) (int, error) {
	defer d.dirty.Store(true)
	return len(p), d.write(p, offset, 0)
}

func (d *flatDisk) WriteAtFUA(p []byte, offset int64) (int, error) {
	if d.variant == ignoreFUA {
		return d.WriteAt(p, offset)
	}
	return len(p), d.write(p, offset, unix.RWF_DSYNC)
}

func (d *flatDisk) write(p []byte, offset int64, flags int) error {
	for len(p) > 0 {
		n, err := unix.Pwritev2(d.fd, [][]byte{p}, offset, flags)
		if err != nil || d.variant == shortWrite {
			return d.result(d.result(err, swallowWrite, unix.EIO), swallowENOSPC, unix.ENOSPC)
		}
		p, offset = p[n:], offset+int64(n)
	}
	return nil
}

func (d *flatDisk) WriteZeroes(offset, length int64, _ bool) error {
	if d.variant != cleanZeroes {
		defer d.dirty.Store(true)
	}
	return d.result(unix.Fallocate(d.fd, unix.FALLOC_FL_PUNCH_HOLE|unix.FALLOC_FL_KEEP_SIZE, offset, length), swallowWrite, unix.EIO)
}

func (d *flatDisk) Flush() error {
	switch d.variant {
	case syncFileRange:
		return unix.SyncFileRange(d.fd, 0, 0, unix.SYNC_FILE_RANGE_WRITE_AND_WAIT)
	case syncFS:
		return unix.Syncfs(d.fd)
	case oSync:
		return nil
	case commitRecord:
		_, err := unix.Pwritev2(d.fd, [][]byte{make([]byte, sectorBytes)}, sizeBytes+d.flushes.Add(1)*sectorBytes, unix.RWF_DSYNC)
		return err
	case stickyError, retrySync:
		// Of two syncs at once, only one would hear of a failure.
		d.syncing.Lock()
		defer d.syncing.Unlock()
		if d.failure == nil {
			d.failure = unix.Fdatasync(d.fd)
		}
		for d.variant == retrySync && d.failure != nil {
			d.failure = unix.Fdatasync(d.fd)
		}
		return d.failure
	case skipSync:
		if d.flushes.Add(1)%8 == 0 {
			return nil
		}
	case busySync:
		if !d.syncing.TryLock() {
			return nil
		}
		defer d.syncing.Unlock()
	case recentSync:
		d.syncing.Lock()
		defer d.syncing.Unlock()
		if time.Since(d.synced) < 2*time.Millisecond {
			return nil
		}
		defer func() { d.synced = time.Now() }()
	case cleanZeroes:
		d.syncing.Lock()
		defer d.syncing.Unlock()
		if !d.dirty.Swap(false) {
			return nil
		}
	default:
	}
	return d.result(unix.Fdatasync(d.fd), swallowSync, unix.EIO)
}

// mappedDisk is one file in memory.
type mappedDisk struct {
	// mu keeps the kernel's writeback from seeing half of a write.
	mu        sync.RWMutex
	memory    []byte
	syncFlags int
}

func openMapped(folder string, v variant) (d *mappedDisk, err error) {
	d = &mappedDisk{syncFlags: unix.MS_SYNC}
	if v == msyncAsync {
		d.syncFlags = unix.MS_ASYNC
	}
	d.memory, err = unix.Mmap(int(create(folder, "disk", sizeBytes).Fd()), 0, sizeBytes, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	return d, err
}

func (d *mappedDisk) ReadAt(p []byte, offset int64) (int, error) {
	d.mu.RLock()
	defer d.mu.RUnlock()
	return copy(p, d.memory[offset:]), nil
}

func (d *mappedDisk) WriteAt(p []byte, offset int64) (int, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	return copy(d.memory[offset:], p), nil
}

func (d *mappedDisk) Flush() error {
	d.mu.RLock()
	defer d.mu.RUnlock()
	return unix.Msync(d.memory, d.syncFlags)
}
