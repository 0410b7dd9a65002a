package file

// How requests reach the kernel: through io_uring, or else each on a thread that blocks.

import (
	"os"
	"runtime"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/stampede/stampede/formats"
	"github.com/stampede/stampede/internal/uring"
	"github.com/stampede/stampede/recorder/internal/device"
)

// leastRingDepth is the shallowest queue at which batches repay the handing over between goroutines.
const leastRingDepth = 8

func (d *direct) chooseEngine(o device.Options) {
	d.looped = o.Looped && !o.Buffered
	d.info.Settings = map[string]string{"io_engine": "io_uring"}
	// io_uring would hand each request for a file in memory to a thread of the kernel's.
	var system unix.Statfs_t
	inMemory := !d.isBlock && unix.Fstatfs(d.fd, &system) == nil && system.Type == unix.TMPFS_MAGIC
	// A loop hands nothing over. But a file system may take a ring's writes one at a time, and a shallow queue has no races to spare.
	batches := o.Depth >= leastRingDepth || d.looped && d.isBlock && o.Depth > 1
	if batches && !inMemory && !strings.EqualFold(os.Getenv("STAMPEDE_IO_ENGINE"), "threads") {
		// Many containers forbid it.
		d.ring, _ = uring.NewShared(device.MaxWorkers)
	}
	if d.ring == nil {
		d.info.Settings["io_engine"], d.lowerProcessors = "threads", raiseProcessors(o.Depth)
	}
}

// NewLoop is for device.NewLoop.
func (d *direct) NewLoop() device.Loop {
	if d.ring != nil && d.looped {
		if loop, err := d.ring.NewLoop(); err == nil {
			return loop
		}
	}
	return nil
}

// processors keeps GOMAXPROCS raised while any device needs that.
var processors struct {
	sync.Mutex
	users, before int
}

// raiseProcessors is for threads. A goroutine keeps its processor through a short system
// call, so without one for each, no more requests would be in flight than there are cores.
func raiseProcessors(depth int) (lower func()) {
	p := &processors
	p.Lock()
	defer p.Unlock()
	if now := runtime.GOMAXPROCS(max(runtime.GOMAXPROCS(0), min(depth, device.MaxWorkers)+runtime.NumCPU())); p.users == 0 {
		p.before = now
	}
	p.users++
	return func() {
		p.Lock()
		defer p.Unlock()
		if p.users--; p.users == 0 {
			runtime.GOMAXPROCS(p.before)
		}
	}
}

// release is the end of a device that no request uses any more.
func (d *direct) release() error {
	if d.ring != nil {
		d.ring.Close()
	} else if d.lowerProcessors != nil {
		d.lowerProcessors()
	}
	return unix.Close(d.fd)
}

func (d *direct) transfer(worker int, r device.Request) (int, error) {
	pieces := [][]byte{r.Data}
	if r.Segments > 1 {
		s := scatter(r, int(d.info.SectorBytes))
		defer s.gather(r)
		pieces = s.pieces
	}
	switch {
	case d.ring != nil && r.FUA:
		return d.ring.Transfer(worker, d.fd, true, pieces, r.OffsetBytes, unix.RWF_DSYNC)
	case d.ring != nil:
		return d.ring.Transfer(worker, d.fd, r.Op == formats.Write, pieces, r.OffsetBytes, 0)
	case r.Op == formats.Read && len(pieces) == 1:
		return unix.Pread(d.fd, pieces[0], r.OffsetBytes)
	case r.Op == formats.Read:
		return unix.Preadv(d.fd, pieces, r.OffsetBytes)
	case r.FUA && d.isBlock:
		return writeFUA(d.fd, pieces, r.OffsetBytes)
	case r.FUA:
		return unix.Pwritev2(d.fd, pieces, r.OffsetBytes, unix.RWF_DSYNC)
	case len(pieces) == 1:
		return unix.Pwrite(d.fd, pieces[0], r.OffsetBytes)
	}
	return unix.Pwritev(d.fd, pieces, r.OffsetBytes)
}

func (d *direct) flush(worker int) error {
	if d.ring != nil {
		return d.ring.Fdatasync(worker, d.fd)
	}
	return unix.Fdatasync(d.fd)
}

func (d *direct) fallocate(worker int, mode uint32, r device.Request) error {
	if d.ring != nil {
		return d.ring.Fallocate(worker, d.fd, mode, r.OffsetBytes, r.LengthBytes)
	}
	return unix.Fallocate(d.fd, mode, r.OffsetBytes, r.LengthBytes)
}
