package recorder

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stampede/stampede/formats"
)

func TestBasicDefaults(t *testing.T) {
	h := recorded(t, Options{Target: "mem"})
	wantDevice := formats.Device{BlockBytes: 4096, SectorBytes: 512, SizeBytes: 256 << 10}
	if got := h.header; got.Device != wantDevice || got.Workers != 4 || got.Workload != "basic" || got.Contract != formats.Linearizable {
		t.Errorf("header %+v", got)
	}
	if len(h.ops) != 264 || h.count(is(formats.Write)) != 100 {
		t.Fatalf("%d operations with %d writes, want 264 with 100", len(h.ops), h.count(is(formats.Write)))
	}
	swept, stamps := map[uint64]bool{}, map[uint64]bool{}
	for i, op := range h.ops {
		if op.Call.Count != 1 || op.Outcome.Phase != formats.OK {
			t.Fatalf("%+v", op)
		}
		if op.Call.Op == formats.Write {
			stamps[op.Call.Value] = true
		} else if i >= 200 {
			swept[op.Call.Block] = true
		}
	}
	if len(swept) != 64 || len(stamps) != 100 || !stamps[1] || !stamps[100] {
		t.Errorf("%d blocks swept, and stamps %v", len(swept), stamps)
	}
}

func TestTheSeedFixesWhatIsSent(t *testing.T) {
	for _, workload := range []string{"basic", "mixed"} {
		sent := func(seed uint64) map[string]int {
			all := map[string]int{}
			for i, op := range recorded(t, Options{Target: "mem", Workload: workload, SizeBytes: 4 << 20, Seed: seed, Workers: 1, Ops: 200}).ops {
				all[fmt.Sprint(op.Call.Op, op.Call.Block, op.Call.Count)] = i
			}
			return all
		}
		if !maps.Equal(sent(1), sent(1)) || maps.Equal(sent(1), sent(2)) {
			t.Errorf("%s does not follow its seed", workload)
		}
	}
}

func TestWorkersOverlap(t *testing.T) {
	var arrived sync.WaitGroup
	var calls atomic.Int64
	arrived.Add(4)
	backend := &ram{data: make([]byte, 1<<20), before: func(bool, int64, int) error {
		if calls.Add(1) <= 4 {
			arrived.Done()
			arrived.Wait()
		}
		return nil
	}}
	o := backend.options()
	o.Workload = "basic"
	if h := recorded(t, o); h.ops[3].CallRow != 3 {
		t.Errorf("the fourth call is row %d", h.ops[3].CallRow)
	}
}

func TestFailedWritesAreUnknownAndFailedReadsFail(t *testing.T) {
	backend := &ram{data: make([]byte, 1<<20), before: func(_ bool, offsetBytes int64, _ int) error {
		if offsetBytes < 64<<10 {
			return fmt.Errorf("bad sector: %w", syscall.EIO)
		}
		return nil
	}}
	o := backend.options()
	o.Workload, o.Seed = "basic", 1
	got := map[string]bool{}
	for _, op := range recorded(t, o).ops {
		if out := op.Outcome; op.Call.Block < 16 {
			got[fmt.Sprint(out.Op, out.Phase, out.Flags, out.Detail.Code)] = true
		}
	}
	want := map[string]bool{
		fmt.Sprint(formats.Write, formats.Unknown, formats.Replied, "EIO"): true,
		fmt.Sprint(formats.Read, formats.Fail, formats.Flags(0), "EIO"):    true,
	}
	if !maps.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

// wantAborted checks that both the error and the log say why a run ended.
func wantAborted(t *testing.T, o Options, text string) history {
	t.Helper()
	var log bytes.Buffer
	err := Record(t.Context(), &log, o)
	if !errors.Is(err, ErrAborted) || !strings.Contains(err.Error(), text) {
		t.Fatalf("want an abort with %q, got %v", text, err)
	}
	h := parse(t, log.Bytes())
	if note := h.notes[len(h.notes)-1]; note.Flags != formats.Aborted || !strings.Contains(note.Detail.Text, text) || !errors.Is(h.end, io.EOF) {
		t.Fatalf("the log ends with %+v, %v", note, h.end)
	}
	return h
}

func TestAHungRequestIsNamed(t *testing.T) {
	t.Parallel()
	var once atomic.Bool
	backend := &ram{data: make([]byte, 1<<20), before: func(write bool, offsetBytes int64, _ int) error {
		if write && offsetBytes == 8192 && once.CompareAndSwap(false, true) {
			<-t.Context().Done()
		}
		return nil
	}}
	o := backend.options()
	o.Workload, o.Ops, o.Blocks, o.IOTimeout = "basic", 500, 4, 500*time.Millisecond
	h := wantAborted(t, o, "write of 4096 bytes at offset 8192) got no answer in 500ms")
	if open := h.count(func(op formats.Operation) bool { return op.Outcome.Phase == 0 }); open != 1 {
		t.Errorf("%d calls have no outcome, want 1", open)
	}
}

func TestATargetThatOnlyFailsEndsTheRun(t *testing.T) {
	backend := &ram{data: make([]byte, 1<<20), before: func(bool, int64, int) error { return syscall.ENOSPC }}
	o := backend.options()
	o.Workload, o.Duration = "basic", time.Hour
	wantAborted(t, o, "requests failed in a row")
}

func TestCancellingClosesTheLog(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	var calls atomic.Int64
	backend := &ram{data: make([]byte, 1<<20), before: func(bool, int64, int) error {
		if calls.Add(1) == 100 {
			cancel()
		}
		return nil
	}}
	o := backend.options()
	o.Duration = time.Hour
	var log bytes.Buffer
	if err := Record(ctx, &log, o); err != nil {
		t.Fatal(err)
	}
	h := parse(t, log.Bytes())
	if answered := h.count(func(op formats.Operation) bool { return op.Outcome.Phase == formats.OK }); !errors.Is(h.end, io.EOF) || answered < 100 || answered != len(h.ops) {
		t.Errorf("%d of %d operations were answered, then %v", answered, len(h.ops), h.end)
	}
}

// smallDisk takes some writes whole, and half of the next.
type smallDisk struct {
	writes int
	data   []byte
}

func (d *smallDisk) Write(p []byte) (int, error) {
	if d.writes--; d.writes < 0 {
		d.data = append(d.data, p[:len(p)/2]...)
		return len(p) / 2, syscall.ENOSPC
	}
	d.data = append(d.data, p...)
	return len(p), nil
}

func TestAFullDiskLeavesAPrefix(t *testing.T) {
	disk := &smallDisk{writes: 3}
	err := Record(t.Context(), disk, Options{Target: "mem", Duration: time.Hour})
	if !errors.Is(err, ErrAborted) || !errors.Is(err, syscall.ENOSPC) {
		t.Fatal(err)
	}
	if h := parse(t, disk.data); !errors.Is(h.end, formats.ErrCut) || len(h.ops) == 0 {
		t.Errorf("%d operations, then %v", len(h.ops), h.end)
	}
}

func TestProgressShowsTheRateAndTheTimeLeft(t *testing.T) {
	t.Parallel()
	ctx, cancel := context.WithCancel(t.Context())
	r, w := io.Pipe()
	shown := make(chan string)
	go func() {
		var text []byte
		for chunk := make([]byte, 256); !bytes.Contains(text, []byte("s]")); {
			n, _ := r.Read(chunk)
			text = append(text, chunk[:n]...)
		}
		_ = r.Close()
		cancel()
		shown <- string(text)
	}()
	err := Recorder{Progress: w}.Record(ctx, io.Discard, Options{Target: "mem", Workers: 1, Duration: time.Hour})
	if text := <-shown; err != nil || !strings.Contains(text, " operations, ") || !strings.Contains(text, "/s") {
		t.Errorf("%q, %v", text, err)
	}
}
