package fusefs

import (
	"os"
	"syscall"
	"time"

	"github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"

	"github.com/stampede/stampede/recorder/internal/storage/inject"
	"github.com/stampede/stampede/recorder/internal/storage/volatile"
)

// cacheFor is long, since every change goes through the kernel that caches.
const cacheFor = time.Minute

// Lookup implements fuse.RawFileSystem, as do the other exported methods that take a channel.
func (fs *FS) Lookup(cancel <-chan struct{}, in *fuse.InHeader, base string, out *fuse.EntryOut) fuse.Status {
	return fs.do(cancel, func() error { return fs.lookup(fs.name(in.NodeId, base), out) })
}

func (fs *FS) lookup(name volatile.Name, out *fuse.EntryOut) error {
	fd, err := fs.folder.Lookup(name)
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

// create adds a name with the given function, and then calls opened, if that is not nil.
func (fs *FS) create(cancel <-chan struct{}, in *fuse.InHeader, base string, out *fuse.EntryOut, add func(volatile.Name) error, opened func() error) fuse.Status {
	return fs.deal(cancel, inject.Request{Call: inject.Create}, func(inject.Fate) error {
		name := fs.name(in.NodeId, base)
		err := fs.folder.Create(name, func() error { return add(name) })
		if err == nil {
			err = fs.lookup(name, out)
		}
		if err == nil && opened != nil {
			err = opened()
		}
		return err
	})
}

// asCaller makes a new file the caller's, if this process is root.
func asCaller(in *fuse.InHeader, add func(volatile.Name) error) func(volatile.Name) error {
	return func(n volatile.Name) error {
		if err := add(n); err != nil || os.Geteuid() != 0 {
			return err
		}
		var parent unix.Stat_t
		if err := unix.Fstat(n.Dir, &parent); err != nil {
			return err
		}
		group := int(in.Gid)
		if parent.Mode&unix.S_ISGID != 0 {
			group = -1
		}
		return unix.Fchownat(n.Dir, n.Base, int(in.Uid), group, unix.AT_SYMLINK_NOFOLLOW)
	}
}

func (fs *FS) Create(cancel <-chan struct{}, in *fuse.CreateIn, base string, out *fuse.CreateOut) fuse.Status {
	var fd int
	add := func(n volatile.Name) (err error) {
		fd, err = unix.Openat(n.Dir, n.Base, unix.O_CREAT|unix.O_EXCL|unix.O_RDWR|unix.O_CLOEXEC, in.Mode)
		return err
	}
	return fs.create(cancel, &in.InHeader, base, &out.EntryOut, asCaller(&in.InHeader, add), func() error {
		return fs.opened(fd, fs.node(out.NodeId), true, &out.OpenOut)
	})
}

func (fs *FS) Mknod(cancel <-chan struct{}, in *fuse.MknodIn, base string, out *fuse.EntryOut) fuse.Status {
	add := func(n volatile.Name) error { return unix.Mknodat(n.Dir, n.Base, in.Mode, int(in.Rdev)) }
	return fs.create(cancel, &in.InHeader, base, out, asCaller(&in.InHeader, add), nil)
}

func (fs *FS) Mkdir(cancel <-chan struct{}, in *fuse.MkdirIn, base string, out *fuse.EntryOut) fuse.Status {
	add := func(n volatile.Name) error { return unix.Mkdirat(n.Dir, n.Base, in.Mode) }
	return fs.create(cancel, &in.InHeader, base, out, asCaller(&in.InHeader, add), nil)
}

func (fs *FS) Symlink(cancel <-chan struct{}, in *fuse.InHeader, target, base string, out *fuse.EntryOut) fuse.Status {
	add := func(n volatile.Name) error { return unix.Symlinkat(target, n.Dir, n.Base) }
	return fs.create(cancel, in, base, out, asCaller(in, add), nil)
}

func (fs *FS) Link(cancel <-chan struct{}, in *fuse.LinkIn, base string, out *fuse.EntryOut) fuse.Status {
	return fs.create(cancel, &in.InHeader, base, out, func(n volatile.Name) error {
		return unix.Linkat(unix.AT_FDCWD, fs.path(in.Oldnodeid), n.Dir, n.Base, unix.AT_SYMLINK_FOLLOW)
	}, nil)
}

func (fs *FS) Unlink(cancel <-chan struct{}, in *fuse.InHeader, base string) fuse.Status {
	return fs.do(cancel, func() error { return fs.folder.Remove(fs.name(in.NodeId, base), 0) })
}

func (fs *FS) Rmdir(cancel <-chan struct{}, in *fuse.InHeader, base string) fuse.Status {
	return fs.do(cancel, func() error { return fs.folder.Remove(fs.name(in.NodeId, base), unix.AT_REMOVEDIR) })
}

func (fs *FS) Rename(cancel <-chan struct{}, in *fuse.RenameIn, from, to string) fuse.Status {
	return fs.do(cancel, func() error {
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
		if err == nil {
			out.Fh = fs.addHandle(&handle{fd: fd})
		}
		return err
	})
}

func (fs *FS) ReadDir(cancel <-chan struct{}, in *fuse.ReadIn, out *fuse.DirEntryList) fuse.Status {
	return fs.do(cancel, func() error {
		fd := fs.handle(in.Fh).fd
		if _, err := unix.Seek(fd, int64(in.Offset), unix.SEEK_SET); err != nil {
			return err
		}
		buffer := make([]byte, 8<<10)
		n, err := unix.Getdents(fd, buffer)
		for rest := buffer[:max(n, 0)]; len(rest) > 0; {
			var e fuse.DirEntry
			if rest = rest[e.Parse(rest):]; !volatile.Hidden(e.Name) && !out.AddDirEntry(e) {
				break
			}
		}
		return err
	})
}

func (fs *FS) ReleaseDir(in *fuse.ReleaseIn) { fs.release(in.Fh, fs.folder) }

func (fs *FS) FsyncDir(cancel <-chan struct{}, in *fuse.FsyncIn) fuse.Status {
	return fs.deal(cancel, inject.Request{Call: inject.Sync}, func(inject.Fate) error {
		var st unix.Stat_t
		err := unix.Fstat(fs.handle(in.Fh).fd, &st)
		if err == nil {
			fs.folder.SyncFolder(volatile.Inode(st.Ino))
		}
		return err
	})
}
