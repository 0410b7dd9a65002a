package checker_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stampede/stampede/checker"
	"github.com/stampede/stampede/formats"
)

// framedLog writes and reads back three values, a frame each. The read of round lose misses its write.
// ends holds the length of the log after each round.
func framedLog(t *testing.T, lose int, more ...formats.Event) (log []byte, ends []int) {
	t.Helper()
	var b bytes.Buffer
	w, err := formats.NewLogWriter(&b, formats.Header{Model: formats.ModelBlock})
	for round := uint64(0); round < 3 && err == nil; round++ {
		saw := round + 1
		if int(round) == lose {
			saw = 0
		}
		err = w.Write([]formats.Event{
			{ID: 2 * round, Phase: formats.Call, Op: formats.Write, Count: 1, Block: round, Value: round + 1},
			{ID: 2 * round, Phase: formats.OK},
			{ID: 2*round + 1, Phase: formats.Call, Op: formats.Read, Count: 1, Block: round},
			{ID: 2*round + 1, Phase: formats.OK, Seen: []formats.Run{{Value: saw, Count: 1}}},
		})
		ends = append(ends, b.Len())
	}
	if err != nil || w.Write(more) != nil || w.Close() != nil {
		t.Fatal("writing the log: ", err)
	}
	return b.Bytes(), ends
}

func verdictOf(t *testing.T, log []byte) checker.Verdict {
	t.Helper()
	return checker.CheckStream(t.Context(), "log", bytes.NewReader(log), checker.Options{Jobs: 1}).Verdict
}

func TestEveryCutGivesTheVerdictOfItsWholeFrames(t *testing.T) {
	t.Parallel()
	good, _ := framedLog(t, -1)
	bad, ends := framedLog(t, 1)
	if verdictOf(t, good) != checker.Pass || verdictOf(t, bad) != checker.Violation {
		t.Fatal("the whole logs have the wrong verdicts")
	}
	for n := range good {
		if got := verdictOf(t, good[:n]); got != checker.Inconclusive {
			t.Fatalf("a good log cut at %d of %d bytes is %s", n, len(good), got)
		}
	}
	for n := ends[0]; n < len(bad); n++ {
		if got := verdictOf(t, bad[:n]); (got == checker.Violation) != (n >= ends[1]) || got == checker.Pass || got == checker.Invalid {
			t.Fatalf("a log with a violation that ends at byte %d, cut at %d, is %s", ends[1], n, got)
		}
	}
}

// Every bit of a log is flipped in the tests of formats. Here it is one of each byte.
func TestNoBitFlipTurnsAVerdictAround(t *testing.T) {
	t.Parallel()
	for lose, wrong := range map[int]checker.Verdict{-1: checker.Violation, 1: checker.Pass} {
		log, ends := framedLog(t, lose)
		for i := range log {
			flipped := slices.Clone(log)
			flipped[i] ^= 1 << (i % 8)
			if got := verdictOf(t, flipped); got == wrong || lose == 1 && i >= ends[1] && got != checker.Violation {
				t.Fatalf("with byte %d changed, the verdict is %s", i, got)
			}
		}
	}
}

func TestAnAbortedRunIsNoPass(t *testing.T) {
	t.Parallel()
	log, _ := framedLog(t, -1, formats.Event{Phase: formats.Note, Flags: formats.Aborted, Detail: &formats.Detail{Text: "a write hung"}})
	r := checker.CheckStream(t.Context(), "log", bytes.NewReader(log), checker.Options{})
	if r.Verdict != checker.Inconclusive || !strings.Contains(r.Reasons[0], "a write hung") {
		t.Errorf("got %+v", r)
	}
}

func TestAPassShowsWhatTheRecorderSaid(t *testing.T) {
	t.Parallel()
	const log = `{"form":"long","version":1,"header":{"model":"block","run_id":"r"}}
{"event":"call","id":0,"time":1,"op":"write","value":1}
{"event":"ok","id":0,"time":2}
{"event":"call","id":1,"time":3,"op":"read"}
{"event":"ok","id":1,"time":4,"seen":[1]}
{"event":"note","time":5,"text":"stopped \u001b[2J<b>"}
{"event":"end","rows":5}
`
	r := checker.CheckStream(t.Context(), "log", strings.NewReader(log), checker.Options{})
	var shown strings.Builder
	if err := errors.Join(checker.WriteText(&shown, r), checker.Page{}.Write(&shown, r, nil)); err != nil {
		t.Fatal(err)
	}
	if text := shown.String(); r.Verdict != checker.Pass || strings.Count(text, "Note: stopped") != 2 || strings.Contains(text, "\x1b") || strings.Count(text, "[2J<b>") > 1 {
		t.Errorf("got %s:\n%s", r.Verdict, text)
	}
}

func TestAViolationIsAnnouncedWhileTheLogIsStillOpen(t *testing.T) {
	t.Parallel()
	log, ends := framedLog(t, 1)
	in, out := io.Pipe()
	announced := make(chan struct{})
	go func() {
		_, err := out.Write(log[:ends[1]])
		<-announced
		out.CloseWithError(err)
	}()
	r := checker.CheckStream(t.Context(), "pipe", in, checker.Options{OnViolation: func() { close(announced) }})
	if r.Verdict != checker.Violation || len(r.Findings[0].Witness) != 2 {
		t.Errorf("got %+v", r)
	}
}

// hopeless has a block that porcupine cannot finish: many writes at once, and reads that no order fits.
func hopeless(extra string) io.Reader {
	var b strings.Builder
	for i := range 40 {
		fmt.Fprintf(&b, `{"client":%d,"op":"write","block":7,"value":%d,"call":0,"return":100}`+"\n", i, 1+i%20)
	}
	for i, value := range []int{1, 2, 1, 2, 1} {
		fmt.Fprintf(&b, `{"client":99,"op":"read","block":7,"value":%d,"call":%d,"return":%d}`+"\n", value, 10+2*i, 11+2*i)
	}
	return strings.NewReader(b.String() + extra)
}

func TestASearchThatRunsOutIsInconclusive(t *testing.T) {
	t.Parallel()
	for advice, o := range map[string]checker.Options{
		"raise --timeout": {Engine: checker.Porcupine, Timeout: 200 * time.Millisecond},
		"raise --memory":  {Engine: checker.Porcupine, MemoryBytes: 4 << 20},
	} {
		r := checker.CheckStream(t.Context(), "log", hopeless(""), o)
		reasons := strings.Join(r.Reasons, "")
		if r.Verdict != checker.Inconclusive || !strings.Contains(reasons, "block 7") || !strings.Contains(reasons, "decrease") || !strings.Contains(reasons, advice) {
			t.Errorf("got %s: %s", r.Verdict, reasons)
		}
	}
}

func TestOtherBlocksStillGetTheirVerdicts(t *testing.T) {
	t.Parallel()
	const backwards = `{"client":0,"op":"write","block":9,"value":1,"call":0,"return":100}
{"client":1,"op":"read","block":9,"value":1,"call":10,"return":20}
{"client":1,"op":"read","block":9,"value":0,"call":30,"return":40}`
	for _, engine := range []checker.Engine{checker.Auto, checker.Porcupine} {
		r := checker.CheckStream(t.Context(), "log", hopeless(backwards), checker.Options{Engine: engine, MemoryBytes: 4 << 20, Jobs: 1})
		if r.Verdict != checker.Violation || r.Findings[0].Blocks[0] != 9 {
			t.Errorf("%s: got %+v", engine, r)
		}
	}
}

func TestBadOptionsAndInterruptionsAreNoPass(t *testing.T) {
	t.Parallel()
	log, _ := framedLog(t, -1)
	for _, o := range []checker.Options{{Contract: "atomic"}, {Engine: "knossos"}, {Jobs: -1}} {
		if r := checker.CheckStream(t.Context(), "log", bytes.NewReader(log), o); r.Verdict != checker.Invalid {
			t.Errorf("%+v: got %s", o, r.Verdict)
		}
	}
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if r := checker.CheckStream(ctx, "log", bytes.NewReader(log), checker.Options{}); r.Verdict != checker.Inconclusive {
		t.Errorf("an interrupted check is %s", r.Verdict)
	}
}

func TestOnlyAReducedRunPassesWithNoWriteAcrossItsCommand(t *testing.T) {
	t.Parallel()
	const events = `
{"event":"call","id":0,"time":1,"op":"action","key":"command"}
{"event":"ok","id":0,"time":2}
{"event":"call","id":1,"time":3,"op":"write","value":1}
{"event":"ok","id":1,"time":4}
{"event":"call","id":2,"time":5,"op":"read"}
{"event":"ok","id":2,"time":6,"seen":[1]}
{"event":"end","rows":6}
`
	for settings, want := range map[string]checker.Verdict{`{}`: checker.Inconclusive, `{"reduced_from":"r"}`: checker.Pass} {
		log := `{"form":"long","version":2,"header":{"model":"block","run_id":"r","features":["actions"],"settings":` + settings + `}}` + events
		if r := checker.CheckStream(t.Context(), "log", strings.NewReader(log), checker.Options{}); r.Verdict != want {
			t.Errorf("with the settings %s: %s %q", settings, r.Verdict, r.Reasons)
		}
	}
}
