package hunt

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"time"

	"github.com/rogpeppe/go-internal/lockedfile"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/stampede/stampede/checker"
	"github.com/stampede/stampede/internal/text"
)

const (
	listFile = "bugs.json"
	lockFile = ".lock"
	// maxListBytes is far above the list of any hunt.
	maxListBytes = 64 << 20
)

// folderName is all that a list may name, since the folders of duplicates are removed.
var folderName = regexp.MustCompile(`^(bug|inconclusive)-\d{3,}$`)

// folder is a hunt's output, locked against another hunt.
type folder struct {
	dir    string
	unlock func()
	saved  time.Time
}

// Load reads the folder of a hunt.
func Load(dir string) (*Report, error) {
	f, err := os.Open(filepath.Join(dir, listFile))
	if err != nil {
		return nil, fmt.Errorf("%s is not the folder of a hunt: %w", dir, err)
	}
	defer f.Close()
	stored := newReport()
	if err := json.NewDecoder(io.LimitReader(transform.NewReader(f, unicode.BOMOverride(transform.Nop)), maxListBytes)).Decode(stored); err != nil {
		return nil, fmt.Errorf("%s is damaged, or over %d MiB: %w", f.Name(), maxListBytes>>20, err)
	}
	if slices.ContainsFunc(stored.Bugs, func(b *Bug) bool { return b == nil || !folderName.MatchString(b.Folder) }) ||
		slices.ContainsFunc(stored.Inconclusive, func(u *Undecided) bool { return u == nil || !folderName.MatchString(u.Folder) }) {
		return nil, fmt.Errorf("%s is damaged: an entry names no folder of a hunt's", f.Name())
	}
	tried := stored.Tried
	stored.Tried, stored.dir = map[string]*Tried{}, dir
	for plan, t := range tried {
		if t != nil {
			stored.triedOf(plan).add(t)
		}
	}
	return stored, nil
}

// openFolder takes a folder that is new, empty or an earlier hunt's.
func openFolder(dir string) (*folder, *Report, error) {
	absolute, err := filepath.Abs(dir)
	if err != nil {
		return nil, nil, err
	} else if err := os.MkdirAll(dir, 0o777); err != nil {
		return nil, nil, err
	}
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, nil, err
	} else if len(entries) > 0 && !slices.ContainsFunc(entries, func(e fs.DirEntry) bool { return e.Name() == listFile || len(entries) == 1 && e.Name() == lockFile }) {
		return nil, nil, fmt.Errorf("%s holds other files than a hunt's: name a new folder", dir)
	}
	f := &folder{dir: absolute}
	if f.unlock, err = lock(filepath.Join(dir, lockFile)); err != nil {
		return nil, nil, err
	}
	r, err := Load(dir)
	if errors.Is(err, fs.ErrNotExist) {
		r = newReport()
		err = f.save(r)
	}
	if err != nil {
		f.unlock()
		return nil, nil, err
	}
	return f, r, nil
}

func lock(path string) (unlock func(), err error) {
	const within = 2 * time.Second
	type attempt struct {
		unlock func()
		err    error
	}
	locked := make(chan attempt, 1)
	go func() {
		unlock, err := lockedfile.MutexAt(path).Lock()
		locked <- attempt{unlock, err}
	}()
	select {
	case a := <-locked:
		return a.unlock, a.err
	case <-time.After(within):
		return nil, fmt.Errorf("another hunt is writing to %s: give each its own folder, and merge them", filepath.Dir(path))
	}
}

func (f *folder) save(r *Report) error {
	f.saved = time.Now()
	slices.SortStableFunc(r.Bugs, bySeriousness)
	list, err := json.MarshalIndent(r, "", " ")
	if err != nil {
		return err
	}
	var page bytes.Buffer
	if err := writePage(&page, r); err != nil {
		return err
	}
	return errors.Join(f.replace(listFile, list), f.replace("index.html", page.Bytes()))
}

// replace leaves the old content or the new, whatever happens.
func (f *folder) replace(name string, content []byte) error {
	draft, err := os.Create(filepath.Join(f.dir, "."+name))
	if err != nil {
		return err
	}
	_, err = draft.Write(content)
	if err = errors.Join(err, draft.Sync(), draft.Close()); err != nil {
		return err
	}
	return os.Rename(draft.Name(), filepath.Join(f.dir, name))
}

// create makes the next folder of a kind.
func (f *folder) create(kind string) (name string, err error) {
	for number := 1; ; number++ {
		name = fmt.Sprintf("%s-%03d", kind, number)
		if err := os.Mkdir(filepath.Join(f.dir, name), 0o777); !errors.Is(err, fs.ErrExist) {
			return name, err
		}
	}
}

// keep gives a run a folder, with its log and what it showed.
func (f *folder) keep(kind string, p *process, t trial) (name string, err error) {
	if name, err = f.create(kind); err != nil {
		return "", err
	}
	var readme bytes.Buffer
	p.Log = runLog
	for i := range p.Findings {
		p.Findings[i].Picture = "" // It goes with the scratch folder.
	}
	err = errors.Join(checker.WriteText(&readme, p.Result), checker.WriteCommands(&readme, []checker.Command{{Purpose: "Record a new run with the same seed", Words: t.sharedLine()}}))
	if p.Verdict != checker.Violation && p.complaint != "" {
		fmt.Fprintf(&readme, "\n%s\n", text.Lines(p.complaint))
	}
	err = errors.Join(err, os.WriteFile(filepath.Join(f.dir, name, "README.txt"), readme.Bytes(), 0o666))
	if copyErr := copyFile(filepath.Join(p.dir, runLog), filepath.Join(f.dir, name, runLog)); !errors.Is(copyErr, fs.ErrNotExist) {
		err = errors.Join(err, copyErr)
	}
	return name, err
}

func copyFile(from, to string) error {
	in, err := os.Open(from)
	if err != nil {
		return err
	}
	defer in.Close()
	out, err := os.Create(to)
	if err != nil {
		return err
	}
	_, err = io.Copy(out, in)
	return errors.Join(err, out.Sync(), out.Close())
}

// fill copies the files of from into a folder, in place of any with the same names.
func (f *folder) fill(name, from string) error {
	entries, err := os.ReadDir(from)
	for _, entry := range entries {
		err = errors.Join(err, os.RemoveAll(filepath.Join(f.dir, name, entry.Name())))
	}
	if err != nil {
		return err
	}
	return os.CopyFS(filepath.Join(f.dir, name), os.DirFS(from))
}

func (f *folder) remove(names []string) (err error) {
	for _, name := range names {
		err = errors.Join(err, os.RemoveAll(filepath.Join(f.dir, name)))
	}
	return err
}
