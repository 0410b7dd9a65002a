package fusefs

import (
	"os"
	"syscall"
	"time"

	"github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"

	"github.com/stampede/stampede/internal/faultlog"
	"github.com/stampede/stampede/recorder/internal/storage/inject"
	"github.com/stampede/stampede/recorder/internal/storage/volatile"
)

// cacheFor is long, since every change goes through the kernel that caches.
const cacheFor = time.Minute

// Lookup implements fuse.RawFileSystem, as do the other exported methods that take a channel.
func (fs *FS) Lookup(cancel <-chan struct{}, in *fuse.InHeader, base string, out *fuse.EntryOut) fuse.Status {
	if in.NodeId == fuse.FUSE_ROOT_ID && base == markerName && fs.node(markerID) != nil {
		return fuse.ToStatus(fs.lookupMarker(out))
	}
	return fs.do(cancel, func() error { return fs.lookup(fs.name(in.NodeId, base), out) })
}

func (fs *FS) lookup(name volatile.Name, out *fuse.EntryOut) error {
	return fs.entry(out, func() (int, error) { return fs.folder.Lookup(name) })
}

// entry tells the kernel of the inode that open returns with O_PATH.
func (fs *FS) entry(out *fuse.EntryOut, open func() (int, error)) error {
	fd, err := open()
	if err != nil {
		return err
	}
	var st syscall.Stat_t
	if err := fs.folder.Stat(fd, &st); err != nil {
		closeFD(fd)
		return err
	}
	out.NodeId = fs.addNode(fd, volatile.Inode(st.Ino))
	out.FromStat(&st)
	out.SetEntryTimeout(cacheFor)
	out.SetAttrTimeout(cacheFor)
	return nil
}

func (fs *FS) Forget(id, lookups uint64) { fs.forget(id, lookups) }

// add runs a call that makes a file or a name.
func (fs *FS) add(cancel <-chan struct{}, in *fuse.InHeader, base string, effect func(caller) error) fuse.Status {
	c := call{Request: inject.Request{File: fs.folder.PathOf(fs.name(in.NodeId, base)), Op: faultlog.Create}, caller: callerOf(in.Pid)}
	return fs.run(cancel, c, func(inject.Decision) error { return effect(c.caller) })
}

// change runs a call that changes names, or the size of a node, and gets no faults.
func (fs *FS) change(cancel <-chan struct{}, in *fuse.InHeader, n *node, effect func() error) fuse.Status {
	return fs.run(cancel, call{caller: callerOf(in.Pid), node: n}, func(inject.Decision) error { return effect() })
}

// mask applies the caller's umask, unless the folder has a default ACL, which takes its place.
func mask(dir int, mode, umask uint32) uint32 {
	if n, _ := unix.Getxattr(volatile.Path(dir), "system.posix_acl_default", nil); n > 0 {
		return mode
	}
	return mode &^ umask
}

// create has the given function make a file, which then becomes the caller's.
func (fs *FS) create(in *fuse.InHeader, base string, out *fuse.EntryOut, create func(dir int) error) error {
	name := fs.name(in.NodeId, base)
	if err := fs.folder.Create(name, func() error { return create(name.Dir) }); err != nil {
		return err
	}
	if err := giveToCaller(in, name.Dir, name); err != nil {
		return err
	}
	return fs.lookup(name, out)
}

// giveToCaller has work only if this process is root, since otherwise no other user may call.
func giveToCaller(in *fuse.InHeader, parent int, n volatile.Name) error {
	var st unix.Stat_t
	if err := unix.Fstat(parent, &st); err != nil || os.Geteuid() != 0 {
		return err
	}
	group := int(in.Gid)
	if st.Mode&unix.S_ISGID != 0 {
		group = -1
	}
	return unix.Fchownat(n.Dir, n.Base, int(in.Uid), group, unix.AT_SYMLINK_NOFOLLOW|unix.AT_EMPTY_PATH)
}

func (fs *FS) Create(cancel <-chan struct{}, in *fuse.CreateIn, base string, out *fuse.CreateOut) fuse.Status {
	return fs.add(cancel, &in.InHeader, base, func(opener caller) error {
		fd := -1
		err := fs.create(&in.InHeader, base, &out.EntryOut, func(dir int) (err error) {
			fd, err = unix.Openat(dir, base, unix.O_CREAT|unix.O_EXCL|unix.O_RDWR|unix.O_CLOEXEC, mask(dir, in.Mode, in.Umask))
			return err
		})
		if err != nil {
			closeFD(fd)
			return err
		}
		return fs.opened(fs.newHandle(fd, out.NodeId, opener, in.Flags), true, &out.OpenOut)
	})
}

func (fs *FS) Tmpfile(cancel <-chan struct{}, in *fuse.CreateIn, out *fuse.CreateOut) fuse.Status {
	return fs.add(cancel, &in.InHeader, "", func(opener caller) error {
		dir := fs.node(in.NodeId).fd
		fd, err := unix.Openat(dir, ".", unix.O_TMPFILE|unix.O_RDWR|unix.O_CLOEXEC, mask(dir, in.Mode, in.Umask))
		if err != nil {
			return err
		}
		if err = giveToCaller(&in.InHeader, dir, volatile.Name{Dir: fd}); err == nil {
			err = fs.entry(&out.EntryOut, func() (int, error) { return unix.Open(volatile.Path(fd), unix.O_PATH|unix.O_CLOEXEC, 0) })
		}
		if err != nil {
			closeFD(fd)
			return err
		}
		return fs.opened(fs.newHandle(fd, out.NodeId, opener, in.Flags), true, &out.OpenOut)
	})
}

func (fs *FS) Mknod(cancel <-chan struct{}, in *fuse.MknodIn, base string, out *fuse.EntryOut) fuse.Status {
	return fs.add(cancel, &in.InHeader, base, func(caller) error {
		return fs.create(&in.InHeader, base, out, func(dir int) error { return unix.Mknodat(dir, base, mask(dir, in.Mode, in.Umask), int(in.Rdev)) })
	})
}

func (fs *FS) Mkdir(cancel <-chan struct{}, in *fuse.MkdirIn, base string, out *fuse.EntryOut) fuse.Status {
	return fs.add(cancel, &in.InHeader, base, func(caller) error {
		return fs.create(&in.InHeader, base, out, func(dir int) error { return unix.Mkdirat(dir, base, mask(dir, in.Mode, in.Umask)) })
	})
}

func (fs *FS) Symlink(cancel <-chan struct{}, in *fuse.InHeader, target, base string, out *fuse.EntryOut) fuse.Status {
	return fs.add(cancel, in, base, func(caller) error {
		return fs.create(in, base, out, func(dir int) error { return unix.Symlinkat(target, dir, base) })
	})
}

func (fs *FS) Link(cancel <-chan struct{}, in *fuse.LinkIn, base string, out *fuse.EntryOut) fuse.Status {
	return fs.add(cancel, &in.InHeader, base, func(caller) error {
		name := fs.name(in.NodeId, base)
		if err := fs.folder.Link(fs.node(in.Oldnodeid).fd, name); err != nil {
			return err
		}
		return fs.lookup(name, out)
	})
}

func (fs *FS) Unlink(cancel <-chan struct{}, in *fuse.InHeader, base string) fuse.Status {
	return fs.change(cancel, in, nil, func() error { return fs.folder.Remove(fs.name(in.NodeId, base), 0) })
}

func (fs *FS) Rmdir(cancel <-chan struct{}, in *fuse.InHeader, base string) fuse.Status {
	return fs.change(cancel, in, nil, func() error { return fs.folder.Remove(fs.name(in.NodeId, base), unix.AT_REMOVEDIR) })
}

func (fs *FS) Rename(cancel <-chan struct{}, in *fuse.RenameIn, from, to string) fuse.Status {
	return fs.change(cancel, &in.InHeader, nil, func() error {
		return fs.folder.Rename(fs.name(in.NodeId, from), fs.name(in.Newdir, to), uint(in.Flags))
	})
}

func (fs *FS) Readlink(cancel <-chan struct{}, in *fuse.InHeader) (target []byte, status fuse.Status) {
	status = fs.do(cancel, func() error {
		buffer := make([]byte, unix.PathMax)
		n, err := unix.Readlinkat(fs.node(in.NodeId).fd, "", buffer)
		target = buffer[:max(n, 0)]
		return err
	})
	return target, status
}

func (fs *FS) OpenDir(cancel <-chan struct{}, in *fuse.OpenIn, out *fuse.OpenOut) fuse.Status {
	return fs.do(cancel, func() error {
		fd, err := unix.Open(fs.path(in.NodeId), unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
		if err != nil {
			return err
		}
		h := fs.newHandle(fd, in.NodeId, callerOf(in.Pid), 0)
		if !h.opener.stranger {
			err = fs.refuseLocked(fd, false)
		}
		if err != nil {
			closeFD(fd)
			return err
		}
		out.Fh = fs.addHandle(h)
		return nil
	})
}

func (fs *FS) ReadDir(cancel <-chan struct{}, in *fuse.ReadIn, out *fuse.DirEntryList) fuse.Status {
	return fs.do(cancel, func() error {
		fd := fs.handle(in.Fh).fd
		if _, err := unix.Seek(fd, int64(in.Offset), unix.SEEK_SET); err != nil {
			return err
		}
		// An empty answer ends the listing, and a signal may cut getdents short right after the hidden name.
		for buffer := make([]byte, 8<<10); ; {
			n, err := unix.Getdents(fd, buffer)
			if n <= 0 {
				return err
			}
			for rest := buffer[:n]; len(rest) > 0; {
				var e fuse.DirEntry
				if rest = rest[e.Parse(rest):]; !volatile.Hidden(e.Name) && !out.AddDirEntry(e) {
					return nil
				}
			}
		}
	})
}

func (fs *FS) ReleaseDir(in *fuse.ReleaseIn) { fs.release(in.Fh, fs.folder) }

func (fs *FS) FsyncDir(cancel <-chan struct{}, in *fuse.FsyncIn) fuse.Status {
	h := fs.handle(in.Fh)
	return fs.run(cancel, h.call(faultlog.Sync, 0, 0), func(decision inject.Decision) error {
		if decision.Errno != 0 {
			return decision.Errno
		}
		fs.folder.SyncFolder(h.node.inode)
		return nil
	})
}
