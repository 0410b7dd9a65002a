package formats

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/stampede/stampede/formats/internal/arrowlog/frame"
)

var logTestHeader = Header{Model: ModelBlock, Contract: Regular, RunID: "ab12", Seed: 7, Device: Device{BlockBytes: 512, Used: true}}

// logTestEvents uses every column, and answers calls out of order.
func logTestEvents(ops int) []Event {
	rng := rand.New(rand.NewPCG(1, 2))
	var events, open []Event
	var timeNs int64
	for id := uint64(0); id < uint64(ops) || len(open) > 0; {
		timeNs += rng.Int64N(1000)
		if id < uint64(ops) && len(open) < 4 {
			e := Event{Phase: Call, ID: id, TimeNs: timeNs, Op: Read, Client: rng.Uint32N(4), Block: rng.Uint64N(1 << 40), Count: 3}
			if rng.IntN(2) == 0 {
				e.Op, e.Value, e.Flags = Write, id+1, FUA
			}
			events, open, id = append(events, e), append(open, e), id+1
			continue
		}
		i := rng.IntN(len(open))
		e := open[i]
		open = slices.Delete(open, i, i+1)
		e.Phase, e.TimeNs, e.Value, e.Flags = OK, timeNs, 0, 0
		if e.Op == Read {
			e.Seen = []Run{{Count: 2, Content: Misplaced, Value: 5, Other: 512}, {Count: 1, Content: Mixed, Value: 99}, {Value: 1}, {Content: Garbage}}
		} else if rng.IntN(3) == 0 {
			e.Phase, e.Flags, e.Detail = Unknown, Replied, &Detail{Key: "k", Data: "d", Expect: "e", Code: "EIO", Text: "<t>"}
		}
		events = append(events, e)
	}
	return append(events, Event{Phase: Note, TimeNs: timeNs, Detail: &Detail{Text: "done"}})
}

func encodeLog(tb testing.TB, events []Event, perFrame int) []byte {
	tb.Helper()
	var out bytes.Buffer
	w, err := NewLogWriter(&out, logTestHeader)
	if err != nil {
		tb.Fatal(err)
	}
	for chunk := range slices.Chunk(events, perFrame) {
		if err := w.Write(chunk); err != nil {
			tb.Fatal(err)
		}
	}
	if err := w.Close(); err != nil {
		tb.Fatal(err)
	}
	return out.Bytes()
}

// decodeLog returns a nil error only for a complete log.
func decodeLog(stored []byte) (Header, []Event, error) {
	r, err := NewLogReader(bytes.NewReader(stored))
	if err != nil {
		return Header{}, nil, err
	}
	defer r.Close()
	var all []Event
	for {
		events, err := r.Next()
		if errors.Is(err, io.EOF) {
			return r.Header(), all, nil
		} else if err != nil {
			return r.Header(), all, err
		}
		for _, e := range events {
			e.Seen = slices.Clone(e.Seen)
			all = append(all, e)
		}
	}
}

func isEventPrefix(got, all []Event) bool {
	return len(got) == 0 || len(got) <= len(all) && reflect.DeepEqual(got, all[:len(got)])
}

func storedFrames(tb testing.TB, stored []byte) (frames [][]byte) {
	tb.Helper()
	for in := bufio.NewReader(bytes.NewReader(stored)); ; {
		f, err := frame.Read(in, nil)
		if errors.Is(err, io.EOF) {
			return frames
		} else if err != nil {
			tb.Fatal(err)
		}
		frames = append(frames, f)
	}
}

func mustFrame(tb testing.TB, content []byte) []byte {
	tb.Helper()
	stored, err := new(frame.Encoder).Encode(content)
	if err != nil {
		tb.Fatal(err)
	}
	return stored
}

func TestLogKeepsEverything(t *testing.T) {
	want := logTestEvents(10_000)
	header, got, err := decodeLog(encodeLog(t, want, len(want)))
	if err != nil || !reflect.DeepEqual(header, logTestHeader) || !reflect.DeepEqual(got, want) {
		t.Fatalf("got %d of %d events, header %+v, error %v", len(got), len(want), header, err)
	}
}

func TestEveryCutGivesAPrefix(t *testing.T) {
	want := logTestEvents(8)
	stored := encodeLog(t, want, 6)
	for n := range stored {
		if _, got, err := decodeLog(stored[:n]); !errors.Is(err, ErrCut) || !isEventPrefix(got, want) {
			t.Fatalf("cut at %d: %d events, error %v", n, len(got), err)
		}
	}
}

func TestNoBitFlipGivesWrongEvents(t *testing.T) {
	want := logTestEvents(4)
	stored := encodeLog(t, want, 5)
	for bit := range 8 * len(stored) {
		flipped := slices.Clone(stored)
		flipped[bit/8] ^= 1 << (bit % 8)
		if _, got, err := decodeLog(flipped); !isEventPrefix(got, want) || err == nil && len(got) != len(want) {
			t.Fatalf("bit %d: %d events, error %v", bit, len(got), err)
		}
	}
}

func TestFramesOutOfPlaceStopTheLog(t *testing.T) {
	want := logTestEvents(8)
	f := storedFrames(t, encodeLog(t, want, 6))
	for name, frames := range map[string][][]byte{
		"missing":  {f[0], f[1], f[3], f[4]},
		"repeated": {f[0], f[1], f[1], f[2], f[3], f[4]},
		"appended": {f[0], f[1], f[2], f[3], f[4], f[1]},
		"headless": f[1:],
	} {
		if _, got, err := decodeLog(slices.Concat(frames...)); err == nil || errors.Is(err, ErrCut) || !isEventPrefix(got, want) {
			t.Errorf("%s: %d events, error %v", name, len(got), err)
		}
	}
}

func TestMalformedEventsAreRefused(t *testing.T) {
	read := Event{Phase: Call, Op: Read, Count: 2}
	for want, events := range map[string][]Event{
		"not waiting":       {read, {Phase: Fail}, {Phase: Fail}},
		"a range holds":     {{Phase: Call, Op: Write, Count: maxCount + 1}},
		"ends by block":     {{Phase: Call, Op: Write, Count: 2, Block: 1<<64 - 1}},
		"no operation":      {{Phase: Call, Op: CAS}},
		"announces none":    {{Phase: Call, Op: Crash}},
		"what it saw in 1":  {read, {Phase: OK, Seen: []Run{{Count: 1}}}},
		"only a mixed":      {read, {Phase: OK, Seen: []Run{{Count: 2}, {Value: 1}}}},
		"not all the same":  {read, {Phase: OK, Seen: []Run{{Count: 1}, {Count: 1, Content: Mixed}, {}, {}}}},
		"time is before":    {read, {Phase: Fail, TimeNs: -1}},
		"unknown phase 200": {{Phase: 200}},
	} {
		if _, _, err := decodeLog(encodeLog(t, events, 9)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("want %q, got %v", want, err)
		}
	}
}

// FuzzLogReader gives its input valid checksums, so that it reaches the Arrow layer.
func FuzzLogReader(f *testing.F) {
	var contents [][]byte
	for _, stored := range storedFrames(f, encodeLog(f, logTestEvents(3), 9)) {
		content, err := new(frame.Decoder).Decode(stored)
		if err != nil {
			f.Fatal(err)
		}
		contents = append(contents, content)
	}
	f.Add(contents[0], contents[1], mustFrame(f, contents[2]))
	var frames frame.Encoder
	f.Fuzz(func(t *testing.T, header, batch, tail []byte) {
		var stored []byte
		for _, content := range [][]byte{header, batch} {
			one, err := frames.Encode(content)
			if err != nil {
				t.Fatal(err)
			}
			stored = append(stored, one...)
		}
		h, events, _ := decodeLog(append(stored, tail...))
		if _, err := Pair(NewEventReader(h, events, true)); err != nil && len(events) > 0 {
			t.Fatalf("the reader let through malformed events: %v", err)
		}
	})
}
