package file

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"sync"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/stampede/stampede/formats"
	"github.com/stampede/stampede/recorder/internal/device"
)

// direct is an open block device or file.
type direct struct {
	fd      int
	isBlock bool
	info    device.Info
	// inUse is held for reading by each request, and for good by Close, so
	// that no request can reach another file under the same number.
	inUse sync.RWMutex
	once  sync.Once
}

// Open opens a user's target, unless it is mounted, busy or holds the log.
func Open(path string, o device.Options) (device.Device, error) {
	stat, err := os.Stat(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%w; the target is ublk, mem, an NBD URI, or a block device or file that exists", err)
	} else if err != nil {
		return nil, err
	}
	if err := refuseInUse(path, stat, o.Log); err != nil {
		return nil, err
	}
	if stat.Mode().IsRegular() {
		return open(path, 0)
	}
	// The kernel grants this to one opener, and to none while it has the device or a part of it mounted.
	return open(path, unix.O_EXCL)
}

// OpenOwn opens a block device that this process made.
func OpenOwn(path string) (device.Device, error) { return open(path, 0) }

// readable reports whether the start of a target can be read, past the page cache.
func readable(path string) bool {
	f, err := os.OpenFile(path, os.O_RDONLY|unix.O_DIRECT, 0)
	if err != nil {
		return false
	}
	defer f.Close()
	page, err := unix.Mmap(-1, 0, os.Getpagesize(), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
	if err != nil {
		return false
	}
	_, err = f.Read(page)
	return errors.Join(err, unix.Munmap(page)) == nil
}

func open(path string, flags int) (device.Device, error) {
	fd, err := unix.Open(path, unix.O_RDWR|unix.O_DIRECT|unix.O_CLOEXEC|flags, 0)
	switch {
	case errors.Is(err, unix.EBUSY), errors.Is(err, unix.ETXTBSY):
		return nil, refusal(path, "it is busy: mounted, used for swap, part of another device, or held by another program")
	case errors.Is(err, unix.EINVAL):
		return nil, refusal(path, "its file system has no O_DIRECT, so a run would test only the page cache")
	case errors.Is(err, fs.ErrPermission):
		return nil, fmt.Errorf("open %s: %w; record as a user who may write to it", path, err)
	case err != nil:
		return nil, fmt.Errorf("open %s: %w", path, err)
	}
	d := &direct{fd: fd}
	if err := d.inspect(path); err != nil {
		return nil, errors.Join(err, d.Close())
	}
	return d, nil
}

func (d *direct) inspect(path string) error {
	var stat unix.Stat_t
	err := unix.Fstat(d.fd, &stat)
	if err != nil {
		return fmt.Errorf("stat %s: %w", path, err)
	}
	if d.isBlock = stat.Mode&unix.S_IFMT == unix.S_IFBLK; d.isBlock {
		d.info, err = blockLimits(path, d.fd, stat.Rdev)
	} else if err = lock(path, d.fd); err == nil {
		d.info, err = fileLimits(path, d.fd, stat.Size)
	}
	return err
}

func (d *direct) Info() device.Info { return d.info }

func (d *direct) Do(_ int, r device.Request) error {
	if !d.inUse.TryRLock() {
		return fmt.Errorf("%w: the device is closed", device.ErrNoReply)
	}
	defer d.inUse.RUnlock()
	switch {
	case r.Op == formats.Read:
		return r.Transferred(unix.Pread(d.fd, r.Data, r.OffsetBytes))
	case r.FUA && d.isBlock:
		return r.Transferred(writeFUA(d.fd, r.Data, r.OffsetBytes))
	case r.FUA:
		return r.Transferred(unix.Pwritev2(d.fd, [][]byte{r.Data}, r.OffsetBytes, unix.RWF_DSYNC))
	case r.Op == formats.Write:
		return r.Transferred(unix.Pwrite(d.fd, r.Data, r.OffsetBytes))
	case r.Op == formats.Flush:
		return unix.Fdatasync(d.fd)
	case r.Op == formats.Discard && d.isBlock:
		span := [2]uint64{uint64(r.OffsetBytes), uint64(r.LengthBytes)}
		if _, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(d.fd), unix.BLKDISCARD, uintptr(unsafe.Pointer(&span))); errno != 0 {
			return errno
		}
		return nil
	case !r.NoUnmap:
		// A loop device withdraws write-zeroes when its file turns out to lack it. The kernel then writes the zeros out, but only for zeroRange.
		if err := unix.Fallocate(d.fd, punchHole, r.OffsetBytes, r.LengthBytes); !errors.Is(err, unix.EOPNOTSUPP) {
			return err
		}
	}
	return unix.Fallocate(d.fd, zeroRange, r.OffsetBytes, r.LengthBytes)
}

// Close does not wait for requests in flight, which may hang. The last of them closes the descriptor.
func (d *direct) Close() (err error) {
	d.once.Do(func() {
		if d.inUse.TryLock() {
			err = unix.Close(d.fd)
			return
		}
		go func() {
			d.inUse.Lock()
			_ = unix.Close(d.fd) // nobody is left to tell
		}()
	})
	return err
}
