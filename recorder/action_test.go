package recorder

import (
	"bytes"
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/stampede/stampede/formats"
)

// actingRAM is an Actor and a Snapshotter.
type actingRAM struct {
	ram
	act      func() error
	snapshot func() (io.ReaderAt, error)
}

func (a *actingRAM) Act(context.Context) error      { return a.act() }
func (a *actingRAM) Snapshot() (io.ReaderAt, error) { return a.snapshot() }

func TestAnActionThatFailsEndsTheRun(t *testing.T) {
	t.Parallel()
	const sizeBytes = 1 << 20
	broken := errors.New("the pool is full")
	unreadable := &ram{before: func(bool, int64, int) error { return broken }}
	for name, c := range map[string]struct {
		backend *actingRAM
		o       Options
		text    string
	}{
		"action":              {&actingRAM{act: func() error { return broken }}, Options{Act: true}, "the pool is full"},
		"snapshot":            {&actingRAM{snapshot: func() (io.ReaderAt, error) { return nil, broken }}, Options{Snapshots: 1}, "the pool is full"},
		"unreadable snapshot": {&actingRAM{snapshot: func() (io.ReaderAt, error) { return unreadable, nil }}, Options{Snapshots: 1}, "snapshot 1 cannot be read"},
		"short snapshot": {
			&actingRAM{snapshot: func() (io.ReaderAt, error) { return bytes.NewReader(nil), nil }}, Options{Snapshots: 1}, "snapshot 1 cannot be read",
		},
	} {
		c.backend.data = make([]byte, sizeBytes)
		c.o.Backend, c.o.SizeBytes, c.o.Ops = c.backend, sizeBytes, 300
		var log bytes.Buffer
		if err := Record(t.Context(), &log, c.o); !errors.Is(err, ErrAborted) || !strings.Contains(err.Error(), c.text) {
			t.Errorf("%s: %v", name, err)
		}
		if !slices.ContainsFunc(parse(t, log.Bytes()).notes, func(e formats.Event) bool { return e.Flags&formats.Aborted != 0 }) {
			t.Errorf("%s: the log does not say that the run ended early", name)
		}
	}
}

func TestOnlyWhatEqualsTheBaseIsLoggedAsIt(t *testing.T) {
	t.Parallel()
	const sector, imageSectors, wrongSector, zeroSector = 512, 64, 9, 20
	image := make([]byte, imageSectors*sector)
	_, _ = rand.NewChaCha8([32]byte{}).Read(image)
	clear(image[zeroSector*sector:][:sector])
	path := filepath.Join(t.TempDir(), "base.img")
	if err := os.WriteFile(path, image, 0o600); err != nil {
		t.Fatal(err)
	}
	volume := append(slices.Clone(image), make([]byte, len(image))...)
	copy(volume[wrongSector*sector:], image[:sector])
	o := Options{Backend: droppedWrites{bytes.NewReader(volume)}, SizeBytes: int64(len(volume)), Base: path, Ops: 200}

	h, read := recorded(t, o), map[uint64]bool{}
	for _, op := range h.ops {
		block := op.Call.Block
		for _, run := range op.Outcome.Seen {
			for range run.Count {
				want := formats.Run{Content: formats.Base, Value: 1, Count: run.Count}
				if block == wrongSector {
					want.Content, want.Value = formats.Garbage, run.Value
				} else if block == zeroSector || block >= imageSectors {
					want.Value = 0
				}
				if run != want {
					t.Fatalf("sector %d is logged as %+v", block, run)
				}
				read[block] = true
				block++
			}
		}
	}
	if len(read) != 2*imageSectors || !slices.Contains(h.header.Features, formats.FeatureBase) {
		t.Errorf("%d sectors were read under %+v", len(read), h.header)
	}
}

// droppedWrites keeps its first content for good.
type droppedWrites struct{ io.ReaderAt }

func (droppedWrites) WriteAt(p []byte, _ int64) (int, error) { return len(p), nil }

func TestAFailedReadIsNarrowedToTheBlockThatNeverReads(t *testing.T) {
	t.Parallel()
	const badSector = 77
	r := &ram{data: make([]byte, 128<<10), before: func(write bool, offsetBytes int64, lengthBytes int) error {
		if at := int64(badSector * 512); !write && offsetBytes <= at && at < offsetBytes+int64(lengthBytes) {
			return syscall.EIO
		}
		return nil
	}}
	o := r.options()
	o.Ops = 2000
	tries, othersBetween := 0, 0
	for _, op := range recorded(t, o).ops {
		switch alone := op.Call.Block == badSector && op.Call.Count == 1; {
		case alone && op.Call.Flags&formats.Retry != 0:
			tries++
		case tries > 0 && op.Call.Op == formats.Read && op.Outcome.Phase == formats.OK:
			othersBetween++
		}
	}
	if tries < 40 || othersBetween < 30 {
		t.Errorf("the sector was tried %d times, with %d good reads between", tries, othersBetween)
	}
}
