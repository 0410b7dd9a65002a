package report

import (
	"bytes"
	"encoding/xml"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode"

	"github.com/stampede/stampede/checker/internal/result"
	"github.com/stampede/stampede/formats"
)

// timed is an operation on block 3 whose rows are also its times, in microseconds.
func timed(client uint32, op formats.Op, value, from, to uint64) formats.Operation {
	call := formats.Event{Phase: formats.Call, Op: op, Client: client, Block: 3, Count: 1, TimeNs: int64(from) * 1000}
	outcome := formats.Event{Phase: formats.OK, TimeNs: int64(to) * 1000}
	if op == formats.Read {
		outcome.Seen = []formats.Run{{Value: value, Count: 1}}
	} else {
		call.Value = value
	}
	return formats.Operation{Call: call, Outcome: outcome, CallRow: from, OutcomeRow: to}
}

func staleResult() result.Result {
	unanswered := timed(2, formats.Write, 9, 35, 0)
	unanswered.Outcome = formats.Event{}
	return result.Result{
		Log: "run.arrows.zst", Verdict: result.Violation, Model: formats.ModelBlock, Contract: formats.Linearizable, Ops: 4064,
		Header: formats.Header{
			Model: formats.ModelBlock, Started: time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC),
			Device: formats.Device{BlockBytes: 4096, SizeBytes: 64 * 4096},
		},
		Evidence: []result.Figure{{Label: "reads raced a write", Count: 5, Of: 2000}},
		Findings: []result.Finding{{
			Rule: "stale", Summary: "A read returned old data.", Count: 1200, Blocks: []uint64{3, 9},
			Witness: []formats.Operation{timed(0, formats.Write, 7, 10, 20), timed(0, formats.Write, 8, 30, 40), unanswered, timed(1, formats.Read, 7, 50, 75)},
		}},
	}
}

func TestTextGivesWhatToLookUpInTheServersLog(t *testing.T) {
	const want = `run.arrows.zst: violation (4,064 operations, block model, linearizable contract)

  stale (first of 1,200 such reads): A read returned old data.
  Write #8 is missing from the first 4 KiB of its 8 KiB.

    client 0  |-|              write #7             4 KiB at 0x3000  12:00:00.000010  +10µs
    client 0      |---|        write #8             8 KiB at 0x3000  12:00:00.000030  +10µs
    client 2        |.......>  write #9 (no reply)  4 KiB at 0x3000  12:00:00.000035
    client 1            |-|    read saw data #7     4 KiB at 0x3000  12:00:00.000050  +25µs

    The proof is in block 3, at 12 KiB (byte 12288, 0x3000). Reads show what they saw there.
    Other blocks with this fault include 9.
    Times are UTC, from 2026-03-01.

    Suspects, likeliest first. They are guesses, and no part of the proof:
    client 4  discard  1028 KiB at 0x4000  12:00:00.000032  in flight with write #9, just above the block

       5 reads raced a write (0.2% of 2,000)
  16 KiB of the device was touched (6.2% of 256 KiB)
`
	r, discard := staleResult(), timed(4, formats.Discard, 0, 32, 38)
	discard.Call.Block, discard.Call.Count = 4, 257
	f := &r.Findings[0]
	f.Damage, f.Requests, f.Suspects = "write #8 is missing from the first 4 KiB of its 8 KiB", slices.Clone(f.Witness), []formats.Operation{discard}
	f.Requests[1].Call.Count = 2
	r.Evidence = append(r.Evidence, result.Figure{Name: "touched_bytes", Label: "of the device was touched", Count: 16 << 10, Of: 256 << 10})
	var got strings.Builder
	if err := Text(&got, r); err != nil || got.String() != want {
		t.Errorf("got %v and\n%s\nwant\n%s", err, &got, want)
	}
}

// resultOf has text in every field that a log can reach, and n of everything that is listed.
func resultOf(text string, n int) result.Result {
	detail := &formats.Detail{Key: text, Data: text, Expect: text, Code: text, Text: text}
	op := formats.Operation{Call: formats.Event{Op: formats.CAS, Detail: detail}, Outcome: formats.Event{Phase: formats.Unknown, Detail: detail}}
	texts := slices.Repeat([]string{text}, n)
	r := result.Result{
		Log: text, Verdict: result.Violation, Model: formats.Model(text), Contract: formats.Contract(text), Engine: text, Linearizable: text,
		Reasons: texts, NotTested: texts, Evidence: slices.Repeat([]result.Figure{{Label: text}}, n),
		Header: formats.Header{Command: texts, Paths: texts, Target: text, Fault: text, Kernel: text, Workload: text, RunID: text},
		Findings: slices.Repeat([]result.Finding{{
			Rule: text, Summary: text, Damage: text, Suspects: slices.Repeat([]formats.Operation{op}, n),
			Notes: texts, Picture: text, Page: []byte(text), Witness: slices.Repeat([]formats.Operation{op}, n),
		}}, n),
	}
	for i := range n {
		r.Header.Settings.Set(fmt.Sprint(i, text), text)
	}
	return r
}

func TestTextHoldsNothingThatATerminalObeys(t *testing.T) {
	var got strings.Builder
	if err := Text(&got, resultOf("a\x1b[2J\r\u202e\x9b\v\nforged: pass", 2)); err != nil {
		t.Fatal(err)
	}
	if strings.ContainsFunc(got.String(), func(r rune) bool { return r != '\n' && !unicode.IsGraphic(r) }) ||
		strings.Contains(got.String(), "\nforged") || !strings.Contains(got.String(), `a\x1b[2J`) {
		t.Errorf("got %q", &got)
	}
}

func TestJUnitIsRedExactlyWhenTheExitCodeIs(t *testing.T) {
	results := []result.Result{resultOf("]]></failure>&\x00\xff", 2), {Verdict: result.Pass}, {Verdict: result.Invalid}, {Verdict: result.Inconclusive}, {}}
	for allow, want := range map[bool]string{false: "failure system-out error error error", true: "failure system-out error skipped error"} {
		var b bytes.Buffer
		if err := JUnit(&b, results, allow); err != nil {
			t.Fatal(err)
		}
		var parsed struct {
			Cases []struct {
				Children []struct{ XMLName xml.Name } `xml:",any"`
			} `xml:"testsuite>testcase"`
		}
		if err := xml.Unmarshal(b.Bytes(), &parsed); err != nil {
			t.Fatalf("%v in\n%s", err, &b)
		}
		var got []string
		for _, c := range parsed.Cases {
			got = append(got, c.Children[0].XMLName.Local)
		}
		if strings.Join(got, " ") != want {
			t.Errorf("allowing inconclusive: %v: got %q, want %q", allow, got, want)
		}
	}
}

func TestWorst(t *testing.T) {
	for want, verdicts := range map[result.Verdict][]result.Verdict{
		result.Pass:         {result.Pass, result.Pass},
		result.Inconclusive: nil,
		result.Invalid:      {result.Pass, "", result.Inconclusive},
		result.Violation:    {result.Invalid, result.Violation, result.Pass},
	} {
		var results []result.Result
		for _, v := range verdicts {
			results = append(results, result.Result{Verdict: v})
		}
		if got := Worst(results); got != want {
			t.Errorf("%q gives %s, want %s", verdicts, got, want)
		}
	}
}

func render(t *testing.T, r result.Result, ops []formats.Operation) string {
	t.Helper()
	var page strings.Builder
	if err := HTML(&page, r, formats.NewEventReader(r.Header, formats.Events(ops), true), Extras{}); err != nil {
		t.Fatal(err)
	}
	if page.Len() >= maxPageBytes || strings.Contains(page.String(), "NaN") || strings.Contains(page.String(), "ZgotmplZ") {
		t.Fatalf("the page of %d bytes is too large, or holds a value that was not drawn", page.Len())
	}
	return page.String()
}

func TestPagesStaySmall(t *testing.T) {
	var ops []formats.Operation
	for i := range uint64(5000) {
		op := timed(0, formats.Write, i+1, 2*i*i, 2*i*i+1+i)
		op.Call.Block = i << 40
		ops = append(ops, op)
	}
	r := resultOf(strings.Repeat(`"`, 2000), 50)
	r.Header.Model = formats.ModelBlock
	if page := render(t, r, ops); !strings.Contains(page, `class="card finding"`) || !strings.Contains(page, `id="latency"`) {
		t.Error("the page lost its finding or its chart")
	}

	results := append(slices.Repeat([]result.Result{{Log: strings.Repeat("<", 300), Verdict: result.Pass}}, 1000), staleResult())
	var index strings.Builder
	if err := Index(&index, results, make([]string, len(results))); err != nil || index.Len() >= maxPageBytes || !strings.Contains(index.String(), "old data") {
		t.Errorf("the index has %d bytes, or lost the one violation: %v", index.Len(), err)
	}
}

func TestTheMapMarksTheFaultyBlocks(t *testing.T) {
	r := staleResult()
	page := render(t, r, r.Findings[0].Witness)
	if want := `fault" title="From 12 KiB: 4 KiB (100.0%) touched; stale"`; !strings.Contains(page, want) || strings.Count(page, ` fault" title`) != 2 {
		t.Errorf("want two faulty cells, one with %s, in\n%s", want, page)
	}
}

func TestChartsTakeExtremeTimesAndBlocks(t *testing.T) {
	r := staleResult()
	for _, times := range [][2]int64{{0, 0}, {0, math.MaxInt64}, {math.MinInt64, math.MaxInt64}} {
		op := timed(0, formats.Write, 1, 0, 1)
		op.Call.TimeNs, op.Outcome.TimeNs, op.Call.Block = times[0], times[1], 1<<63-1
		if page := render(t, r, []formats.Operation{op}); !strings.Contains(page, `id="latency"`) {
			t.Errorf("no chart for the times %d", times)
		}
	}
}

func TestTheCounterChartMarksOnlyReadsOutsideTheBounds(t *testing.T) {
	r := result.Result{Model: formats.ModelCounter, Header: formats.Header{Model: formats.ModelCounter}}
	for total, outside := range []bool{true, false, true} {
		increment, read := timed(0, formats.Increment, 0, 1, 2), timed(0, formats.Read, 0, 3, 4)
		increment.Call.Count, read.Call.Count = 0, 0
		read.Outcome.Seen, read.Outcome.Value, read.Outcome.Flags = nil, uint64(total), formats.HasValue
		if page := render(t, r, []formats.Operation{increment, read}); strings.Contains(page, `<path class="outside"`) != outside {
			t.Errorf("a read of %d after one increment: want outside to be %v", total, outside)
		}
		increment.Call.Detail = &formats.Detail{Key: "another"}
		if strings.Contains(render(t, r, []formats.Operation{increment, read}), `id="counter"`) {
			t.Error("a read was drawn against the bounds of another counter")
		}
	}
}

func TestQuantilesAreWithinABin(t *testing.T) {
	s := slot{ops: 1000, slowestNs: 1e6}
	for ns := int64(1000); ns <= 1e6; ns += 1000 {
		s.latency[latencyBin(ns)]++
	}
	for _, q := range []float64{0.1, 0.5, 0.99} {
		if got := s.quantileNs(q); math.Abs(got/(q*1e6)-1) > 0.25 {
			t.Errorf("quantile %v is %v", q, got)
		}
	}
}
