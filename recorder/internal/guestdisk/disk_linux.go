package guestdisk

import (
	"errors"
	"math/rand/v2"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/stampede/stampede/internal/faultlog"
	"github.com/stampede/stampede/recorder/internal/storage/inject"
	"github.com/stampede/stampede/recorder/internal/storage/volatile"
)

// The injector's delays suit a server on the host. An emulated kernel needs tens of milliseconds
// to get another request past a held one. Nothing passes a flush, since QEMU sends one at a time.
const (
	holdFactor      = 25
	flushHoldFactor = 4
)

// A disk has spells in which every write is slow, or every read. One held request in dozens seldom meets the one that races it.
const (
	spellRequests   = 64
	slowWritesOneIn = 4
	slowReadsOneIn  = 8
)

// disk is one image, under a cache that outlives a boot.
type disk struct {
	sizeBytes, sectorBytes int64
	injector               *inject.Injector
	// seed chooses the slow spells, which are counted in requests.
	seed     uint64
	requests atomic.Uint64
	// mayFail marks a disk that errors are injected into.
	mayFail atomic.Bool
	// failure is an error of the host's, which the guest must not be blamed for.
	failure atomic.Pointer[error]

	// sectors keeps a read from seeing half of a sector, as a file system would let it.
	sectors sync.RWMutex
	image   *os.File
	inode   volatile.Inode
	cache   *volatile.Folder
	cached  *volatile.File
}

func newDisk(cache *volatile.Folder, path string, sizeBytes int64) (*disk, error) {
	image, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return nil, err
	}
	d := &disk{sizeBytes: sizeBytes, image: image, cache: cache}
	var st unix.Stat_t
	if err = errors.Join(image.Truncate(sizeBytes), unix.Fstat(int(image.Fd()), &st)); err == nil {
		d.cached, err = cache.File(int(image.Fd()))
	}
	if err != nil {
		return nil, errors.Join(err, image.Close())
	}
	d.inode = volatile.Inode(st.Ino)
	return d, nil
}

func (d *disk) close() error {
	d.cache.Release(d.cached)
	return d.image.Close()
}

func (d *disk) inSlowSpell(call faultlog.Op) bool {
	dice := rand.New(rand.NewPCG(d.seed, d.requests.Add(1)/spellRequests))
	if dice.IntN(slowWritesOneIn) == 0 {
		return call != faultlog.Read && call != faultlog.Sync
	}
	return dice.IntN(slowReadsOneIn) == 0 && call == faultlog.Read
}

// backend is a disk during one boot, as the NBD server calls it.
type backend struct {
	*disk
	power *power
}

// serve applies the injector's decision on a request. The effect is handed the number of bytes to apply.
func (b backend) serve(call faultlog.Op, offsetBytes, lengthBytes int64, effect func(lengthBytes int64) error) error {
	r := inject.Request{File: filepath.Base(b.image.Name()), Op: call, Offset: offsetBytes, Bytes: int(lengthBytes), MustSucceed: !b.mayFail.Load(), Slower: holdFactor}
	r.InSlowSpell = b.inSlowSpell(call)
	if call == faultlog.Sync {
		r.Slower = flushHoldFactor
	}
	decision := b.injector.Decide(r)
	b.power.wait(decision.Before)
	defer b.power.wait(decision.After)
	if call == faultlog.Sync && b.power.stallsFlush(b.disk) {
		return b.power.hang()
	}
	return b.power.apply(func() error {
		if decision.Errno != 0 {
			return decision.Errno
		}
		if decision.ShortBytes == 0 {
			return b.note(effect(lengthBytes))
		}
		// A disk has no short write, but may fail one part of the way through.
		return errors.Join(syscall.EIO, b.note(effect(int64(decision.ShortBytes))))
	})
}

func (d *disk) note(err error) error {
	if err != nil {
		d.failure.CompareAndSwap(nil, &err)
	}
	return err
}

func (b backend) ReadAt(p []byte, offsetBytes int64) (int, error) {
	return len(p), b.serve(faultlog.Read, offsetBytes, int64(len(p)), func(int64) error {
		b.sectors.RLock()
		defer b.sectors.RUnlock()
		_, err := b.image.ReadAt(p, offsetBytes)
		return err
	})
}

func (b backend) WriteAt(p []byte, offsetBytes int64) (int, error) {
	return len(p), b.serve(faultlog.Write, offsetBytes, int64(len(p)), func(lengthBytes int64) error {
		b.sectors.Lock()
		defer b.sectors.Unlock()
		n, err := b.cached.WriteAt(p[:lengthBytes], offsetBytes)
		if err == nil && int64(n) < lengthBytes {
			return syscall.ENOSPC
		}
		return err
	})
}

func (b backend) Flush() error {
	return b.serve(faultlog.Sync, 0, 0, func(int64) error {
		b.cache.SyncFile(b.inode)
		return nil
	})
}

func (b backend) Discard(offsetBytes, lengthBytes int64) error {
	return b.WriteZeroes(offsetBytes, lengthBytes, true)
}

func (b backend) WriteZeroes(offsetBytes, lengthBytes int64, mayUnmap bool) error {
	call := faultlog.Allocate
	if mayUnmap {
		call = faultlog.Punch
	}
	return b.serve(call, offsetBytes, lengthBytes, func(int64) error {
		b.sectors.Lock()
		defer b.sectors.Unlock()
		return b.cached.Allocate(unix.FALLOC_FL_PUNCH_HOLE|unix.FALLOC_FL_KEEP_SIZE, offsetBytes, lengthBytes)
	})
}
