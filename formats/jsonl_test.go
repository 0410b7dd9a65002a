package formats

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"
)

// readWhole returns a nil error only for a complete log.
func readWhole(in io.Reader, o ReadOptions) (h Header, all []Event, err error) {
	r, err := NewReader(in, o)
	if err != nil {
		return h, nil, err
	}
	defer r.Close()
	for {
		events, err := r.Next()
		if errors.Is(err, io.EOF) {
			return r.Header(), all, nil
		} else if err != nil {
			return r.Header(), all, err
		}
		for _, e := range events {
			e.Seen, e.Detail = slices.Clone(e.Seen), detailOf(textsOf(&e))
			all = append(all, e)
		}
	}
}

// outline gives a text's model and events in a few words each, or its error.
func outline(text string, o ReadOptions) string {
	h, events, err := readWhole(strings.NewReader(text), o)
	if err != nil {
		return "error: " + err.Error()
	}
	rows := []string{string(h.Model)}
	for _, e := range events {
		row := fmt.Sprint(phaseNames[e.Phase], " ", e.ID)
		if e.Phase == Call {
			row = fmt.Sprint(opNames[e.Op], " by ", e.Client)
		}
		if e.Phase == Call && e.Count > 0 {
			row += fmt.Sprintf(" at %d+%d", e.Block, e.Count)
		}
		if e.Value != 0 {
			row += fmt.Sprint(" ", e.Value)
		}
		if d := textsOf(&e); e.Phase != Note {
			row = strings.Join(strings.Fields(strings.Join([]string{row, string(encodeSeen(e.Seen)), d.Key, d.Expect, d.Data}, " ")), " ")
		}
		rows = append(rows, row)
	}
	return strings.Join(rows, "; ")
}

const shortSample = `{"client":1,"op":"read","block":3,"value":7,"call":200,"return":260}
{"client":0,"op":"write","block":3,"value":7,"call":100,"return":200,"outcome":"ok"}
{"client":2,"op":"zero","block":3,"call":270,"return":300,"outcome":"unknown"}
`

func TestShortForm(t *testing.T) {
	for _, c := range []struct {
		model      Model
		text, want string
	}{
		{"", shortSample, "block; write by 0 at 3+1 7; read by 1 at 3+1; ok 0; ok 1 [7]; zero by 2 at 3+1; unknown 2"},
		{"", `{"op":"write","value":1,"call":1,"outcome":"unknown"}`, "block; write by 0 at 0+1 1"},
		{ModelRegister, `{"op":"read","value":0,"call":1,"return":1}`, "block; read by 0 at 0+1; ok 0 [0]"},
		{"", `{"op":"read","block":8,"count":2,"seen":[4,{"content":"garbage"}],"call":1,"return":2}`,
			`block; read by 0 at 8+2; ok 0 [4,{"value":0,"content":"garbage"}]`},
		{"", `{"op":"read","value":2,"call":3,"return":4}` + "\n" + `{"op":"increment","value":1,"call":1,"return":2}`,
			"counter; increment by 0; ok 0 1; read by 0; ok 1 2"},
		{"", `{"op":"cas","key":"a","value":[null,"x"],"call":1,"return":2,"outcome":"fail"}`, `cas-register; cas by 0 "a" nil "x"; fail 0`},
		{ModelCounter, `{"op":"increment","key":"a","amount":5,"call":1,"return":2}`, `counter; increment by 0 5 "a"; ok 0`},
		{ModelKV, `{"op":"put","block":0,"value":1,"call":1,"return":2}` + "\n" + `{"op":"put","block":2,"value":1,"call":3,"return":4}`,
			"kv; write by 0 1; ok 0; write by 0 2 1; ok 1"},
		{"", `{"op":"put","key":1,"value":"x","call":1,"return":2}`, `kv; write by 0 1 "x"; ok 0`},
	} {
		if got := outline(c.text, ReadOptions{Model: c.model}); got != c.want {
			t.Errorf("%s\n got %s\nwant %s", c.text, got, c.want)
		}
	}
}

func TestShortFormMistakesNameTheirLine(t *testing.T) {
	for line, want := range map[string]string{
		`{"op":"write","value":1,"call":5,"return":4}`:                    "before its call",
		`{"op":"write","value":1,"call":5}`:                               `"return" is missing`,
		`{"op":"read","call":5,"return":6}`:                               `"value" is missing`,
		`{"op":"wirte","value":1,"call":5,"return":6}`:                    `"op" must be one of`,
		`{"op":"write","value":1,"call":5,"return":6,"outcom":"fail"}`:    "misspelling",
		`{"op":"write","value":1,"call":5,"return":6,"status":"timeout"}`: `"outcome" is missing`,
		`{"op":"write","value":1,"Value":2,"call":5,"return":6}`:          "given twice",
		`{"op":"write","value":1.5,"call":5,"return":6}`:                  "whole number",
		`{"op":"write","block":-1,"value":1,"call":5,"return":6}`:         "whole number",
		`{"op":"read","count":2,"seen":[1],"call":5,"return":6}`:          "of 2 blocks",
		`{"op":"increment","call":5,"return":6}`:                          "--model counter",
		`{"op":"write","value":1,"call":5,"return":6} {}`:                 "not JSON",
		`{"op":"write","val`:                                              "not JSON",
	} {
		if got := outline("\n"+shortSample+line, ReadOptions{}); !strings.HasPrefix(got, "error: line 5: ") || !strings.Contains(got, want) {
			t.Errorf("%s: want %q, got %s", line, want, got)
		}
	}
}

func TestKeyOnSomeLinesOnlyIsRefused(t *testing.T) {
	text := `{"op":"write","value":1,"call":1,"return":2}` + "\n" + `{"op":"read","key":"a","value":1,"call":3,"return":4}`
	if got := outline(text, ReadOptions{}); !strings.HasPrefix(got, `error: line 2: some lines have a "key"`) {
		t.Fatalf("got %s", got)
	}
}

func drawRuns(t *rapid.T, blocks uint32) (runs []Run) {
	draw := func(count uint32, most Content) Run {
		return Run{
			Count: count, Content: Content(rapid.Uint8Max(uint8(most)).Draw(t, "content")),
			Value: rapid.Uint64().Draw(t, "stamp"), Other: rapid.Uint64().Draw(t, "other"),
		}
	}
	for blocks > 0 {
		run := draw(rapid.Uint32Range(1, blocks).Draw(t, "blocks"), Mixed)
		if run.Content == Mixed {
			run.Count = 1
			first, second := draw(0, Untouched), draw(0, Untouched)
			second.Value = first.Value + 1
			runs = append(runs, run, first, second)
		} else {
			runs = append(runs, run)
		}
		blocks -= run.Count
	}
	return runs
}

// drawLog fills every field of every event with anything that a log may hold.
func drawLog(t *rapid.T) (h Header, events []Event) {
	text := rapid.OneOf(rapid.Just(""), rapid.Just(""), rapid.SampledFrom([]string{"nil", "null", "1.0", `"a"`, "\r\n\\"}), rapid.String())
	h = Header{
		Model: rapid.SampledFrom([]Model{ModelBlock, ModelCounter, ModelKV}).Draw(t, "model"), Contract: Regular, Crashes: 1,
		Seed: rapid.Uint64().Draw(t, "seed"), Started: time.Unix(1e9, 5).UTC(), Command: []string{text.Draw(t, "command")},
		Settings: Settings{Facts: map[string]string{"Note": text.Draw(t, "setting")}}, Device: Device{BlockBytes: 512, WriteCache: true},
	}
	ops := slices.DeleteFunc(slices.Clone(modelOps[h.Model]), func(op Op) bool {
		return op >= Action || h.Model == ModelCounter && (op == Crash || op == Recover)
	})
	if rapid.Bool().Draw(t, "version 2") {
		h.Features, h.Device.Used, h.Paths, ops = knownFeatures, true, []string{"a", "b"}, modelOps[h.Model]
		h.Actions, h.SnapshotHolds = map[ActionKind]int{ActionSnapshot: 2}, HoldsAcknowledged
	}
	var open []Event
	var calls uint64
	var snapshots uint16
	timeNs := rapid.Int64Range(-5, math.MaxInt64/2).Draw(t, "start")
	for range rapid.IntRange(0, 12).Draw(t, "events") {
		e := Event{Phase: Phase(rapid.Uint8Range(uint8(Call), uint8(Note)).Draw(t, "phase"))}
		if e.Phase == Call || e.Phase != Note && len(open) == 0 {
			e = Event{Phase: Call, ID: calls, Op: rapid.SampledFrom(ops).Draw(t, "op"), Client: rapid.Uint32().Draw(t, "client")}
			e.Block = rapid.Uint64Max(maxBlock-8).Draw(t, "block")
			if h.Model == ModelBlock && hasRange(e.Op) {
				e.Count = rapid.Uint32Range(1, 8).Draw(t, "count")
			}
			if h.version() > 1 {
				e.Path = rapid.Uint16Max(1).Draw(t, "path")
			}
			if e.Op == Action && h.Model == ModelBlock {
				snapshots++
				e.Snapshot = snapshots
			} else if e.Op == Read {
				e.Snapshot = rapid.Uint16Max(snapshots).Draw(t, "snapshot")
			}
			calls, open = calls+1, append(open, e)
		} else if e.Phase != Note {
			i := rapid.IntRange(0, len(open)-1).Draw(t, "answered")
			open[i].Phase = e.Phase
			e, open = open[i], slices.Delete(slices.Clone(open), i, i+1)
		}
		if e.Phase == OK && e.Op == Read && e.Count > 0 || e.Phase == OK && e.Op == Scan {
			e.Seen = drawRuns(t, max(e.Count, 1))
		}
		if e.Phase == OK && e.Op == Extents {
			e.Seen = []Run{{Count: e.Count, Content: rapid.SampledFrom([]Content{Stamped, Base, Unstated}).Draw(t, "extent")}}
		}
		timeNs += rapid.Int64Range(0, 3).Draw(t, "delay")
		e.TimeNs, e.Value, e.Flags = timeNs, rapid.Uint64().Draw(t, "value"), Flags(rapid.Uint8Max(uint8(Aborted<<1-1)).Draw(t, "flags"))
		if e.Phase == Call && e.Op == Read && rapid.Bool().Draw(t, "retry") {
			e.Flags |= Retry
		}
		var d Detail
		for _, field := range d.texts() {
			*field = text.Draw(t, "text")
		}
		if isWriteCall(&e) && h.Model == ModelKV {
			d.Data += "1"
		}
		e.Detail = detailOf(d)
		events = append(events, e)
	}
	return h, events
}

// convert writes r in another form. A cut log stays cut.
func convert(r Reader, newWriter func(io.Writer, Header) (Writer, error)) ([]byte, error) {
	defer r.Close()
	var out bytes.Buffer
	w, err := newWriter(&out, r.Header())
	if err == nil {
		err = Copy(w, r)
	}
	if errors.Is(err, ErrCut) {
		err = nil
	}
	return out.Bytes(), err
}

func TestConversionLosesNothing(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		header, want := drawLog(t)
		complete := rapid.Bool().Draw(t, "complete")
		r := NewEventReader(header, slices.Clone(want), complete)
		for _, newWriter := range []func(io.Writer, Header) (Writer, error){NewJSONWriter, NewLogWriter, NewJSONWriter} {
			stored, err := convert(r, newWriter)
			if err != nil {
				t.Fatal(err)
			}
			h, got, err := readWhole(bytes.NewReader(stored), ReadOptions{})
			if complete && err != nil || !complete && !errors.Is(err, ErrCut) || !reflect.DeepEqual(h, header) || !reflect.DeepEqual(got, want) {
				t.Fatalf("error %v, header %+v\n got %+v\nwant %+v", err, h, got, want)
			}
			if r, err = NewReader(bytes.NewReader(stored), ReadOptions{}); err != nil {
				t.Fatal(err)
			}
		}
	})
}

func TestOperationSurvivesJSON(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		header, events := drawLog(t)
		ops, err := Pair(NewEventReader(header, events, true))
		if err != nil {
			t.Fatal(err)
		}
		for _, want := range ops {
			var got Operation
			text, err := json.Marshal(want)
			if err == nil {
				err = json.Unmarshal(text, &got)
			}
			if err != nil || !reflect.DeepEqual(got, want) {
				t.Fatalf("%s: error %v\n got %+v\nwant %+v", text, err, got, want)
			}
		}
	})
}

func longSample(tb testing.TB) string {
	tb.Helper()
	r, err := NewReader(strings.NewReader(shortSample), ReadOptions{})
	if err != nil {
		tb.Fatal(err)
	}
	text, err := convert(r, NewJSONWriter)
	if err != nil {
		tb.Fatal(err)
	}
	return string(text)
}

func TestEveryCutOfTheLongFormGivesAPrefix(t *testing.T) {
	text := strings.TrimSpace(longSample(t))
	_, want, err := readWhole(strings.NewReader(text), ReadOptions{})
	if err != nil || len(want) != 6 {
		t.Fatalf("%d events, error %v", len(want), err)
	}
	for n := len(longStart); n < len(text); n++ {
		_, got, err := readWhole(strings.NewReader(text[:n]), ReadOptions{})
		if !errors.Is(err, ErrCut) || len(got) > 0 && !reflect.DeepEqual(got, want[:len(got)]) {
			t.Errorf("cut at %d: %d events, error %v", n, len(got), err)
		}
	}
}

func TestLongFormMistakes(t *testing.T) {
	text := longSample(t)
	lines := strings.SplitAfter(text, "\n")
	for want, changed := range map[string]string{
		"line 7: the closing line counts 6 rows": strings.Join(slices.Delete(slices.Clone(lines), 6, 7), ""),
		"line 2: the call is numbered 1":         strings.Join(slices.Delete(slices.Clone(lines), 1, 2), ""),
		"line 9: more follows":                   text + lines[1],
		"line 1: it has format version 3":        strings.Replace(text, `"version":2`, `"version":3`, 1),
	} {
		if got := outline(changed, ReadOptions{}); !strings.HasPrefix(got, "error: "+want) {
			t.Errorf("want %q, got %s", want, got)
		}
	}
}

func TestValuesThatJSONWouldChangeAreRefused(t *testing.T) {
	events := []Event{{Phase: Call, Op: Write, Detail: &Detail{Data: "\xff"}}}
	if _, err := convert(NewEventReader(Header{Model: ModelKV}, events, true), NewJSONWriter); err == nil {
		t.Fatal("a value that is not UTF-8 was written")
	}
}

func BenchmarkShortForm(b *testing.B) {
	text := strings.Repeat(shortSample, 10_000)
	b.SetBytes(int64(len(text)))
	for b.Loop() {
		if _, err := NewReader(strings.NewReader(text), ReadOptions{}); err != nil {
			b.Fatal(err)
		}
	}
}
