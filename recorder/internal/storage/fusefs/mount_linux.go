package fusefs

import (
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"os/exec"
	"strings"
	"sync"

	"github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"

	"github.com/stampede/stampede/recorder/internal/storage/inject"
	"github.com/stampede/stampede/recorder/internal/storage/volatile"
)

// Type is what the kernel's list of mounts calls this file system.
const Type = "fuse." + subtype

const (
	subtype = "stampede"
	// maxBackground bounds the asynchronous requests in flight.
	maxBackground = 256
)

// FS is one mount.
type FS struct {
	fuse.RawFileSystem
	folder   *volatile.Folder
	injector *inject.Injector
	server   *fuse.Server
	// uncached says that reads and writes bypass the kernel's page cache.
	uncached bool
	usage    *Usage
	marker   marker
	probing  sync.Mutex
	gate
	table
}

// Parts are what outlives a mount.
type Parts struct {
	Folder   *volatile.Folder
	Injector *inject.Injector
	Usage    *Usage
	// Watcher is nil if the folder loses nothing, so that sync and syncfs do not matter.
	Watcher *SyncWatcher
}

// Mount covers the folder at path.
func Mount(path string, p Parts) (*FS, error) {
	folder := p.Folder
	var st unix.Stat_t
	if err := unix.Fstat(folder.Root(), &st); err != nil {
		return nil, err
	}
	root := &node{fd: folder.Root(), inode: volatile.Inode(st.Ino)}
	fs := &FS{RawFileSystem: fuse.NewDefaultRawFileSystem(), folder: folder, injector: p.Injector, usage: p.Usage, marker: marker{watcher: p.Watcher}, table: newTable(root)}
	options := &fuse.MountOptions{
		Name: subtype, FsName: subtype, DirectMount: true, Options: []string{"default_permissions"},
		// Only root could give the files of another user to that user.
		AllowOther:    os.Geteuid() == 0,
		MaxBackground: maxBackground, MaxWrite: fuse.MAX_KERNEL_WRITE,
		ExplicitDataCacheControl: true, DisableReadDirPlus: true, DisableSplice: true, EnableAcl: true,
		// Without KILLPRIV, the kernel asks for an extended attribute before every write.
		ExtraCapabilities: fuse.CAP_ASYNC_DIO | fuse.CAP_DONT_MASK | fuse.CAP_DIRECT_IO_ALLOW_MMAP | fuse.CAP_HANDLE_KILLPRIV_V2,
		// It would log each reply to a server that has been killed.
		Logger: log.New(io.Discard, "", 0),
		// An EIO that nobody meant would be blamed on the server.
		PanicHandler: func(cause any) fuse.Status { panic(cause) },
	}
	var err error
	if fs.server, err = fuse.NewServer(fs, path, options); err != nil {
		return nil, explain(err)
	}
	// The page cache would hide reads from the faults, line up the writes to a file, and follow a
	// synchronous write with a sync of all of it. Old kernels need it for mmap.
	fs.uncached = fs.server.KernelSettings().Flags64()&fuse.CAP_DIRECT_IO_ALLOW_MMAP != 0
	go fs.server.Serve()
	if p.Watcher != nil {
		if err := fs.watchSyncs(path); err != nil {
			return nil, errors.Join(err, Unmount(path))
		}
	}
	return fs, nil
}

// explain says what a failed mount needs.
func explain(err error) error {
	device, denied := os.OpenFile("/dev/fuse", os.O_RDWR, 0)
	if denied == nil {
		_ = device.Close() // nothing was written
	}
	switch {
	case errors.Is(denied, os.ErrNotExist), errors.Is(denied, unix.ENODEV):
		return fmt.Errorf("this system has no FUSE (%w): run `modprobe fuse`, or give the container --device /dev/fuse --cap-add SYS_ADMIN", denied)
	case denied != nil:
		return fmt.Errorf("this user may not use FUSE (%w): run as root, or have root run `chmod 666 /dev/fuse`", denied)
	case os.Geteuid() == 0:
		return errors.New("mounting was refused, although this is root: give the container --cap-add SYS_ADMIN, and --security-opt apparmor=unconfined")
	case errors.Is(err, exec.ErrNotFound), errors.Is(err, os.ErrNotExist):
		return errors.New("an ordinary user needs fusermount3: install the package fuse3, or run as root")
	}
	return fmt.Errorf("%s: an ordinary user needs to own the folder, and fusermount3 must be setuid root", strings.TrimSpace(err.Error()))
}

// Unmount takes the mount at path away, even if it is in use or its process has died.
func Unmount(path string) error {
	err := unix.Unmount(path, unix.MNT_DETACH|unix.UMOUNT_NOFOLLOW)
	if !errors.Is(err, unix.EPERM) {
		return os.NewSyscallError("umount", err)
	}
	if output, err := exec.Command("fusermount3", "-u", "-z", "--", path).CombinedOutput(); err != nil {
		return fmt.Errorf("fusermount3 -u: %w: %s", err, strings.TrimSpace(string(output)))
	}
	return nil
}

// OnUnmount is called when the kernel has let go of the mount.
func (fs *FS) OnUnmount() { fs.closeAll(fs.folder) }
