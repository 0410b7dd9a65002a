package fusefs

import (
	"sync"
	"time"

	"github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"

	"github.com/stampede/stampede/internal/faultlog"
	"github.com/stampede/stampede/recorder/internal/storage/inject"
	"github.com/stampede/stampede/recorder/internal/storage/volatile"
)

// call is a request that may get a fault.
type call struct {
	inject.Request
	// syncs is what it makes durable, if anything.
	syncs *node
	// passesFence lets it through for as long as the server is dying.
	passesFence bool
}

// inject runs a call with the faults that the injector decides on.
func (fs *FS) inject(cancel <-chan struct{}, c call, effect func(inject.Decision) error) fuse.Status {
	decision, limit := fs.injector.Decide(c.Request), powerFenced
	if c.passesFence {
		limit = powerOff
	}
	if time.Sleep(decision.Before); c.syncs != nil && decision.Errno == 0 && !fs.admitSync(c.syncs.inode, decision) {
		return fuse.EIO
	}
	status := fs.doUntil(limit, cancel, func() error {
		if decision.Errno != 0 {
			return decision.Errno
		}
		return effect(decision)
	})
	time.Sleep(decision.After)
	return status
}

func (fs *FS) sync(cancel <-chan struct{}, h *handle, sync func(volatile.Inode)) fuse.Status {
	n := h.node
	request := inject.Request{File: h.name(), Op: faultlog.Sync, Bytes: int(fs.folder.UnsyncedBytes(n.inode))}
	return fs.inject(cancel, call{Request: request, syncs: n}, func(inject.Decision) error {
		sync(n.inode)
		return nil
	})
}

func (fs *FS) Open(cancel <-chan struct{}, in *fuse.OpenIn, out *fuse.OpenOut) fuse.Status {
	return fs.do(cancel, func() error {
		// What a write replaces must be read first. No other flag concerns the real file.
		access := unix.O_RDWR
		if in.Flags&unix.O_ACCMODE == unix.O_RDONLY {
			access = unix.O_RDONLY
		}
		fd, err := unix.Open(fs.path(in.NodeId), access|unix.O_CLOEXEC, 0)
		if err != nil {
			return err
		}
		return fs.opened(fd, fs.node(in.NodeId), access == unix.O_RDWR, out)
	})
}

func (fs *FS) newHandle(fd int, n *node) *handle {
	name := sync.OnceValue(func() string { return fs.folder.PathOf(volatile.Name{Dir: fd}) })
	return &handle{fd: fd, node: n, name: name, readEnds: map[uint32]uint64{}}
}

// opened takes over fd.
func (fs *FS) opened(fd int, n *node, writable bool, out *fuse.OpenOut) (err error) {
	h := fs.newHandle(fd, n)
	if writable {
		if h.file, err = fs.folder.File(fd); err != nil {
			closeFD(fd)
			return err
		}
	}
	out.Fh, out.OpenFlags = fs.addHandle(h), fuse.FOPEN_NOFLUSH|fuse.FOPEN_KEEP_CACHE
	if fs.uncached {
		out.OpenFlags |= fuse.FOPEN_DIRECT_IO | fuse.FOPEN_PARALLEL_DIRECT_WRITES
	}
	return nil
}

func (fs *FS) Release(_ <-chan struct{}, in *fuse.ReleaseIn) { fs.release(in.Fh, fs.folder) }

func (fs *FS) Read(cancel <-chan struct{}, in *fuse.ReadIn, buffer []byte) (fuse.ReadResult, fuse.Status) {
	// Only a read that a process waits for has an owner.
	h, paging, n := fs.handle(in.Fh), in.ReadFlags&fuse.READ_LOCKOWNER == 0, 0
	if paging {
		h.node.paged.Store(true)
	}
	// If a later part of a long read failed, the read would be short, which means the end of the file.
	later := h.continuesRead(in)
	// Servers learn a disk's sector size from this refusal. Without it they assume 4 KiB, and rewrite more than they were asked to.
	if in.Flags&unix.O_DIRECT != 0 && !paging && !later && in.Size < sectorBytes {
		return nil, fuse.EINVAL
	}
	c := call{Request: inject.Request{File: h.name(), Op: faultlog.Read, Offset: int64(in.Offset), Bytes: int(in.Size), MustSucceed: paging || later}, passesFence: later}
	status := fs.inject(cancel, c, func(inject.Decision) (err error) {
		n, err = unix.Pread(h.fd, buffer[:in.Size], int64(in.Offset))
		return err
	})
	if !status.Ok() {
		// The library would let any result override the error.
		return nil, status
	}
	return fuse.ReadResultData(buffer[:n]), status
}

const sectorBytes = 512

// minPartBytes is below the size at which the kernel splits a read, even one into many small buffers.
const minPartBytes = 32 << 10

// continuesRead reports whether a request may be a later part of the same call as its thread's last one.
func (h *handle) continuesRead(in *fuse.ReadIn) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	end, open := h.readEnds[in.Pid]
	if delete(h.readEnds, in.Pid); in.Size >= minPartBytes {
		h.readEnds[in.Pid] = in.Offset + uint64(in.Size)
	}
	return open && end == in.Offset
}

func (fs *FS) Write(cancel <-chan struct{}, in *fuse.WriteIn, data []byte) (uint32, fuse.Status) {
	h, offset, n := fs.handle(in.Fh), int64(in.Offset), 0
	paging, write := in.WriteFlags&fuse.WRITE_CACHE != 0, h.file.WriteAt
	// The pages that the kernel writes back as the server dies were changed while it lived.
	c := call{Request: inject.Request{File: h.name(), Op: faultlog.Write, Offset: offset, Bytes: len(data), MustSucceed: paging}, passesFence: paging}
	if !paging && in.Flags&unix.O_DSYNC != 0 {
		write, c.syncs, c.Durable = h.file.WriteDurably, h.node, true
	}
	status := fs.inject(cancel, c, func(decision inject.Decision) (err error) {
		if decision.ShortBytes > 0 {
			data = data[:decision.ShortBytes]
		}
		if in.WriteFlags&fuse.WRITE_KILL_SUIDGID != 0 {
			if err := dropSetID(h.fd); err != nil {
				return err
			}
		}
		n, err = write(data, offset)
		return err
	})
	// Some kernels drop mapped pages only before an uncached write, and a fault may have read them again since.
	if fs.uncached && !paging && n > 0 && h.node.paged.Load() {
		fs.server.InodeNotify(in.NodeId, offset, int64(n))
	}
	return uint32(max(n, 0)), status
}

func (fs *FS) Fsync(cancel <-chan struct{}, in *fuse.FsyncIn) fuse.Status {
	return fs.sync(cancel, fs.handle(in.Fh), fs.folder.SyncFile)
}

func (fs *FS) Fallocate(cancel <-chan struct{}, in *fuse.FallocateIn) fuse.Status {
	kind := faultlog.Allocate
	if in.Mode&unix.FALLOC_FL_PUNCH_HOLE != 0 {
		kind = faultlog.Punch
	}
	return fs.inject(cancel, call{Request: inject.Request{File: fs.handle(in.Fh).name(), Op: kind, Offset: int64(in.Offset), Bytes: int(in.Length)}}, func(inject.Decision) error {
		return fs.handle(in.Fh).file.Allocate(in.Mode, int64(in.Offset), int64(in.Length))
	})
}

func (fs *FS) Lseek(cancel <-chan struct{}, in *fuse.LseekIn, out *fuse.LseekOut) fuse.Status {
	return fs.do(cancel, func() error {
		offset, err := unix.Seek(fs.handle(in.Fh).fd, int64(in.Offset), int(in.Whence))
		out.Offset = uint64(offset)
		return err
	})
}

// Ioctl refuses all, since one such as FICLONE would change a file unseen.
func (fs *FS) Ioctl(<-chan struct{}, *fuse.IoctlIn, []byte, *fuse.IoctlOut, []byte) fuse.Status {
	return fuse.Status(unix.ENOTTY)
}
