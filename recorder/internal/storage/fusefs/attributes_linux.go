package fusefs

import (
	"syscall"

	"github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"

	"github.com/stampede/stampede/recorder/internal/storage/volatile"
)

func (fs *FS) GetAttr(cancel <-chan struct{}, in *fuse.GetAttrIn, out *fuse.AttrOut) fuse.Status {
	return fs.do(cancel, func() error { return fs.attributes(in.NodeId, out) })
}

func (fs *FS) attributes(id uint64, out *fuse.AttrOut) error {
	var st syscall.Stat_t
	err := fs.folder.Stat(fs.node(id).fd, &st)
	out.FromStat(&st)
	out.SetTimeout(cacheFor)
	return err
}

func (fs *FS) SetAttr(cancel <-chan struct{}, in *fuse.SetAttrIn, out *fuse.AttrOut) fuse.Status {
	set := func() (err error) {
		fd := fs.node(in.NodeId).fd
		if mode, ok := in.GetMode(); ok {
			err = unix.Chmod(volatile.Path(fd), mode)
		}
		if err == nil && in.Valid&(fuse.FATTR_UID|fuse.FATTR_GID) != 0 {
			// An id that is not given is all ones, as chown wants it.
			user, _ := in.GetUID()
			group, _ := in.GetGID()
			err = unix.Fchownat(fd, "", int(int32(user)), int(int32(group)), unix.AT_EMPTY_PATH)
		}
		if err == nil && in.Valid&fuse.FATTR_KILL_SUIDGID != 0 {
			err = dropSetID(fd)
		}
		if err == nil && in.Valid&fuse.FATTR_SIZE != 0 {
			err = fs.truncate(in)
		}
		if err == nil && in.Valid&(fuse.FATTR_ATIME|fuse.FATTR_MTIME) != 0 {
			err = unix.UtimesNanoAt(unix.AT_FDCWD, volatile.Path(fd), []unix.Timespec{
				timespec(in, fuse.FATTR_ATIME, fuse.FATTR_ATIME_NOW, in.Atime, in.Atimensec),
				timespec(in, fuse.FATTR_MTIME, fuse.FATTR_MTIME_NOW, in.Mtime, in.Mtimensec),
			}, 0)
		}
		if err != nil {
			return err
		}
		return fs.attributes(in.NodeId, out)
	}
	if in.Valid&fuse.FATTR_SIZE != 0 {
		return fs.change(cancel, &in.InHeader, fs.node(in.NodeId), set)
	}
	return fs.do(cancel, set)
}

func timespec(in *fuse.SetAttrIn, given, now uint32, seconds uint64, nanoseconds uint32) unix.Timespec {
	switch {
	case in.Valid&now != 0:
		return unix.Timespec{Nsec: unix.UTIME_NOW}
	case in.Valid&given == 0:
		return unix.Timespec{Nsec: unix.UTIME_OMIT}
	}
	return unix.NsecToTimespec(int64(seconds)*1e9 + int64(nanoseconds))
}

// dropSetID does what the kernel would if the writer were not root, as this process may be.
func dropSetID(fd int) error {
	var st unix.Stat_t
	if err := unix.Fstat(fd, &st); err != nil {
		return err
	}
	mode := st.Mode &^ unix.S_ISUID
	if mode&unix.S_IXGRP != 0 {
		mode &^= unix.S_ISGID
	}
	if mode == st.Mode {
		return nil
	}
	return unix.Chmod(volatile.Path(fd), mode)
}

func (fs *FS) truncate(in *fuse.SetAttrIn) error {
	if id, ok := in.GetFh(); ok && fs.handle(id).file != nil {
		return fs.handle(id).file.Truncate(int64(in.Size))
	}
	fd, err := unix.Open(fs.path(in.NodeId), unix.O_RDWR|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer closeFD(fd)
	if err := fs.refuseLocked(fd, true); err != nil {
		return err
	}
	file, err := fs.folder.File(fd)
	if err != nil {
		return err
	}
	defer fs.folder.Release(file)
	return file.Truncate(int64(in.Size))
}

func (fs *FS) StatFs(cancel <-chan struct{}, _ *fuse.InHeader, out *fuse.StatfsOut) fuse.Status {
	return fs.do(cancel, func() error {
		var st syscall.Statfs_t
		err := syscall.Fstatfs(fs.folder.Root(), &st)
		out.FromStatfsT(&st)
		return err
	})
}

func (fs *FS) GetXAttr(cancel <-chan struct{}, in *fuse.InHeader, name string, value []byte) (uint32, fuse.Status) {
	var n int
	status := fs.do(cancel, func() (err error) {
		n, err = unix.Getxattr(fs.path(in.NodeId), name, value)
		return err
	})
	return uint32(max(n, 0)), status
}

func (fs *FS) ListXAttr(cancel <-chan struct{}, in *fuse.InHeader, names []byte) (uint32, fuse.Status) {
	var n int
	status := fs.do(cancel, func() (err error) {
		n, err = unix.Listxattr(fs.path(in.NodeId), names)
		return err
	})
	return uint32(max(n, 0)), status
}

func (fs *FS) SetXAttr(cancel <-chan struct{}, in *fuse.SetXAttrIn, name string, value []byte) fuse.Status {
	return fs.do(cancel, func() error { return unix.Setxattr(fs.path(in.NodeId), name, value, int(in.Flags)) })
}

func (fs *FS) RemoveXAttr(cancel <-chan struct{}, in *fuse.InHeader, name string) fuse.Status {
	return fs.do(cancel, func() error { return unix.Removexattr(fs.path(in.NodeId), name) })
}
