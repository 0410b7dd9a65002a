package volatile

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"
)

// Inode identifies a file or folder. A Folder spans one file system, so the number is enough.
type Inode uint64

// Options say what a cut may take. What it may not is not remembered.
type Options struct {
	Data, Names bool
	// Writeback is needed for FailWriteback.
	Writeback bool
}

// Folder is a tree of real files. Its methods may be called concurrently, but for Cut and Close.
type Folder struct {
	options Options
	root    *os.File
	// clock numbers the changes of all files and names.
	clock atomic.Uint64
	// bufferedBytes is the memory of all undo logs.
	bufferedBytes atomic.Int64

	mu sync.Mutex
	// files holds those that are open for writing or have unsynced changes.
	files  map[Inode]*File
	synced map[Inode]bool
	// failure is the first reason why the folder no longer behaves as it should.
	failure error

	names names
}

// Open takes all that the folder holds to be durable.
func Open(path string, o Options) (*Folder, error) {
	root, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	f := &Folder{options: o, root: root, files: map[Inode]*File{}, synced: map[Inode]bool{}}
	// A run that was killed may have left it.
	if err := f.removeStash(); err != nil {
		return nil, errors.Join(err, root.Close())
	}
	return f, nil
}

// Root is a descriptor of the real folder, which stays valid under a mount.
func (f *Folder) Root() int { return int(f.root.Fd()) }

// Path names what a descriptor refers to, for the calls that take no descriptor.
func Path(fd int) string { return "/proc/self/fd/" + strconv.Itoa(fd) }

// nameOf gives the present path of a descriptor, from the root.
func (f *Folder) nameOf(fd int) string {
	root, _ := os.Readlink(Path(f.Root())) // only a report uses the name
	path, _ := os.Readlink(Path(fd))
	if strings.HasSuffix(path, " (deleted)") {
		// What it was called differs from run to run.
		return "(unnamed)"
	}
	name, _ := filepath.Rel(root, path)
	return name
}

// PathOf gives the present path from the root of a name, or of Dir itself if Base is empty.
func (f *Folder) PathOf(n Name) string { return filepath.Join(f.nameOf(n.Dir), n.Base) }

func stat(dir int, name string) (st unix.Stat_t, err error) {
	err = unix.Fstatat(dir, name, &st, unix.AT_EMPTY_PATH|unix.AT_SYMLINK_NOFOLLOW)
	return st, err
}

func duplicate(fd int) (int, error) { return unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, 0) }

// File returns the file that fd has open for reading and writing. The caller releases it, and keeps fd.
func (f *Folder) File(fd int) (*File, error) {
	st, err := stat(fd, "")
	if err != nil {
		return nil, err
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	file := f.files[Inode(st.Ino)]
	if file == nil {
		if fd, err = duplicate(fd); err != nil {
			return nil, err
		}
		file = &File{folder: f, inode: Inode(st.Ino), fd: fd, log: undoLog{folder: f}}
		f.files[file.inode] = file
	}
	file.users++
	return file, nil
}

// Release ends one use of a file.
func (f *Folder) Release(file *File) {
	f.mu.Lock()
	file.users--
	f.mu.Unlock()
	f.tidy(file.inode)
}

// tidy forgets a file that is not in use, if a cut could take nothing from it.
func (f *Folder) tidy(inode Inode) {
	f.mu.Lock()
	defer f.mu.Unlock()
	file := f.files[inode]
	if file == nil || file.users > 0 {
		return
	}
	if file.log.empty() || file.deleted() {
		file.log.reset()
		file.log.setBuffer(nil)
		_ = unix.Close(file.fd) // every write has reported its own error
		delete(f.files, inode)
	}
}

// UnsyncedBytes is how much has been written to a file since its last sync.
func (f *Folder) UnsyncedBytes(inode Inode) int64 {
	f.mu.Lock()
	defer f.mu.Unlock()
	if file := f.files[inode]; file != nil {
		return file.unsyncedBytes.Load()
	}
	return 0
}

// OthersHaveMore reports whether another file has more UnsyncedBytes than this one.
func (f *Folder) OthersHaveMore(inode Inode) bool {
	own := f.UnsyncedBytes(inode)
	f.mu.Lock()
	defer f.mu.Unlock()
	for other, file := range f.files {
		if other != inode && file.unsyncedBytes.Load() > own {
			return true
		}
	}
	return false
}

// SyncFile makes a file's content and size durable.
func (f *Folder) SyncFile(inode Inode) {
	f.setSynced(inode, true)
	f.change(inode, (*File).sync)
}

// Keep makes all of a file durable. It does not count as synced by its user for it.
func (f *Folder) Keep(inode Inode) { f.change(inode, (*File).forget) }

// change calls apply under the lock of a file, unless the file has nothing to lose.
func (f *Folder) change(inode Inode, apply func(*File)) {
	f.mu.Lock()
	file := f.files[inode]
	if file != nil {
		file.users++
	}
	f.mu.Unlock()
	if file == nil {
		return
	}
	defer f.Release(file)
	file.mu.Lock()
	defer file.mu.Unlock()
	apply(file)
}

// forget makes the changes of a file durable, and releases it.
func (f *Folder) forget(file *File) {
	file.mu.Lock()
	file.forget()
	file.mu.Unlock()
	f.Release(file)
}

func (f *Folder) setSynced(inode Inode, synced bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.synced[inode] = synced
}

func (f *Folder) wasSynced(inode Inode) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.synced[inode]
}

// Remembers reports whether a cut can take anything.
func (f *Folder) Remembers() bool { return f.options.Data || f.options.Names }

// Fail keeps the first error that is the host's, and that the folder's user must not be blamed for.
func (f *Folder) Fail(err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.failure = cmp.Or(f.failure, explain(err))
}

// Failure is what Fail has kept.
func (f *Folder) Failure() error {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.failure
}

func explain(err error) error {
	switch {
	case errors.Is(err, unix.EMFILE), errors.Is(err, unix.ENFILE):
		return fmt.Errorf("more files are in use than one process may have open (%w), and the folder's file system needs a descriptor for each: raise `ulimit -Hn`", err)
	case errors.Is(err, unix.ENOSPC), errors.Is(err, unix.EDQUOT):
		return fmt.Errorf("the real disk is full (%w): make room for the data, and for a copy of all that is overwritten between two syncs", err)
	}
	return err
}

// useAll returns every file, for the caller to release.
func (f *Folder) useAll() []*File {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, file := range f.files {
		file.users++
	}
	return slices.Collect(maps.Values(f.files))
}

// SyncNames makes every create, link, rename and removal durable.
func (f *Folder) SyncNames() {
	f.names.mu.Lock()
	defer f.names.mu.Unlock()
	f.commitNames(func(*nameChange) bool { return true })
}

// Sync makes everything durable. No file counts as synced by its user for it.
func (f *Folder) Sync() {
	f.SyncNames()
	for _, file := range f.useAll() {
		f.forget(file)
	}
}

// Close keeps every change.
func (f *Folder) Close() error {
	f.Sync()
	return errors.Join(f.removeStash(), f.root.Close())
}
