package checker_test

import (
	"bytes"
	"encoding/json"
	"io"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/stampede/stampede/checker"
	"github.com/stampede/stampede/formats"
)

// fuzzScript turns any bytes into a well-formed log, so that fuzzing reaches the deciders.
type fuzzScript struct {
	rest   []byte
	header formats.Header
	events []formats.Event
	open   []formats.Event
	calls  uint64
}

func (s *fuzzScript) below(n int) int {
	if len(s.rest) == 0 {
		return 0
	}
	b := s.rest[0]
	s.rest = s.rest[1:]
	return int(b) % n
}

func fuzzPick[T any](s *fuzzScript, choices ...T) T { return choices[s.below(len(choices))] }

// number is small more often than not, and otherwise at some edge.
func (s *fuzzScript) number() uint64 {
	if n := s.below(64); n < 56 {
		return uint64(n % 8)
	}
	return fuzzPick[uint64](s, 255, 4095, 1<<32, 1<<62, math.MaxInt64, 1<<63, math.MaxUint64)
}

func (s *fuzzScript) text() string { return strconv.Quote(fuzzPick(s, "", "a", "b", "ab", "<&>")) }

func (s *fuzzScript) call() formats.Event {
	e := formats.Event{Phase: formats.Call, ID: s.calls, Client: uint32(s.number())}
	switch s.header.Model {
	case formats.ModelBlock:
		e.Op = fuzzPick(s, formats.Read, formats.Read, formats.Write, formats.Write, formats.Zero, formats.Discard, formats.Flush, formats.Crash, formats.Recover)
		if e.Op == formats.Crash && s.header.Crashes == 0 {
			e.Op = formats.Flush
		}
		if e.Op <= formats.Discard {
			e.Block, e.Count = min(s.number(), 1<<63-5000), fuzzPick[uint32](s, 1, 1, 1, 2, 3, 8, 5000)
		}
		if e.Op == formats.Write {
			e.Value, e.Flags = s.number(), fuzzPick(s, 0, formats.FUA)
		}
		if e.Op == formats.Write && s.header.RunID != "" {
			e.Value = s.calls + 1
		}
	case formats.ModelCounter:
		e.Op, e.Block = fuzzPick(s, formats.Read, formats.Increment, formats.Insert, formats.Scan), s.number()
		e.Value, e.Flags = s.number(), fuzzPick(s, 0, formats.HasValue)
	default:
		e.Op = fuzzPick(s, formats.Read, formats.Write, formats.CAS, formats.Append)
		e.Detail = &formats.Detail{Key: fuzzPick(s, "", "1"), Data: s.text(), Expect: s.text()}
	}
	return e
}

func (s *fuzzScript) outcome(call formats.Event) formats.Event {
	e := formats.Event{ID: call.ID, Phase: fuzzPick(s, formats.OK, formats.OK, formats.OK, formats.Fail, formats.Unknown)}
	e.Flags = fuzzPick(s, 0, formats.Replied, formats.Fenced)
	switch {
	case e.Phase != formats.OK:
	case call.Op == formats.Scan:
		for range s.below(4) {
			e.Seen = append(e.Seen, formats.Run{Value: s.number(), Other: s.number(), Count: 1})
		}
	case s.header.Model == formats.ModelCounter:
		e.Value, e.Flags = s.number(), fuzzPick(s, formats.HasValue, formats.HasValue, 0)
	case call.Op != formats.Read:
	case s.header.Model == formats.ModelBlock:
		e.Seen = s.seen(call.Count)
	default:
		e.Detail = &formats.Detail{Data: s.text()}
	}
	return e
}

func (s *fuzzScript) seen(blocks uint32) (runs []formats.Run) {
	run := func(count uint32) formats.Run {
		r := formats.Run{Value: s.number(), Count: count, Content: formats.Content(max(s.below(16)-11, 0))}
		if r.Content == formats.Misplaced {
			r.Other = s.number()
		}
		return r
	}
	for blocks > 0 {
		count := fuzzPick(s, blocks, 1, (blocks+1)/2)
		if count == 1 && s.below(8) == 7 {
			mix, first, second := formats.Run{Content: formats.Mixed, Count: 1, Value: s.number()}, run(0), run(0)
			// Equal parts would be no mix.
			if first == second {
				second.Value++
			}
			runs = append(runs, mix, first, second)
		} else {
			runs = append(runs, run(count))
		}
		blocks -= count
	}
	return runs
}

func fuzzLog(script []byte) (formats.Header, []formats.Event) {
	const maxCalls = 24
	s := &fuzzScript{rest: script}
	s.header = formats.Header{
		Model:    fuzzPick(s, formats.ModelBlock, formats.ModelBlock, formats.ModelCounter, formats.ModelKV),
		Contract: fuzzPick(s, formats.Linearizable, formats.Regular), RunID: fuzzPick(s, "", "run"), Crashes: s.below(2),
		Device: formats.Device{BlockBytes: fuzzPick[int64](s, 0, 512, math.MaxInt64), WriteCache: s.below(2) == 1, FUA: s.below(2) == 1, Used: s.below(2) == 1},
	}
	for timeNs := int64(0); len(s.rest) > 0 && s.calls < maxCalls; {
		var e formats.Event
		if i := s.below(len(s.open) + 1); i == len(s.open) {
			e = s.call()
			s.open, s.calls = append(s.open, e), s.calls+1
		} else {
			e = s.outcome(s.open[i])
			s.open = slices.Delete(s.open, i, i+1)
		}
		timeNs += int64(min(s.number(), uint64(math.MaxInt64-timeNs)))
		e.TimeNs = timeNs
		s.events = append(s.events, e)
	}
	return s.header, s.events
}

func fuzzCheck(t *testing.T, h formats.Header, events []formats.Event, o checker.Options) checker.Result {
	t.Helper()
	var text bytes.Buffer
	w, err := formats.NewJSONWriter(&text, h)
	if err == nil {
		err = formats.Copy(w, formats.NewEventReader(h, events, true))
	}
	if err != nil {
		t.Fatal(err)
	}
	o.Timeout = 2 * time.Second
	r := checker.CheckStream(t.Context(), "fuzz", bytes.NewReader(text.Bytes()), o)
	t.Logf("%+v: %s %q of\n%s", o, r.Verdict, r.Reasons, &text)
	return r
}

// FuzzCheckStream holds that no well-formed log breaks a decider or a report,
// that the engines agree, and that a witness by itself breaks its rule.
func FuzzCheckStream(f *testing.F) {
	rng := rand.New(rand.NewPCG(1, 1))
	for range 40 {
		script := make([]byte, 20+rng.IntN(100))
		for i := range script {
			script[i] = byte(rng.Uint32())
		}
		f.Add(script)
	}
	f.Fuzz(func(t *testing.T, script []byte) {
		header, events := fuzzLog(script)
		r := fuzzCheck(t, header, events, checker.Options{Jobs: 1})
		other := fuzzCheck(t, header, events, checker.Options{Jobs: 2, Engine: checker.Porcupine})
		if r.Verdict != other.Verdict && r.Verdict != checker.Inconclusive && other.Verdict != checker.Inconclusive {
			t.Fatal("the engines disagree")
		}
		if _, err := json.Marshal(r); err != nil {
			t.Fatal(err)
		}
		if err := checker.WriteText(io.Discard, r); err != nil {
			t.Fatal(err)
		}
		// A page takes several times as long as all the rest.
		if len(script)%16 == 0 {
			if err := (checker.Page{}).Write(io.Discard, r, formats.NewEventReader(header, events, true)); err != nil {
				t.Fatal(err)
			}
		}
		for _, finding := range r.Findings {
			alone := fuzzCheck(t, header, formats.Events(finding.Witness), checker.Options{Jobs: 1})
			if !slices.ContainsFunc(alone.Findings, func(f checker.Finding) bool { return f.Rule == finding.Rule }) {
				t.Fatalf("by itself, the witness of %s is no proof of it: %s", finding.Rule, finding.Summary)
			}
		}
	})
}
