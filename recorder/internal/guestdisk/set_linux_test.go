package guestdisk

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stampede/stampede/formats"
	"github.com/stampede/stampede/internal/faultlog"
	"github.com/stampede/stampede/recorder/internal/device"
	"github.com/stampede/stampede/recorder/internal/device/nbd"
	"github.com/stampede/stampede/recorder/internal/fault"
	"github.com/stampede/stampede/recorder/internal/storage"
)

const blockBytes = 4096

var twoDisks = []int64{1 << 20, 2 << 20}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func open(t *testing.T, o Options) *Set {
	t.Helper()
	s, err := New(o)
	must(t, err)
	t.Cleanup(func() { must(t, s.Close()) })
	must(t, s.Open())
	must(t, s.Arm(false))
	return s
}

// client stands for QEMU.
type client struct{ *nbd.Client }

func connect(t *testing.T, s *Set, index int) client {
	t.Helper()
	c, err := nbd.Dial(t.Context(), "nbd+unix:///?socket="+s.socket(index), device.Options{Connections: 1})
	must(t, err)
	t.Cleanup(func() { _ = c.Close() })
	return client{c}
}

func (c client) write(block int64, fill byte) error {
	return c.Do(int(block%64), device.Request{Op: formats.Write, OffsetBytes: block * blockBytes, LengthBytes: blockBytes, Data: bytes.Repeat([]byte{fill}, blockBytes)})
}

func (c client) flush() error { return c.Do(64, device.Request{Op: formats.Flush}) }

// sectors returns the first byte of each 512 of a block.
func (c client) sectors(t *testing.T, block int64) (fills []byte) {
	t.Helper()
	data := make([]byte, blockBytes)
	must(t, c.Do(65, device.Request{Op: formats.Read, OffsetBytes: block * blockBytes, LengthBytes: blockBytes, Data: data}))
	for sector := range slices.Chunk(data, 512) {
		fills = append(fills, sector[0])
	}
	return slices.Compact(fills)
}

func (c client) expect(t *testing.T, fills ...byte) {
	t.Helper()
	for block, want := range fills {
		if got := c.sectors(t, int64(block)); !bytes.Equal(got, []byte{want}) {
			t.Errorf("block %d holds %v, want %d", block, got, want)
		}
	}
}

func cut(t *testing.T, s *Set) []fault.Loss {
	t.Helper()
	must(t, s.Cut(fault.Fence))
	must(t, s.Cut(fault.Drop))
	report, err := s.Report()
	must(t, err)
	return report.Dropped
}

func TestTheFirstCutTakesAllThatItsOwnDiskDidNotFlush(t *testing.T) {
	s := open(t, Options{SizesBytes: twoDisks, Faults: storage.Faults{storage.Power}})
	a, b := connect(t, s, 0), connect(t, s, 1)
	must(t, errors.Join(b.write(0, 1), b.write(1, 1), b.write(2, 1), s.Sync()))
	must(t, errors.Join(b.write(0, 2), a.write(0, 3), a.flush(), a.write(1, 4)))
	must(t, b.Do(0, device.Request{Op: formats.Discard, OffsetBytes: blockBytes, LengthBytes: blockBytes}))
	must(t, b.Do(0, device.Request{Op: formats.Zero, OffsetBytes: 2 * blockBytes, LengthBytes: blockBytes}))
	b.expect(t, 2, 0, 0)

	want := []fault.Loss{{Name: "disk2", Changes: 3, Bytes: 3 * blockBytes}, {Name: "disk1", Changes: 1, Bytes: blockBytes}}
	if got := cut(t, s); !slices.Equal(got, want) {
		t.Errorf("dropped %v, want %v", got, want)
	}
	connect(t, s, 0).expect(t, 3, 0)
	connect(t, s, 1).expect(t, 1, 1, 1)
}

func TestWithoutThePowerFaultACutLosesNothing(t *testing.T) {
	s := open(t, Options{SizesBytes: twoDisks})
	must(t, connect(t, s, 0).write(0, 1))
	cut(t, s)
	connect(t, s, 0).expect(t, 1)
}

func TestCutsTearOnlyBetweenSectors(t *testing.T) {
	for sectorBytes, want := range map[int64]bool{512: true, 4096: false} {
		s := open(t, Options{SizesBytes: twoDisks[:1], SectorBytes: sectorBytes, Faults: storage.Faults{storage.Power}})
		torn := false
		for round := range 10 {
			c := connect(t, s, 0)
			for block := range int64(32) {
				must(t, c.write(block, byte(1+round)))
			}
			cut(t, s)
			c = connect(t, s, 0)
			for block := range int64(32) {
				torn = torn || len(c.sectors(t, block)) > 1
			}
		}
		if torn != want {
			t.Errorf("with sectors of %d, a block was torn: %v", sectorBytes, torn)
		}
	}
}

func TestADeadGuestGetsNoAnswerAndChangesNothing(t *testing.T) {
	s := open(t, Options{SizesBytes: twoDisks})
	a, b := connect(t, s, 0), connect(t, s, 1)
	answers := make(chan error, 2)
	must(t, b.write(0, 1))
	s.power.beginEnding(faultlog.Ending{Stall: true, PassSmall: true})
	go func() { answers <- b.flush() }()
	must(t, errors.Join(a.flush(), b.write(0, 1)))
	must(t, s.Cut(fault.Fence))
	go func() { answers <- a.write(0, 2) }()
	select {
	case err := <-answers:
		t.Fatalf("a request was answered with %v", err)
	case <-time.After(50 * time.Millisecond):
	}
	must(t, s.Cut(fault.Drop))
	if first, second := <-answers, <-answers; first == nil || second == nil {
		t.Error("a request from before the cut succeeded")
	}
	connect(t, s, 0).expect(t, 0)
	must(t, connect(t, s, 1).flush())
}

func TestARequestIsHeldWhileOthersPass(t *testing.T) {
	s := open(t, Options{SizesBytes: twoDisks[:1], Faults: storage.Faults{storage.Delay}})
	c := connect(t, s, 0)
	for range 5000 {
		done := make(chan error, 1)
		go func() { done <- c.write(0, 1) }()
		select {
		case <-done:
			continue
		case <-time.After(20 * time.Millisecond):
		}
		c.sectors(t, 0)
		passed := len(done) == 0
		must(t, <-done)
		if passed {
			return
		}
	}
	t.Error("no read passed a write that had waited 20 ms")
}

func TestErrorsStrikeOneDiskWhileArmed(t *testing.T) {
	for kind, errno := range map[storage.Fault]error{storage.Errors: syscall.EIO, storage.Full: syscall.ENOSPC} {
		s := open(t, Options{SizesBytes: twoDisks, Faults: storage.Faults{kind}})
		failingDisks := func() (n int) {
			for i := range twoDisks {
				c := connect(t, s, i)
				for range 2000 {
					if errors.Is(c.write(0, 1), errno) {
						n++
						break
					}
				}
			}
			return n
		}
		armed := failingDisks()
		report, err := s.Report()
		must(t, errors.Join(err, s.Pause()))
		if paused := failingDisks(); armed != 1 || paused != 0 || !report.Failed || len(report.Injected) != 1 {
			t.Errorf("%s: %d disks failed, and %d in a pause; reported %+v", kind, armed, paused, report)
		}
	}
}

func TestAScriptFailsItsPlaceOnAnyDisk(t *testing.T) {
	s := open(t, Options{SizesBytes: twoDisks})
	for i := range twoDisks {
		place := faultlog.Place{File: imageName(i), Op: faultlog.Write, Offset: blockBytes, Nth: 2}
		must(t, s.Follow(faultlog.Script{Faults: []faultlog.Call{{Place: place, Fault: faultlog.EIO}}}))
		c := connect(t, s, i)
		must(t, errors.Join(c.write(0, 1), c.write(1, 1), c.write(0, 2)))
		if err := c.write(1, 2); !errors.Is(err, syscall.EIO) {
			t.Errorf("disk %d: the scripted write returned %v", i+1, err)
		}
		c.expect(t, 2, 1)
	}
}

func TestDisksThatAreOnlyReadAreUnused(t *testing.T) {
	s := open(t, Options{SizesBytes: twoDisks})
	c := connect(t, s, 1)
	c.expect(t, 0)
	if cut(t, s); s.Unused() == nil {
		t.Error("a read counts as use")
	}
	must(t, connect(t, s, 1).write(0, 1))
	cut(t, s)
	must(t, s.Unused())
}

func TestOnlyKeptImagesOutliveTheSet(t *testing.T) {
	keep := t.TempDir()
	s := open(t, Options{SizesBytes: twoDisks, Keep: keep})
	must(t, errors.Join(connect(t, s, 1).write(0, 7), s.Close()))
	if _, err := os.Stat(s.sockets); err == nil {
		t.Errorf("%s is left", s.sockets)
	}

	again, err := New(s.options)
	must(t, err)
	if err := again.Open(); !errors.Is(err, os.ErrExist) {
		t.Errorf("opening over kept images: %v", err)
	}
	must(t, again.Close())
	image, err := os.ReadFile(filepath.Join(keep, "disk2.img"))
	if must(t, err); int64(len(image)) != twoDisks[1] || image[0] != 7 {
		t.Errorf("the kept image has %d bytes, and starts with %d", len(image), image[0])
	}
}

func TestRefusals(t *testing.T) {
	for want, o := range map[string]Options{
		"not 16":   {SizesBytes: make([]int64, 16)},
		"not 1024": {SizesBytes: twoDisks, SectorBytes: 1024},
		"of 512 b": {SizesBytes: []int64{512}, SectorBytes: 4096},
		"names":    {SizesBytes: twoDisks, Faults: storage.Faults{storage.Names}},
	} {
		if _, err := New(o); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%+v: got %v, want %q", o, err, want)
		}
	}
}
