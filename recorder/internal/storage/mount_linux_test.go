//go:build integration

package storage

import (
	"bytes"
	"errors"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/hanwen/go-fuse/v2/posixtest"
	"golang.org/x/sys/unix"

	"github.com/stampede/stampede/recorder/internal/fault"
)

var seriesCalls = flag.Int("series.calls", 20_000, "the length of each random series of calls")

// mounted covers a new folder until the test ends. Nothing is lost unless the test cuts the power.
func mounted(tb testing.TB, faults ...Fault) (string, *Source) {
	tb.Helper()
	dir := tb.TempDir()
	m := NewSource(Options{Folder: dir, Faults: faults, Seed: 1})
	tb.Cleanup(func() {
		if err := m.Close(); err != nil {
			tb.Error(err)
		}
	})
	if err := m.Open(); err != nil {
		tb.Fatal(err)
	}
	return dir, m
}

func TestPOSIX(t *testing.T) {
	for _, name := range slices.Sorted(maps.Keys(posixtest.All)) {
		// These do not pass on ext4 itself: one wants two locks of one process to conflict, and one a larger attribute than a block.
		if name == "FcntlFlockLocksFile" || name == "XAttrLarge" {
			continue
		}
		t.Run(name, func(t *testing.T) {
			dir, _ := mounted(t, Power, Names)
			posixtest.All[name](t, dir)
		})
	}
}

// side is a folder, and the files that a series has open in it.
type side struct {
	dir   string
	files [4]*os.File
}

// call makes the call that random picks, and says all that came of it.
func (s *side) call(random *rand.Rand) string {
	name := func() string {
		return filepath.Join(s.dir, []string{"a", "b", "c", "d", "d/a", "d/b", "e", "e/a"}[random.IntN(8)])
	}
	slot, offset, length := random.IntN(len(s.files)), random.Int64N(300_000), 1+random.IntN(70_000)
	f := s.files[slot]
	fd, data := int(f.Fd()), bytes.Repeat([]byte{byte(random.Uint32())}, length)
	var (
		n   int
		err error
	)
	kind := random.IntN(16)
	switch kind {
	case 0, 1:
		_ = f.Close() // It may be nil.
		flags := os.O_RDWR | os.O_CREATE | []int{0, 0, os.O_EXCL, os.O_TRUNC, os.O_APPEND, unix.O_DSYNC}[random.IntN(6)]
		s.files[slot], err = os.OpenFile(name(), flags, 0o600)
	case 2, 3:
		n, err = unix.Pwrite(fd, data, offset)
	case 4, 5, 6:
		n, err = unix.Pread(fd, data, offset)
	case 7:
		err = unix.Ftruncate(fd, offset)
	case 8:
		modes := []uint32{0, unix.FALLOC_FL_KEEP_SIZE, unix.FALLOC_FL_PUNCH_HOLE | unix.FALLOC_FL_KEEP_SIZE}
		err = unix.Fallocate(fd, modes[random.IntN(len(modes))], offset, int64(length))
	case 9:
		err = unix.Fdatasync(fd)
	case 10:
		err = unix.Rename(name(), name())
	case 11:
		err = os.Remove(name())
	case 12:
		if random.IntN(2) == 0 {
			err = os.Link(name(), name())
		} else {
			err = os.Mkdir(name(), 0o700)
		}
	case 13:
		err = mapAndWrite(fd, offset, data[0])
	case 14:
		from, to := offset, random.Int64N(300_000)
		n, err = unix.CopyFileRange(fd, &from, int(s.files[random.IntN(len(s.files))].Fd()), &to, length, 0)
	default:
		var entries []os.DirEntry
		entries, err = os.ReadDir(filepath.Dir(name()))
		data = fmt.Append(nil, entries)
		n = len(data)
	}
	var stat unix.Stat_t
	_ = unix.Fstat(fd, &stat) // A file that is not open has none.
	errno, _ := errors.AsType[unix.Errno](err)
	return fmt.Sprintf("call of kind %d: %d, errno %d, size %d, links %d, data %q", kind, n, errno, stat.Size, stat.Nlink, slices.Compact(data[:max(n, 0)]))
}

func mapAndWrite(fd int, offset int64, value byte) error {
	var stat unix.Stat_t
	if err := unix.Fstat(fd, &stat); err != nil || stat.Size == 0 {
		return err
	}
	pages, err := unix.Mmap(fd, 0, int(stat.Size), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	if err != nil {
		return err
	}
	pages[offset%stat.Size] = value
	return unix.Munmap(pages)
}

func TestItAgreesWithTheHostsFileSystem(t *testing.T) {
	for seed := range uint64(2) {
		dir, _ := mounted(t, Power, Names)
		ours, hosts := &side{dir: dir}, &side{dir: t.TempDir()}
		for i := range uint64(*seriesCalls) {
			if got, want := ours.call(rand.New(rand.NewPCG(seed, i))), hosts.call(rand.New(rand.NewPCG(seed, i))); got != want {
				t.Errorf("seed %d, call %d:\n got %s\nwant %s", seed, i, got, want)
				break
			}
		}
		for _, f := range slices.Concat(ours.files[:], hosts.files[:]) {
			_ = f.Close() // It may be nil.
		}
	}
}

// BenchmarkCutOfAGibibyte times the loss of all of it, which the first cut of a run is.
func BenchmarkCutOfAGibibyte(b *testing.B) {
	for _, synced := range []string{"holes", "data"} {
		b.Run("over "+synced, func(b *testing.B) {
			for range b.N {
				b.StopTimer()
				dir, m := mounted(b, Power)
				f, err := os.Create(filepath.Join(dir, "disk"))
				fill := func(value byte) {
					for chunk, at := bytes.Repeat([]byte{value}, 1<<20), int64(0); at < 1<<30 && err == nil; at += 1 << 20 {
						_, err = f.WriteAt(chunk, at)
					}
				}
				if synced == "data" {
					fill(1)
				}
				err = errors.Join(err, f.Truncate(1<<30), f.Sync())
				fill(2)
				err = errors.Join(err, f.Close())
				b.StartTimer()
				err = errors.Join(err, m.Cut(fault.Fence), m.Cut(fault.Drop))
				if r, _ := m.Report(); err != nil || len(r.Dropped) != 1 || r.Dropped[0].Bytes != 1<<30 {
					b.Fatal(r.Dropped, err)
				}
			}
		})
	}
}
