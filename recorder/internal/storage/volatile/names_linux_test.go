package volatile

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/stampede/stampede/internal/faultlog"
)

// tree is the plain statement of the model. It maps a folder and a name to what is there: a folder if
// positive, a file if negative, and nothing if 0. Folder 1 is the root.
type tree map[slot]int

type slot struct {
	folder int
	base   string
}

// step is one call, as what it found in its slots and what it left there.
type step struct {
	before, after tree
	synced        bool
}

func (t tree) apply(s step) bool {
	for at, was := range s.before {
		if t[at] != was {
			return false
		}
	}
	maps.Copy(t, s.after)
	return true
}

var bases = []string{"a", "b", "c"}

func (t tree) list(folder int, prefix string) (paths []string) {
	for _, base := range bases {
		if id := t[slot{folder, base}]; id > 0 && len(prefix) < 40 {
			paths = append(append(paths, prefix+base+"/"), t.list(id, prefix+base+"/")...)
		} else if id < 0 {
			paths = append(paths, fmt.Sprint(prefix, base, id))
		}
	}
	return paths
}

// listReal lists a folder as tree.list does. A file holds its own number.
func listReal(t *testing.T, dir, prefix string) (paths []string) {
	t.Helper()
	entries, err := os.ReadDir(dir)
	must(t, err)
	for _, e := range entries {
		if path := filepath.Join(dir, e.Name()); !e.IsDir() {
			paths = append(paths, prefix+e.Name()+string(content(t, path)))
		} else if !Hidden(e.Name()) {
			paths = append(append(paths, prefix+e.Name()+"/"), listReal(t, path, prefix+e.Name()+"/")...)
		}
	}
	return paths
}

// namer makes random calls, on the real folder and on the tree.
type namer struct {
	t      *testing.T
	folder *Folder
	random *rand.Rand
	now    tree
	steps  []step
	fds    map[int]int
	last   int
}

func (n *namer) pick() (slot, Name) {
	at := slot{1, bases[n.random.IntN(len(bases))]}
	for n.now[at] > 0 && n.random.IntN(3) > 0 {
		at = slot{n.now[at], bases[n.random.IntN(len(bases))]}
	}
	return at, Name{n.fds[at.folder], at.base}
}

func (n *namer) open(name Name) int {
	fd, err := n.folder.Lookup(name)
	must(n.t, err)
	n.t.Cleanup(func() { _ = unix.Close(fd) })
	return fd
}

func (n *namer) call() {
	at, name := n.pick()
	to, toName := n.pick()
	n.last++
	var err error
	var after tree
	switch n.random.IntN(9) {
	case 0, 1:
		after, err = tree{at: -n.last}, n.folder.Create(name, func() error {
			if n.now[at] != 0 {
				return unix.EEXIST
			}
			return os.WriteFile(Path(name.Dir)+"/"+name.Base, fmt.Append(nil, -n.last), 0o600)
		})
	case 2:
		if after, err = (tree{at: n.last}), n.folder.Create(name, func() error { return unix.Mkdirat(name.Dir, name.Base, 0o700) }); err == nil {
			n.fds[n.last] = n.open(name)
		}
	case 3:
		after, err = tree{at: 0}, n.folder.Remove(name, n.random.IntN(2)*unix.AT_REMOVEDIR)
	case 4, 5:
		if after, err = (tree{at: 0, to: n.now[at]}), n.folder.Rename(name, toName, 0); n.now[at] == n.now[to] {
			return
		}
	case 6:
		after, err = tree{at: n.now[to], to: n.now[at]}, n.folder.Rename(name, toName, unix.RENAME_EXCHANGE)
	case 7:
		if n.now[at] >= 0 {
			return
		}
		after, err = tree{to: n.now[at]}, n.folder.Link(n.open(name), toName)
	default:
		n.sync(at.folder)
		return
	}
	if err != nil {
		return
	}
	s := step{before: tree{}, after: after}
	for at := range after {
		s.before[at] = n.now[at]
	}
	n.now.apply(s)
	n.steps = append(n.steps, s)
}

func (n *namer) sync(folder int) {
	st, err := stat(n.fds[folder], "")
	must(n.t, err)
	n.folder.SyncFolder(Inode(st.Ino))
	for i, s := range n.steps {
		for at := range s.after {
			n.steps[i].synced = n.steps[i].synced || at.folder == folder
		}
	}
}

// explains reports whether some of the steps, with all that were synced, lead from a tree to the listing.
func explains(from tree, steps []step, listing []string) bool {
	if len(steps) == 0 {
		return slices.Equal(from.list(1, ""), listing)
	}
	next := maps.Clone(from)
	return next.apply(steps[0]) && explains(next, steps[1:], listing) || !steps[0].synced && explains(from, steps[1:], listing)
}

func TestLostNamesAgreeWithThePlainModel(t *testing.T) {
	lost := 0
	for seed := range uint64(400) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			dir := t.TempDir()
			f := openFolder(t, dir)
			n := &namer{t: t, folder: f, random: rand.New(rand.NewPCG(seed, 2)), now: tree{}, fds: map[int]int{1: f.Root()}, last: 1}
			for range 25 {
				n.call()
			}
			f.Sync()
			durable := maps.Clone(n.now)
			for n.steps = nil; len(n.steps) < 8; {
				n.call()
			}
			if got, want := listReal(t, dir, ""), n.now.list(1, ""); !slices.Equal(got, want) {
				t.Fatalf("before the cut: got %v, want %v", got, want)
			}
			style := []faultlog.Style{faultlog.LoseAll, faultlog.LoseSome, faultlog.LoseSome, faultlog.LoseNewest}[seed%4]
			lost += len(cut(t, f, style, seed))
			got := listReal(t, dir, "")
			if style == faultlog.LoseAll && !slices.ContainsFunc(n.steps, func(s step) bool { return s.synced }) {
				n.steps = nil
			}
			if !explains(durable, n.steps, got) {
				t.Errorf("%v does not follow from %v by %v", got, durable, n.steps)
			}
			if left, _ := os.ReadDir(filepath.Join(dir, stashName)); len(left) > 0 {
				t.Errorf("the stash still holds %v", left)
			}
		})
	}
	if lost < 200 {
		t.Errorf("only %d folders lost a name", lost)
	}
}

func TestAReplacedFileComesBackWithoutItsUnsyncedData(t *testing.T) {
	dir := t.TempDir()
	must(t, os.Mkdir(filepath.Join(dir, "other"), 0o700))
	must(t, os.WriteFile(filepath.Join(dir, "map"), []byte("old"), 0o600))
	must(t, os.WriteFile(filepath.Join(dir, "next"), []byte("new"), 0o600))
	f := openFolder(t, dir)
	write(t, openFile(t, f, filepath.Join(dir, "map")), []byte("dirty"), 0)
	must(t, f.Rename(Name{f.Root(), "next"}, Name{f.Root(), "map"}, 0))
	other, err := stat(f.Root(), "other")
	must(t, err)
	f.SyncFolder(Inode(other.Ino))

	want := []Loss{{Name: "./", Changes: 1, NeverSynced: true}, {Name: "map", Changes: 1, Bytes: 5, NeverSynced: true}}
	if losses := cut(t, f, faultlog.LoseAll, 1); !reflect.DeepEqual(losses, want) {
		t.Errorf("lost %+v, want %+v", losses, want)
	}
	if got := listReal(t, dir, ""); !slices.Equal(got, []string{"mapold", "nextnew", "other/"}) {
		t.Errorf("the folder holds %v", got)
	}
}
