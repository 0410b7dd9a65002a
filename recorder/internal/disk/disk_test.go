package disk

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/stampede/stampede/ublk"
)

// eachCorrectDisk runs test on each medium, with and without the write cache.
func eachCorrectDisk(t *testing.T, test func(*testing.T, Config)) {
	for _, medium := range []string{"memory", "file", "base"} {
		for _, cached := range []bool{false, true} {
			t.Run(fmt.Sprintf("%s,cache=%t", medium, cached), func(t *testing.T) {
				c := Config{SizeBytes: 4 << 20, WriteCache: cached}
				if medium == "file" {
					c.Path = filepath.Join(t.TempDir(), "medium")
				}
				if medium == "base" {
					// It ends within a page, among the ranges of the tests.
					c = c.withBase(segmentBytes + 3*minSectorBytes)
				}
				test(t, c)
			})
		}
	}
}

func TestCorrectDiskFollowsItsShadow(t *testing.T) {
	eachCorrectDisk(t, func(t *testing.T, c Config) {
		s, random := newShadow(t, c), rand.New(rand.NewPCG(1, 2))
		defer s.disk.Close()
		read := func(offsetBytes, lengthBytes int64) { s.read(offsetBytes, lengthBytes) }
		snapshots := []func(offsetBytes, lengthBytes int64){s.snapshot()}
		steps := []func(offsetBytes, lengthBytes int64){
			read, read, read, s.write, s.write, s.writeFUA, s.zero, s.discard,
			func(int64, int64) { s.flush() },
			func(int64, int64) { s.crash() },
			func(offsetBytes, lengthBytes int64) { snapshots[random.IntN(len(snapshots))](offsetBytes, lengthBytes) },
		}
		for step := range 1000 {
			// Ranges gather around a boundary of pages and of segments.
			offset, length := segmentBytes+(random.Int64N(40)-20)*minSectorBytes, (1+random.Int64N(20))*minSectorBytes
			if step%100 == 99 {
				// These zeroes are long enough to bypass the cache.
				s.write(offset, length)
				s.zero(offset+minSectorBytes, cachedZeroBytes+minSectorBytes)
				s.read(offset, length)
				s.forget(2 * segmentBytes)
				snapshots = append(snapshots, s.snapshot())
			}
			if steps[random.IntN(len(steps))](offset, length); len(s.wrong) > 0 {
				t.Fatalf("step %d: %q", step, s.wrong)
			}
		}
	})
}

// register is a range with one writer, who writes 1, 2, 3... It is atomic if
// no read returns less than was acknowledged or read before its call.
type register struct {
	offsetBytes, lengthBytes int64
	called, floor, durable   atomic.Uint64
}

func raise(n *atomic.Uint64, to uint64) {
	for old := n.Load(); old < to; old = n.Load() {
		n.CompareAndSwap(old, to)
	}
}

func (g *register) write(d *Disk) error {
	value := g.called.Add(1)
	r := writing(filled(value, g.lengthBytes), g.offsetBytes)
	r.fua = value%5 == 0
	err := d.do(r)
	if err == nil {
		raise(&g.floor, value)
		if r.fua || d.cache == nil {
			raise(&g.durable, value)
		}
	}
	return err
}

func (g *register) read(t *testing.T, d *Disk) error {
	p, floor := make([]byte, g.lengthBytes), g.floor.Load()
	if err := d.do(reading(p, g.offsetBytes)); err != nil {
		return err
	}
	value := binary.LittleEndian.Uint64(p)
	if whole := bytes.Equal(p, filled(value, g.lengthBytes)); !whole || value < floor || value > g.called.Load() {
		t.Errorf("offset %d gave write %d (whole: %t) after write %d", g.offsetBytes, value, whole, floor)
	}
	raise(&g.floor, value)
	return nil
}

func flushAll(d *Disk, registers []*register) error {
	covered := make([]uint64, len(registers))
	for i, g := range registers {
		covered[i] = g.floor.Load()
	}
	if err := d.do(request{op: opFlush}); err != nil {
		return err
	}
	for i, g := range registers {
		raise(&g.durable, covered[i])
	}
	return nil
}

func TestCorrectDiskIsAtomicAndDurableUnderLoad(t *testing.T) {
	eachCorrectDisk(t, func(t *testing.T, c Config) {
		for _, c.SectorBytes = range []int64{minSectorBytes, pageBytes} {
			d := newShadow(t, c).disk
			registers := make([]*register, 3)
			for i := range registers {
				// Past the base, and apart from what the other sector size left in the file.
				registers[i] = &register{offsetBytes: 2*segmentBytes + int64(8+i)*c.SectorBytes, lengthBytes: c.SectorBytes}
			}
			for range 10 {
				raceUntilCrash(t, d, registers)
				must(t, d.Recover())
				for _, g := range registers {
					g.floor.Store(g.durable.Load())
					must(t, g.read(t, d))
				}
			}
			must(t, d.Close())
		}
	})
}

func raceUntilCrash(t *testing.T, d *Disk, registers []*register) {
	var workers sync.WaitGroup
	var requests atomic.Int64
	repeat := func(step func() error) {
		workers.Go(func() {
			err := step()
			for ; err == nil; err = step() {
				requests.Add(1)
				runtime.Gosched()
			}
			if !errors.Is(err, syscall.EIO) {
				t.Errorf("a crash gave %v, want EIO", err)
			}
		})
	}
	for _, g := range registers {
		repeat(func() error { return g.write(d) })
		repeat(func() error { return g.read(t, d) })
		repeat(func() error { return g.read(t, d) })
	}
	repeat(func() error { return flushAll(d, registers) })
	must(t, d.Migrate())
	for _, g := range registers {
		floor := g.floor.Load()
		taken, err := d.Snapshot()
		must(t, err)
		p, ceiling := make([]byte, g.lengthBytes), g.called.Load()
		_, err = taken.ReadAt(p, g.offsetBytes)
		if value := binary.LittleEndian.Uint64(p); err != nil || value < floor || value > ceiling {
			t.Errorf("a snapshot between writes %d and %d holds write %d, %v", floor, ceiling, value, err)
		}
	}
	for requests.Load() < 500 && !t.Failed() {
		runtime.Gosched()
	}
	must(t, d.Crash())
	workers.Wait()
}

func TestCrashKeepsSomeSectorsAndLosesOthers(t *testing.T) {
	s := newShadow(t, Config{SizeBytes: 1 << 20, WriteCache: true})
	mixed := false
	for range 20 {
		s.write(0, pageBytes)
		s.crash()
		got := s.read(0, pageBytes)
		mixed = mixed || slices.Contains(got, s.last) && slices.Min(got) < s.last
	}
	if !mixed || len(s.wrong) > 0 {
		t.Errorf("a crash split a page: %t; wrong reads: %q", mixed, s.wrong)
	}
}

func TestCacheIsBounded(t *testing.T) {
	s := newShadow(t, Config{SizeBytes: 1 << 30, WriteCache: true})
	for page := range int64(2 * cachePages) {
		s.write(page*pageBytes, minSectorBytes)
	}
	s.read(0, 1<<20)
	if held := len(s.disk.cache.pages); held > cachePages || len(s.wrong) > 0 {
		t.Errorf("the cache holds %d pages; wrong reads: %q", held, s.wrong)
	}
}

func TestFileOutlivesItsDisk(t *testing.T) {
	c := Config{SizeBytes: 1 << 40, WriteCache: true, Path: filepath.Join(t.TempDir(), "medium")}
	first := newShadow(t, c)
	first.write(0, minSectorBytes)
	first.flush()
	first.writeFUA(pageBytes, minSectorBytes)
	first.write(2*pageBytes, minSectorBytes)
	stored := func() []uint64 {
		next := newShadow(t, c)
		defer next.disk.Close()
		got := next.read(0, 3*pageBytes)
		return []uint64{got[0], got[8], got[16]}
	}
	// The first disk is still open, so the file is what a kill would leave.
	if got, want := stored(), []uint64{1, 2, 0}; !slices.Equal(got, want) {
		t.Errorf("a kill leaves writes %v, want %v", got, want)
	}
	must(t, errors.Join(first.disk.Close(), first.disk.Close()))
	if got, want := stored(), []uint64{1, 2, 3}; !slices.Equal(got, want) {
		t.Errorf("Close leaves writes %v, want %v", got, want)
	}
}

func TestOnlyACacheIsAdvertised(t *testing.T) {
	eachCorrectDisk(t, func(t *testing.T, c Config) {
		d := newShadow(t, c).disk
		defer d.Close()
		_, flush := d.Backend().(ublk.Flusher)
		_, fua := d.Backend().(ublk.FUAWriter)
		if flush != c.WriteCache || fua != c.WriteCache {
			t.Errorf("flush %t, FUA %t", flush, fua)
		}
	})
}

func TestBadSizesAndRangesAreRefused(t *testing.T) {
	for _, c := range []Config{{}, {SizeBytes: 513}, {SizeBytes: 1 << 62}, {SizeBytes: 1 << 20, SectorBytes: 8192}, Config{SizeBytes: 1 << 20, Path: "medium"}.withBase(pageBytes)} {
		if _, err := New(c); err == nil {
			t.Errorf("%+v was accepted", c)
		}
	}
	d := newShadow(t, Config{SizeBytes: pageBytes}).disk
	for _, r := range []request{zeroing(-512, 512), zeroing(1, 512), zeroing(0, 1), zeroing(512, pageBytes), zeroing(512, 1<<63-512)} {
		if err := d.do(r); !errors.Is(err, syscall.EINVAL) {
			t.Errorf("%+v: got %v, want EINVAL", r, err)
		}
	}
}
