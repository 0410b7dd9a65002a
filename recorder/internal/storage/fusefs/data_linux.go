package fusefs

import (
	"sync"

	"github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"

	"github.com/stampede/stampede/internal/faultlog"
	"github.com/stampede/stampede/recorder/internal/storage/inject"
	"github.com/stampede/stampede/recorder/internal/storage/volatile"
)

func (fs *FS) Open(cancel <-chan struct{}, in *fuse.OpenIn, out *fuse.OpenOut) fuse.Status {
	if in.NodeId == markerID {
		out.OpenFlags = fuse.FOPEN_NOFLUSH | fuse.FOPEN_KEEP_CACHE
		return fuse.OK
	}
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
		return fs.opened(fs.newHandle(fd, in.NodeId, callerOf(in.Pid), in.Flags), access == unix.O_RDWR, out)
	})
}

func (fs *FS) newHandle(fd int, nodeID uint64, opener caller, flags uint32) *handle {
	h := &handle{fd: fd, node: fs.node(nodeID), opener: opener, synchronous: flags&unix.O_DSYNC != 0, readEnds: map[uint32]uint64{}}
	h.name = sync.OnceValue(func() string { return fs.folder.PathOf(volatile.Name{Dir: fd}) })
	h.toldFailures.Store(h.node.failures.Load())
	return h
}

// opened takes over the handle of a file.
func (fs *FS) opened(h *handle, writable bool, out *fuse.OpenOut) (err error) {
	if !h.opener.stranger || writable {
		err = fs.refuseLocked(h.fd, writable)
	}
	if err == nil && writable {
		h.file, err = fs.folder.File(h.fd)
	}
	if err != nil {
		closeFD(h.fd)
		return err
	}
	out.Fh, out.OpenFlags = fs.addHandle(h), fuse.FOPEN_NOFLUSH|fuse.FOPEN_KEEP_CACHE
	if fs.uncached {
		out.OpenFlags |= fuse.FOPEN_DIRECT_IO | fuse.FOPEN_PARALLEL_DIRECT_WRITES
	}
	return nil
}

func (fs *FS) Release(_ <-chan struct{}, in *fuse.ReleaseIn) {
	if in.NodeId != markerID {
		fs.release(in.Fh, fs.folder)
	}
}

func (fs *FS) Read(cancel <-chan struct{}, in *fuse.ReadIn, buffer []byte) (fuse.ReadResult, fuse.Status) {
	if in.NodeId == markerID {
		return fuse.ReadResultData([]byte{0}), fuse.OK
	}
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
	c := h.call(faultlog.Read, in.Offset, uint64(in.Size))
	c.MustSucceed, c.passesFence = paging || later, later
	status := fs.run(cancel, c, func(inject.Decision) (err error) {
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
	if in.NodeId == markerID {
		fs.markerWritten()
		return uint32(len(data)), fuse.OK
	}
	h, offset, n := fs.handle(in.Fh), int64(in.Offset), 0
	paging, write := in.WriteFlags&fuse.WRITE_CACHE != 0, h.file.WriteAt
	c := h.call(faultlog.Write, in.Offset, uint64(len(data)))
	// The pages that the kernel writes back as the server dies were changed while it lived.
	c.MustSucceed, c.passesFence, c.Durable = paging, paging, !paging && in.Flags&unix.O_DSYNC != 0
	if c.Durable || paging && fs.marker.justSynced() {
		write = h.file.WriteDurably
	}
	if in.Flags&unix.O_DIRECT != 0 {
		h.node.direct.Store(true)
	}
	status := fs.run(cancel, c, func(decision inject.Decision) (err error) {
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
	if n > 0 && h.opener.role() == roleServer {
		fs.usage.DataBytes.Add(randomBytes(data[:n]))
	}
	if n > 0 && c.Durable {
		fs.countSync(h)
	}
	// Some kernels drop mapped pages only before an uncached write, and a fault may have read them again since.
	if fs.uncached && !paging && n > 0 && h.node.paged.Load() {
		fs.server.InodeNotify(in.NodeId, offset, int64(n))
	}
	return uint32(max(n, 0)), status
}

func (fs *FS) Fallocate(cancel <-chan struct{}, in *fuse.FallocateIn) fuse.Status {
	h := fs.handle(in.Fh)
	c, allocate := h.call(faultlog.Allocate, in.Offset, in.Length), h.file.Allocate
	if in.Mode&unix.FALLOC_FL_PUNCH_HOLE != 0 {
		c.Op = faultlog.Punch
	}
	if h.synchronous {
		c.Durable, allocate = true, h.file.AllocateDurably
	}
	return fs.run(cancel, c, func(inject.Decision) error { return allocate(in.Mode, int64(in.Offset), int64(in.Length)) })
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
