package formats

import (
	"bytes"
	"io"
	"math"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stampede/stampede/formats/internal/arrowlog"
	"github.com/stampede/stampede/formats/internal/arrowlog/frame"
)

// A refusal may take 256 MiB. The bound on what is live at its end leaves room for
// garbage, and the bound on all that was ever allocated catches a passing giant.
const (
	refusalLiveBytes  = 160 << 20
	refusalTotalBytes = 768 << 20
)

// expectRefusal reads a log as the checker does, keeping no event.
func expectRefusal(t *testing.T, in io.Reader, want string) {
	t.Helper()
	var before, after runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&before)
	start := time.Now()
	r, err := NewReader(in, ReadOptions{})
	if err == nil {
		defer r.Close()
	}
	for err == nil {
		_, err = r.Next()
	}
	took := time.Since(start)
	runtime.GC()
	runtime.ReadMemStats(&after)
	live, total := max(int64(after.HeapAlloc-before.HeapAlloc), 0), after.TotalAlloc-before.TotalAlloc
	t.Logf("%v, %d MiB live, %d MiB in all: %.200v", took.Round(time.Millisecond), live>>20, total>>20, err)
	if !strings.Contains(err.Error(), want) || len(err.Error()) > 500 || live > refusalLiveBytes || total > refusalTotalBytes {
		t.Errorf("want a short message with %q, in little memory", want)
	}
}

// endless repeats a text for ever.
type endless struct {
	text string
	at   int
}

func (e *endless) Read(p []byte) (int, error) {
	n := copy(p, e.text[e.at:])
	e.at = (e.at + n) % len(e.text)
	return n, nil
}

func TestHostileTextsAreRefused(t *testing.T) {
	const entry = "{:process 0 :type :invoke :f :write :value "
	for name, c := range map[string]struct{ start, repeated, want string }{
		"JSON Lines line":     {`{"op":"`, "x", "line 1: over the limit of 16 MiB"},
		"JSON Lines space":    {shortSample, " ", "line 4: over the limit of 16 MiB"},
		"long form line":      {`{"form":"long","header":{"model":"block"}}` + "\n", "7", "line 2: over the limit of 16 MiB"},
		"EDN string":          {entry + `"`, "x", "over the limit of 4 MiB"},
		"EDN comment":         {"[;", "x", "over the limit of 4 MiB"},
		"EDN number":          {entry, "9", "over the limit of 4 MiB"},
		"EDN vectors":         {entry, "[", "64 levels"},
		"EDN tags":            {entry, "#t ", "64 levels"},
		"EDN discards":        {"", "#_", "64 levels"},
		"EDN values":          {entry + "[", "1 ", "values in one entry"},
		"JSON history arrays": {`[{"process":0,"f":`, "[", "64 levels"},
		"text log line":       {"0 :invoke :write ", "x", "over the limit of 4 MiB"},
		"zeros":               {"", "\x00", "over the limit of 4 MiB"},
	} {
		t.Run(name, func(t *testing.T) {
			expectRefusal(t, io.MultiReader(strings.NewReader(c.start), &endless{text: strings.Repeat(c.repeated, 4096)}), c.want)
		})
	}
	nested := strings.Repeat("[", 60) + strings.Repeat("1e29,", 1000) + "1" + strings.Repeat("]", 60)
	for name, c := range map[string]struct{ text, want string }{
		"JSON Lines arrays":  {`{"op":` + strings.Repeat("[", 1<<20), "64 levels"},
		"JSON Lines values":  {`{"op":[` + strings.Repeat("1,", 4<<20) + "1]}", "values in one entry"},
		"JSON Lines range":   {`{"op":"zero","count":1048577,"call":1,"return":2}`, "from 0 to 1048576"},
		"JSON Lines number":  {`{"op":"zero","call":1e999999999,"return":2}`, "whole number"},
		"JSON Lines message": {`{"op":` + nested + "}", "not [...]"},
		"JSON Lines header":  {`{"header":{"model":"block","started":"` + strings.Repeat("9", 1<<20) + `"}}`, "header is malformed"},
		"text log vectors":   {"0 :invoke :write " + strings.Repeat("[", 1<<20), "64 levels"},
	} {
		t.Run(name, func(t *testing.T) { expectRefusal(t, strings.NewReader(c.text), c.want) })
	}
}

func TestOversizedHistoryIsRefusedUnread(t *testing.T) {
	f, err := os.Create(filepath.Join(t.TempDir(), "sparse.jsonl"))
	if err != nil {
		t.Fatal(err)
	}
	defer f.Close()
	if _, err := f.WriteAt([]byte(shortSample), 0); err != nil {
		t.Fatal(err)
	}
	if err := f.Truncate(maxHistoryBytes + 1); err != nil {
		t.Fatal(err)
	}
	expectRefusal(t, f, "limit of 1 GiB")
}

// forgedLog has a true header, then batches whose columns forge has filled as it liked. Every checksum is valid.
func forgedLog(t *testing.T, batches int, forge func(w *logWriter)) io.Reader {
	t.Helper()
	var out bytes.Buffer
	opened, err := NewLogWriter(&out, Header{Model: ModelBlock})
	if err != nil {
		t.Fatal(err)
	}
	w := opened.(*logWriter)
	for range batches {
		forge(w)
		if err := w.out.Flush(); err != nil {
			t.Fatal(err)
		}
	}
	return &out
}

func TestHostileBatchesAreRefused(t *testing.T) {
	read := &Event{Phase: Call, Op: Read, Count: 1}
	repeat := func(n int, e *Event) func(*logWriter) {
		return func(w *logWriter) {
			for range n {
				w.add(e)
			}
		}
	}
	seeing := func(runs []Run) func(*logWriter) {
		return func(w *logWriter) {
			w.add(read)
			w.add(&Event{Phase: OK, ID: w.calls - 1, Seen: runs})
		}
	}
	for name, c := range map[string]struct {
		batches int
		forge   func(*logWriter)
		want    string
	}{
		"rows":       {1, repeat(300_000, &Event{Phase: Note}), "limit of 65536 rows"},
		"open calls": {17, repeat(arrowlog.MaxRows-1, read), "calls without an outcome"},
		"range":      {1, repeat(1, &Event{Phase: Call, Op: Zero, Count: math.MaxUint32}), "a range holds"},
		"runs":       {1, seeing(make([]Run, maxRuns+1)), "runs seen"},
		"after full frames": {4, func(w *logWriter) {
			if runs := slices.Repeat([]Run{{Count: 1}}, maxRuns); w.calls < 3 {
				w.add(&Event{Phase: Call, Op: Read, Count: maxCount})
				w.add(&Event{Phase: OK, ID: w.calls - 1, Seen: runs})
			} else {
				seeing(append(runs, Run{}))(w)
			}
		}, "runs seen"},
		"parts":      {1, seeing(append([]Run{{Count: 1, Content: Mixed}}, make([]Run, maxRuns-1)...)), "2 to 128 parts"},
		"run counts": {1, seeing([]Run{{Count: math.MaxUint32}, {Count: 2}}), "the read is of 1 blocks"},
		"runs shared by rows": {1, func(w *logWriter) {
			seeing(make([]Run, 1000))(w)
			w.add(read)
			w.out.Batch.SeenEnds[2] = 1000
			w.out.Batch.SeenEnds[3] = 0
		}, "malformed"},
		"text shared by rows": {1, func(w *logWriter) {
			w.add(&Event{Phase: Note, Detail: &Detail{Key: strings.Repeat("x", 1<<20)}})
			repeat(2000, &Event{Phase: Note})(w)
			for i := 3; i < 2000; i += 2 {
				w.out.Batch.TextEnds[0][i] = 0
			}
		}, "malformed"},
		"time that wraps": {1, func(w *logWriter) {
			repeat(2, &Event{Phase: Note})(w)
			w.out.Batch.DelayNs[1], w.out.Batch.DelayNs[2] = math.MaxInt64, math.MaxInt64
		}, "its time is before"},
	} {
		t.Run(name, func(t *testing.T) { expectRefusal(t, forgedLog(t, c.batches, c.forge), c.want) })
	}
}

func TestHostileFramesAreRefused(t *testing.T) {
	header, err := io.ReadAll(forgedLog(t, 0, nil))
	if err != nil {
		t.Fatal(err)
	}
	// After the magic number: a checksum, no size and a window of 128 KiB. A block's header is its size, kind and whether it is last.
	const open, repeatByte, last = frame.Magic + "\x04\x38", "\x02\x00\x10x", "\x01\x00\x00abcd"
	raw := "\x00\x00\x10" + strings.Repeat("x", 128<<10)
	for name, c := range map[string]struct{ start, repeated, want string }{
		"bombs":           {"", open + strings.Repeat(repeatByte, 8192) + last, "limit of 24 MiB"},
		"declared size":   {"", frame.Magic + "\xc4\x38\x00\x00\x00\x00\x00\x01\x00\x00" + last, "limit of 24 MiB"},
		"declared window": {"", frame.Magic + "\x04\xf8" + last, "limit of 24 MiB"},
		"endless frame":   {open, raw, "limit of 24 MiB"},
		"full of nothing": {"", string(mustFrame(t, make([]byte, frame.MaxBytes))), "Arrow IPC stream"},
		"stored full":     {"", open + strings.Repeat(raw, 191) + last, "frame 2"},
	} {
		t.Run(name, func(t *testing.T) {
			repeated := &endless{text: strings.Repeat(c.repeated, 1+4096/len(c.repeated))}
			expectRefusal(t, io.MultiReader(bytes.NewReader(slices.Concat(header, []byte(c.start))), repeated), c.want)
		})
	}
}
