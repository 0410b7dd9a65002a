package volatile

import (
	"errors"
	"io"
	"os"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"
)

// stashName is the folder, in the root, that holds what was removed but may come back.
// A descriptor would not do, since a file without a name cannot be given one again.
const stashName = ".stampede-unsynced"

type stash struct {
	dir *os.File
	// links counts each inode's names in it.
	links map[Inode]uint32
}

// Hidden reports whether a name is the Folder's own, which its user must not see.
func Hidden(base string) bool { return base == stashName }

// Stat is fstat, without the links that only the Folder holds.
func (f *Folder) Stat(fd int, st *syscall.Stat_t) error {
	f.names.mu.RLock()
	defer f.names.mu.RUnlock()
	if err := syscall.Fstat(fd, st); err != nil {
		return err
	}
	for range f.names.stash.links[Inode(st.Ino)] {
		if st.Nlink--; st.Mode&unix.S_IFMT == unix.S_IFDIR {
			st.Nlink = 0
		}
	}
	return nil
}

func (f *Folder) stashed(c *nameChange) Name {
	return Name{int(f.names.stash.dir.Fd()), strconv.FormatUint(c.number, 10)}
}

// stashAway removes a name so that it can be put back.
func (f *Folder) stashAway(n Name, st unix.Stat_t, c *nameChange) error {
	if isFolder(st) {
		if err := requireEmpty(n); err != nil {
			return err
		}
	}
	s := &f.names.stash
	if s.dir == nil {
		if err := unix.Mkdirat(f.Root(), stashName, 0o700); err != nil {
			return err
		}
		dir, err := os.OpenFile(Path(f.Root())+"/"+stashName, unix.O_DIRECTORY|unix.O_NOFOLLOW, 0)
		if err != nil {
			return err
		}
		*s = stash{dir, map[Inode]uint32{}}
	}
	if err := rename(n, f.stashed(c), 0); err != nil {
		return err
	}
	c.stashed = Inode(st.Ino)
	s.links[c.stashed]++
	return nil
}

func requireEmpty(n Name) error {
	dir, err := os.Open(Path(n.Dir) + "/" + n.Base)
	if err != nil {
		return err
	}
	defer dir.Close()
	if _, err := dir.Readdirnames(1); !errors.Is(err, io.EOF) {
		return unix.ENOTEMPTY
	}
	return nil
}

func (s *stash) release(inode Inode) {
	if s.links[inode]--; s.links[inode] == 0 {
		delete(s.links, inode)
	}
}

func (f *Folder) unstash(c *nameChange, to Name) error {
	f.names.stash.release(c.stashed)
	return rename(f.stashed(c), to, 0)
}

// discardStashed completes a removal that has become durable.
func (f *Folder) discardStashed(c *nameChange) {
	if c.stashed == 0 {
		return
	}
	n := f.stashed(c)
	if err := os.Remove(Path(n.Dir) + "/" + n.Base); err != nil {
		f.Fail(err)
	}
	f.names.stash.release(c.stashed)
	f.tidy(c.stashed)
}

func (f *Folder) removeStash() error {
	if dir := f.names.stash.dir; dir != nil {
		_ = dir.Close() // nothing was written through it
	}
	return os.RemoveAll(Path(f.Root()) + "/" + stashName)
}
