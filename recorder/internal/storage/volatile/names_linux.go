package volatile

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/stampede/stampede/internal/faultlog"
)

// maxPendingNames bounds the descriptors that a server which never syncs a folder can use up. Past it, the older half is durable.
const maxPendingNames = 1000

// Name is an entry of a folder. Any descriptor of the folder will do.
type Name struct {
	Dir  int
	Base string
}

// heldName is a Name with a descriptor of its own.
type heldName struct {
	Name
	folder Inode
}

type nameKey struct {
	folder Inode
	base   string
}

// nameChange is a create (to alone), a removal (from alone) or a rename.
type nameChange struct {
	number   uint64
	from, to *heldName
	// ofFolder says that a folder was made, moved or removed.
	ofFolder, exchange bool
	// stashed is what lost its name, if anything did.
	stashed Inode
}

func (c *nameChange) names() []*heldName {
	return slices.DeleteFunc([]*heldName{c.from, c.to}, func(n *heldName) bool { return n == nil })
}

func (c *nameChange) close() {
	for _, n := range c.names() {
		_ = unix.Close(n.Dir) // nothing was written through it
	}
}

type names struct {
	// mu is held for reading by a lookup, since replacing a name takes two steps.
	mu      sync.RWMutex
	pending []*nameChange
	stash   stash
}

// Lookup opens a name with O_PATH.
func (f *Folder) Lookup(n Name) (int, error) {
	if Hidden(n.Base) {
		return 0, unix.ENOENT
	}
	f.names.mu.RLock()
	defer f.names.mu.RUnlock()
	return unix.Openat(n.Dir, n.Base, unix.O_PATH|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
}

// Create calls create, which must give the name to a new file or folder.
func (f *Folder) Create(n Name, create func() error) error {
	return f.changeNames(nil, &n, func(c *nameChange) error {
		if err := create(); err != nil {
			return err
		}
		st, err := stat(n.Dir, n.Base)
		c.ofFolder = isFolder(st)
		// The inode's number may have been another file's.
		f.setSynced(Inode(st.Ino), false)
		return err
	})
}

// Link gives a further name to the file that fd refers to.
func (f *Folder) Link(fd int, n Name) error {
	return f.changeNames(nil, &n, func(*nameChange) error {
		return unix.Linkat(unix.AT_FDCWD, Path(fd), n.Dir, n.Base, unix.AT_SYMLINK_FOLLOW)
	})
}

// Remove is unlinkat.
func (f *Folder) Remove(n Name, flags int) error {
	return f.changeNames(&n, nil, func(c *nameChange) error {
		st, err := stat(n.Dir, n.Base)
		if err != nil {
			return err
		}
		if c.ofFolder = isFolder(st); f.options.Names && c.ofFolder == (flags == unix.AT_REMOVEDIR) {
			return f.stashAway(n, st, c)
		}
		defer f.tidy(Inode(st.Ino))
		return unix.Unlinkat(n.Dir, n.Base, flags)
	})
}

// Rename is renameat2.
func (f *Folder) Rename(from, to Name, flags uint) error {
	if flags&^(unix.RENAME_NOREPLACE|unix.RENAME_EXCHANGE) != 0 {
		return unix.EINVAL
	}
	return f.changeNames(&from, &to, func(c *nameChange) error {
		moved, err := stat(from.Dir, from.Base)
		if err != nil {
			return err
		}
		old, err := stat(to.Dir, to.Base)
		replaces := err == nil && flags == 0
		c.ofFolder, c.exchange = isFolder(moved) || isFolder(old), flags == unix.RENAME_EXCHANGE
		if replaces && moved.Ino == old.Ino {
			return errNoChange
		}
		if replaces && f.options.Names && isFolder(moved) == isFolder(old) {
			if err := f.stashAway(to, old, c); err != nil {
				return err
			}
		}
		if err = rename(from, to, flags); err != nil && c.stashed != 0 {
			return errors.Join(err, f.unstash(c, to))
		}
		f.tidy(Inode(old.Ino))
		return err
	})
}

// errNoChange is the success of a call that left nothing to undo.
var errNoChange = errors.New("no change")

func isFolder(st unix.Stat_t) bool { return st.Mode&unix.S_IFMT == unix.S_IFDIR }

func rename(from, to Name, flags uint) error {
	return unix.Renameat2(from.Dir, from.Base, to.Dir, to.Base, flags)
}

func (f *Folder) changeNames(from, to *Name, apply func(*nameChange) error) (err error) {
	if to != nil && Hidden(to.Base) {
		return unix.EPERM
	}
	f.names.mu.Lock()
	defer f.names.mu.Unlock()
	c := &nameChange{number: f.clock.Add(1)}
	if c.from, err = hold(from); err == nil {
		c.to, err = hold(to)
	}
	if err == nil {
		err = apply(c)
	}
	if err != nil || !f.options.Names {
		if c.close(); errors.Is(err, errNoChange) {
			return nil
		}
		return err
	}
	if f.names.pending = append(f.names.pending, c); len(f.names.pending) > maxPendingNames {
		middle := f.names.pending[maxPendingNames/2].number
		f.commitNames(func(c *nameChange) bool { return c.number < middle })
	}
	return nil
}

func hold(n *Name) (*heldName, error) {
	if n == nil {
		return nil, nil //nolint:nilnil // A create or a removal has one name only.
	}
	st, err := stat(n.Dir, "")
	if err != nil {
		return nil, err
	}
	dir, err := duplicate(n.Dir)
	if err != nil {
		return nil, err
	}
	return &heldName{Name{dir, n.Base}, Inode(st.Ino)}, nil
}

// SyncFolder makes the changes to a folder's entries durable.
func (f *Folder) SyncFolder(folder Inode) {
	f.setSynced(folder, true)
	f.names.mu.Lock()
	defer f.names.mu.Unlock()
	f.commitNames(func(c *nameChange) bool {
		return slices.ContainsFunc(c.names(), func(n *heldName) bool { return n.folder == folder })
	})
}

// commitNames makes the chosen changes durable, and those that they build on. No
// file system would keep a rename without the create before it, a move without
// the folder that it leads to, or a folder's removal without that of its entries.
func (f *Folder) commitNames(chosen func(*nameChange) bool) {
	var left []*nameChange
	touched := map[nameKey]bool{}
	needFolders, needAll := false, false
	for _, c := range slices.Backward(f.names.pending) {
		needed := slices.ContainsFunc(c.names(), func(n *heldName) bool { return touched[nameKey{n.folder, n.Base}] })
		if !needed && !needAll && (!needFolders || !c.ofFolder) && !chosen(c) {
			left = append(left, c)
			continue
		}
		for _, n := range c.names() {
			touched[nameKey{n.folder, n.Base}] = true
		}
		needAll = needAll || c.ofFolder && c.from != nil
		needFolders = needFolders || c.from != nil && c.to != nil && c.from.folder != c.to.folder
		f.discardStashed(c)
		c.close()
	}
	slices.Reverse(left)
	f.names.pending = left
}

func (f *Folder) cutNames(choice *choice) (losses []Loss, err error) {
	f.names.mu.Lock()
	defer f.names.mu.Unlock()
	f.commitNames(func(c *nameChange) bool {
		n := cmp.Or(c.to, c.from)
		return !choice.drops(pieceOf(f.PathOf(n.Name), faultlog.Name), nil, c.number)
	})
	index := map[Inode]int{}
	for _, c := range slices.Backward(f.names.pending) {
		n := cmp.Or(c.to, c.from)
		if _, listed := index[n.folder]; !listed {
			index[n.folder] = len(losses)
			losses = append(losses, Loss{Name: f.nameOf(n.Dir) + "/", NeverSynced: !f.wasSynced(n.folder)})
		}
		loss := &losses[index[n.folder]]
		loss.Changes++
		if failure := f.undoName(c); failure != nil {
			err = errors.Join(err, fmt.Errorf("%s%s: %w", loss.Name, n.Base, failure))
		}
		c.close()
	}
	f.names.pending = nil
	return losses, err
}

func (f *Folder) undoName(c *nameChange) error {
	switch {
	case c.from == nil:
		// A new folder takes with it what was made in it.
		return os.RemoveAll(Path(c.to.Dir) + "/" + c.to.Base)
	case c.to == nil:
		return f.unstash(c, c.from.Name)
	case c.exchange:
		return rename(c.to.Name, c.from.Name, unix.RENAME_EXCHANGE)
	}
	if err := rename(c.to.Name, c.from.Name, 0); err != nil || c.stashed == 0 {
		return err
	}
	return f.unstash(c, c.to.Name)
}
