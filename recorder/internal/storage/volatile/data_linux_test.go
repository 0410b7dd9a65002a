package volatile

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/stampede/stampede/internal/faultlog"
)

const (
	sectorBytes = 512
	spanBytes   = 5 * pageBytes
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func openFolder(t testing.TB, dir string) *Folder {
	t.Helper()
	f, err := Open(dir, Options{Data: true, Names: true})
	must(t, err)
	t.Cleanup(func() { must(t, f.Close()) })
	return f
}

func openFile(t testing.TB, f *Folder, path string) *File {
	t.Helper()
	opened, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o600)
	must(t, err)
	defer opened.Close()
	file, err := f.File(int(opened.Fd()))
	must(t, err)
	t.Cleanup(func() { f.Release(file) })
	return file
}

func write(t testing.TB, file *File, p []byte, offset int) {
	t.Helper()
	_, err := file.WriteAt(p, int64(offset))
	must(t, err)
}

func cut(t testing.TB, f *Folder, style faultlog.Style, seed uint64) []Loss {
	t.Helper()
	_, losses, err := f.Cut(faultlog.Cut{Style: style, Seed: seed}, sectorBytes)
	must(t, err)
	return losses
}

// styleOf favours the style that has the most outcomes.
func styleOf(seed uint64) faultlog.Style {
	return []faultlog.Style{faultlog.LoseAll, faultlog.LoseNone, faultlog.LoseNewest, faultlog.LoseOneFile, faultlog.LoseSome}[min(seed%7, 4)]
}

func content(t testing.TB, path string) []byte {
	t.Helper()
	b, err := os.ReadFile(path)
	must(t, err)
	return b
}

// history is the plain statement of the model: every state of a file since its last sync.
type history struct {
	path   string
	file   *File
	states [][]byte
	// first is, for each sector, the oldest state that it may go back to.
	first map[int]int
	// firstSize is the same for the size, and shrunk says that a truncation is not durable.
	firstSize int
	shrunk    bool
}

func sectorOf(state []byte, sector int) (s [sectorBytes]byte) {
	copy(s[:], state[min(sector*sectorBytes, len(state)):])
	return s
}

func (h *history) synced(t *testing.T) {
	t.Helper()
	h.states, h.first, h.firstSize, h.shrunk = [][]byte{content(t, h.path)}, map[int]int{}, 0, false
}

// step makes one random call.
func (h *history) step(t *testing.T, f *Folder, random *rand.Rand) {
	t.Helper()
	unit := []int{1, sectorBytes, pageBytes}[random.IntN(3)]
	offset := random.IntN(spanBytes/unit) * unit
	length := (1 + random.IntN((spanBytes-offset)/unit)) * unit
	if random.IntN(2) == 0 {
		length = unit
	}
	data := bytes.Repeat([]byte{byte(random.IntN(8) * random.IntN(32))}, length)
	kind := random.IntN(12)
	switch kind {
	case 0:
		f.SyncFile(h.file.inode)
		h.synced(t)
		return
	case 1:
		_, err := h.file.WriteDurably(data, int64(offset))
		must(t, err)
	case 2:
		must(t, h.file.Truncate(int64(offset)))
	case 3:
		must(t, h.file.AllocateDurably(unix.FALLOC_FL_PUNCH_HOLE|unix.FALLOC_FL_KEEP_SIZE, int64(offset), int64(length)))
	case 4, 6:
		must(t, h.file.Allocate(unix.FALLOC_FL_PUNCH_HOLE|unix.FALLOC_FL_KEEP_SIZE, int64(offset), int64(length)))
	case 5:
		// Not every file system has each mode.
		if err := h.file.Allocate([]uint32{0, unix.FALLOC_FL_ZERO_RANGE}[random.IntN(2)], int64(offset), int64(length)); !errors.Is(err, unix.EOPNOTSUPP) {
			must(t, err)
		}
	default:
		write(t, h.file, data, offset)
	}
	h.states = append(h.states, content(t, h.path))
	last := len(h.states) - 1
	h.shrunk = h.shrunk || len(h.states[last]) < len(h.states[last-1])
	if kind != 1 && kind != 3 {
		return
	}
	if h.shrunk {
		h.synced(t)
		return
	}
	h.firstSize = last
	for sector := offset / sectorBytes; sector*sectorBytes < offset+length; sector++ {
		h.first[sector] = len(h.states) - 1
	}
}

// allows reports whether a cut may leave got, if each sector and the size go back to states between oldest and newest.
func (h *history) allows(got []byte, oldest, newest int) bool {
	if !slices.ContainsFunc(h.states[max(oldest, h.firstSize):max(newest, h.firstSize)+1], func(s []byte) bool { return len(s) == len(got) }) {
		return false
	}
	for sector := 0; sector*sectorBytes < len(got); sector++ {
		seen := got[sector*sectorBytes : min((sector+1)*sectorBytes, len(got))]
		if !slices.ContainsFunc(h.states[max(oldest, h.first[sector]):max(newest, h.first[sector])+1], func(s []byte) bool {
			had := sectorOf(s, sector)
			return bytes.HasPrefix(had[:], seen)
		}) {
			return false
		}
	}
	return true
}

func (h *history) check(t *testing.T, style faultlog.Style) (ok, changed bool) {
	t.Helper()
	got, last := content(t, h.path), len(h.states)-1
	switch style {
	case faultlog.LoseAll:
		ok = h.allows(got, 0, 0)
	case faultlog.LoseNone:
		ok = h.allows(got, last, last)
	case faultlog.LoseOneFile:
		ok = h.allows(got, 0, 0) || h.allows(got, last, last)
	case faultlog.LoseNewest:
		for i := range h.states {
			ok = ok || h.allows(got, i, i)
		}
	case faultlog.LoseSome:
		ok = h.allows(got, 0, last)
	}
	return ok, !bytes.Equal(got, h.states[last])
}

func TestCutsAgreeWithThePlainModel(t *testing.T) {
	dir := t.TempDir()
	f := openFolder(t, dir)
	var histories []*history
	for _, name := range []string{"a", "b"} {
		h := &history{path: filepath.Join(dir, name)}
		h.file = openFile(t, f, h.path)
		h.synced(t)
		histories = append(histories, h)
	}
	changes := map[faultlog.Style]int{}
	for seed := range uint64(1500) {
		random, style := rand.New(rand.NewPCG(seed, 1)), styleOf(seed)
		for range 1 + random.IntN(16) {
			histories[random.IntN(2)].step(t, f, random)
		}
		losses := cut(t, f, style, seed)
		for _, h := range histories {
			ok, changed := h.check(t, style)
			listed := slices.ContainsFunc(losses, func(l Loss) bool { return l.Name == filepath.Base(h.path) })
			if !ok || changed && !listed {
				t.Fatalf("seed %d, style %s: %s is allowed: %v, changed: %v, among the losses: %v", seed, style, h.path, ok, changed, listed)
			}
			if h.synced(t); changed {
				changes[style]++
			}
		}
	}
	if len(changes) != 4 || changes[faultlog.LoseNone] != 0 {
		t.Errorf("files changed by style: %v", changes)
	}
}

func TestEveryAllowedStateComesUp(t *testing.T) {
	dir := t.TempDir()
	f, path := openFolder(t, dir), filepath.Join(dir, "a")
	file := openFile(t, f, path)
	seen := map[string]bool{}
	for seed := range uint64(1500) {
		must(t, file.Truncate(2*sectorBytes))
		for _, version := range "012" {
			if write(t, file, bytes.Repeat([]byte{byte(version)}, 2*sectorBytes), 0); version == '0' {
				f.SyncFile(file.inode)
			}
		}
		must(t, file.Truncate(3*sectorBytes))
		cut(t, f, faultlog.LoseSome, seed)
		got := content(t, path)
		seen[fmt.Sprintf("%c%c %d", got[0], got[sectorBytes], len(got))] = true
	}
	if len(seen) != 3*3*2 {
		t.Errorf("two sectors of three contents, and two sizes, gave only %v", seen)
	}
}

// A server may take a hole to mean that a block lies in its base image.
func TestAHoleComesBack(t *testing.T) {
	dir := t.TempDir()
	f := openFolder(t, dir)
	file := openFile(t, f, filepath.Join(dir, "a"))
	write(t, file, []byte{1}, 16*pageBytes)
	f.Sync()
	for _, offset := range []int{sectorBytes, 3 * sectorBytes, 4*pageBytes - 1} {
		write(t, file, []byte{1, 2}, offset)
	}
	if losses, want := cut(t, f, faultlog.LoseAll, 1), []Loss{{Name: "a", Changes: 3, Bytes: 6, NeverSynced: true}}; !reflect.DeepEqual(losses, want) {
		t.Errorf("lost %+v, want %+v", losses, want)
	}
	if data, err := unix.Seek(file.fd, 0, unix.SEEK_DATA); data != 16*pageBytes {
		t.Errorf("the first data is at %d: %v", data, err)
	}
}

func TestUnsyncedDataSpillsToDisk(t *testing.T) {
	dir := t.TempDir()
	f := openFolder(t, dir)
	const files, fileBytes = 24, 5 << 20
	old := bytes.Repeat([]byte("0123456"), fileBytes/7)
	for i := range files {
		path := filepath.Join(dir, fmt.Sprint(i))
		must(t, os.WriteFile(path, old, 0o600))
		write(t, openFile(t, f, path), make([]byte, fileBytes), 0)
		if held := f.bufferedBytes.Load(); held > folderBufferBytes {
			t.Fatalf("%d bytes are in memory", held)
		}
	}
	cut(t, f, faultlog.LoseAll, 1)
	for i := range files {
		if !bytes.Equal(content(t, filepath.Join(dir, fmt.Sprint(i))), old) {
			t.Fatalf("file %d did not come back", i)
		}
	}
}

// BenchmarkCut times a cut with 1 GiB unsynced.
func BenchmarkCut(b *testing.B) {
	const totalBytes = 1 << 30
	for _, before := range []string{"append", "holes", "data"} {
		for _, writeBytes := range []int{4 << 10, 1 << 20} {
			for name, style := range map[string]faultlog.Style{"all": faultlog.LoseAll, "some": faultlog.LoseSome} {
				b.Run(fmt.Sprintf("%s/%dKiB/%s", before, writeBytes>>10, name), func(b *testing.B) {
					dir := b.TempDir()
					f, data := openFolder(b, dir), bytes.Repeat([]byte{1}, writeBytes)
					file := openFile(b, f, filepath.Join(dir, "a"))
					for b.Loop() {
						b.StopTimer()
						must(b, file.Truncate(0))
						order := rand.Perm(totalBytes / writeBytes)
						switch before {
						case "append":
							slices.Sort(order)
						case "holes":
							must(b, file.Truncate(totalBytes))
						case "data":
							for i := range order {
								write(b, file, data, i*writeBytes)
							}
						}
						f.Sync()
						for _, i := range order {
							write(b, file, data, i*writeBytes)
						}
						b.StartTimer()
						cut(b, f, style, 1)
					}
				})
			}
		}
	}
}

func TestALoggedCutDropsTheSameAgain(t *testing.T) {
	listed := 0
	for seed := range uint64(70) {
		next, left := faultlog.Cut{Style: styleOf(seed), Seed: seed}, [2]string{}
		for i := range left {
			dir := t.TempDir()
			f, random := openFolder(t, dir), rand.New(rand.NewPCG(seed, 2))
			h := &history{path: filepath.Join(dir, "a")}
			h.file = openFile(t, f, h.path)
			h.synced(t)
			for n := range 10 {
				h.step(t, f, random)
				name := Name{Dir: f.Root(), Base: fmt.Sprint("folder", n)}
				must(t, f.Create(name, func() error { return unix.Mkdirat(name.Dir, name.Base, 0o700) }))
			}
			done, _, err := f.Cut(next, sectorBytes)
			must(t, err)
			next, _ = faultlog.CutOf(new(done.Note()))
			names, err := os.ReadDir(dir)
			must(t, err)
			left[i] = fmt.Sprintf("%v %x", names, content(t, h.path))
		}
		if left[0] != left[1] {
			t.Fatalf("seed %d: %+v left something else the second time", seed, next)
		}
		if next.Style == faultlog.LoseListed && len(next.Dropped) > 0 {
			listed++
		}
	}
	if listed < 35 {
		t.Errorf("only %d cuts were replayed from their list", listed)
	}
}
