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
	"github.com/stampede/stampede/internal/uring"
	"github.com/stampede/stampede/recorder/internal/device"
)

var errClosed = fmt.Errorf("%w: the device is closed", device.ErrNoReply)

// direct is an open block device or file.
type direct struct {
	fd      int
	stat    unix.Stat_t
	isBlock bool
	info    device.Info
	// ring is nil where each request blocks a thread.
	ring            *uring.Shared
	looped          bool
	lowerProcessors func()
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
	if stat.Mode().Type() != fs.ModeDevice && !stat.Mode().IsRegular() {
		return nil, device.Unusable(fmt.Errorf("cannot use %s: it is neither a block device nor a regular file", path))
	} else if o.ReadOnly {
		return openReadOnly(path)
	}
	if err := refuseInUse(path, stat, o.Spared); err != nil {
		return nil, err
	}
	flags := 0
	_, number := numbers(stat)
	if !stat.Mode().IsRegular() && !heldByOurRun(o.ShareKey, number) {
		// The kernel grants this to one opener, and to none while it has the device or a part of it mounted.
		flags = unix.O_EXCL
	}
	d, err := openWritable(path, flags, o, func(d *direct) error { return d.lock(path, o.ShareKey, number) })
	if err != nil {
		return nil, err
	} else if o.Buffered {
		return throughCache(d, path)
	}
	return d, nil
}

// OpenOwn opens a block device that this process made.
func OpenOwn(path string, depth int) (device.Device, error) {
	d, err := openWritable(path, 0, device.Options{Depth: depth}, func(*direct) error { return nil })
	if err != nil {
		return nil, err
	}
	return d, nil
}

func openWritable(path string, flags int, o device.Options, claim func(*direct) error) (*direct, error) {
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
	if err = d.inspect(path); err == nil {
		err = claim(d)
	}
	if err == nil {
		err = d.learnCommands(path)
	}
	if err != nil {
		return nil, errors.Join(err, d.Close())
	}
	d.chooseEngine(o)
	return d, nil
}

// openReadOnly needs no guard, since the kernel lets nothing be written through it.
func openReadOnly(path string) (device.Device, error) {
	fd, err := unix.Open(path, unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, fmt.Errorf("open %s: %w", path, err)
	}
	d := &direct{fd: fd}
	if err := d.inspect(path); err != nil {
		return nil, errors.Join(err, d.Close())
	}
	// A copy may lie on any file system, and the page cache serves those whose O_DIRECT is coarse or missing.
	if d.isBlock || d.info.SectorBytes == minSectorBytes {
		_, _ = unix.FcntlInt(uintptr(fd), unix.F_SETFL, unix.O_DIRECT)
	} else {
		d.info.SectorBytes, d.info.SizeBytes = minSectorBytes, d.stat.Size-d.stat.Size%minSectorBytes
	}
	return d, nil
}

func (d *direct) Info() device.Info { return d.info }

func (d *direct) Do(worker int, r device.Request) error {
	if !d.inUse.TryRLock() {
		return errClosed
	}
	defer d.inUse.RUnlock()
	switch {
	case r.Op == formats.Read || r.Op == formats.Write:
		return r.Transferred(d.transfer(worker, r))
	case r.Op == formats.Extents:
		return d.holes(r)
	case r.Op == formats.Flush:
		return d.flush(worker)
	case r.Op == formats.Discard && d.isBlock:
		span := [2]uint64{uint64(r.OffsetBytes), uint64(r.LengthBytes)}
		if _, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(d.fd), unix.BLKDISCARD, uintptr(unsafe.Pointer(&span))); errno != 0 {
			return errno
		}
		return nil
	case !r.NoUnmap:
		// A loop device withdraws write-zeroes when its file turns out to lack it. The kernel then writes the zeros out, but only for zeroRange.
		if err := d.fallocate(worker, punchHole, r); !errors.Is(err, unix.EOPNOTSUPP) {
			return err
		}
	}
	return d.fallocate(worker, zeroRange, r)
}

// holes counts only what SEEK_DATA skips, as a backup does. Each hole is thus one answer of the file system's.
func (d *direct) holes(r device.Request) error {
	for at, end := r.OffsetBytes, r.OffsetBytes+r.LengthBytes; at < end; {
		data, err := unix.Seek(d.fd, at, unix.SEEK_DATA)
		if errors.Is(err, unix.ENXIO) {
			data = end
		} else if err != nil {
			return err
		}
		if data > at {
			r.Map.Zeros = device.AppendRange(r.Map.Zeros, device.Range{OffsetBytes: at, LengthBytes: min(data, end) - at})
		}
		if data >= end {
			break
		}
		hole, err := unix.Seek(d.fd, data, unix.SEEK_HOLE)
		if err != nil {
			return err
		}
		// The data may have become a hole meanwhile, and the walk must end even so.
		at = max(hole, at+minSectorBytes)
	}
	return nil
}

// Close does not wait for requests in flight, which may hang. The last of them closes the descriptor.
func (d *direct) Close() (err error) {
	d.once.Do(func() {
		if d.inUse.TryLock() {
			err = d.release()
			return
		}
		go func() {
			d.inUse.Lock()
			_ = d.release() // nobody is left to tell
		}()
	})
	return err
}
