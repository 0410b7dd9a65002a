package recorder

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stampede/stampede/formats"
)

func replayed(t *testing.T, log formats.Reader, o Options) (history, error) {
	t.Helper()
	var out bytes.Buffer
	err := Replay(t.Context(), &out, log, o)
	if out.Len() == 0 {
		return history{}, err
	}
	return parse(t, out.Bytes()), err
}

func textLog(t *testing.T, text string) formats.Reader {
	t.Helper()
	return history{data: []byte(text)}.open(t)
}

func TestReplayKeepsRealTimeOrder(t *testing.T) {
	old := recorded(t, Options{Target: "mem", Workload: "mixed", SizeBytes: 4 << 20, Ops: 1500, WriteCache: true})
	again, err := replayed(t, old.open(t), Options{Target: "mem"})
	if err != nil || len(again.ops) != len(old.ops) || again.header.Device != old.header.Device {
		t.Fatalf("%d operations of %d on %+v: %v", len(again.ops), len(old.ops), again.header.Device, err)
	}
	type request struct {
		op    formats.Op
		flags formats.Flags
		block uint64
		count uint32
		blank bool
	}
	key := func(op formats.Operation) request {
		return request{op.Call.Op, op.Call.Flags, op.Call.Block, op.Call.Count, op.Call.Value == 0}
	}
	// Equal requests cannot be told apart, so only the unique ones are compared.
	counterparts := map[request][]formats.Operation{}
	for _, op := range again.ops {
		counterparts[key(op)] = append(counterparts[key(op)], op)
	}
	if n := old.count(func(op formats.Operation) bool { return len(counterparts[key(op)]) == 0 }); n > 0 {
		t.Errorf("%d operations were not sent again as they were", n)
	}
	compared := 0
	for i, a := range old.ops {
		for _, b := range old.ops[i:min(i+100, len(old.ops))] {
			if x, y := counterparts[key(a)], counterparts[key(b)]; a.OutcomeRow < b.CallRow && len(x) == 1 && len(y) == 1 {
				if compared++; x[0].OutcomeRow > y[0].CallRow {
					t.Fatalf("%+v no longer precedes %+v", a, b)
				}
			}
		}
	}
	if compared < 10_000 {
		t.Errorf("only %d pairs were compared", compared)
	}
}

func TestReplayLetsOverlapsOverlap(t *testing.T) {
	var both sync.WaitGroup
	both.Add(2)
	backend := &ram{data: make([]byte, 1<<20), before: func(write bool, _ int64, _ int) error {
		if write {
			both.Done()
			both.Wait()
		}
		return nil
	}}
	h, err := replayed(t, textLog(t, `{"client":0,"op":"write","block":3,"value":7,"call":100,"return":200}
{"client":1,"op":"write","block":3,"value":8,"call":150,"return":260}
{"client":1,"op":"zero","block":3,"call":270,"return":280}
{"client":0,"op":"read","block":3,"value":0,"call":300,"return":310}`), backend.options())
	if err != nil || len(h.ops) != 3 || h.ops[2].CallRow != 4 || !strings.HasPrefix(h.notes[0].Detail.Text, "1 operations were left out") {
		t.Fatalf("%+v, %v", h.ops, err)
	}
}

func TestReplayKeepsCrashesAndPauses(t *testing.T) {
	t.Parallel()
	const idle = 300 * time.Millisecond
	old := recorded(t, Options{Target: "mem", Workload: "basic", Ops: 300, Crashes: 2, Idle: idle})
	again, err := replayed(t, old.open(t), Options{Target: "mem"})
	if err != nil || again.count(is(formats.Recover)) != 2 {
		t.Fatalf("%d recoveries, %v", again.count(is(formats.Recover)), err)
	}
	if took := time.Duration(again.ops[len(again.ops)-1].Call.TimeNs); took < idle {
		t.Errorf("the replay took only %v", took)
	}
}

func TestNothingInALogChoosesATargetOrACommand(t *testing.T) {
	victim := filepath.Join(t.TempDir(), "victim")
	touch := "touch " + victim
	header := formats.Header{
		Model: formats.ModelBlock, Target: victim, Fault: "lost-write:rate=1", Command: []string{"sh", "-c", touch}, Crashes: 1,
		Settings: formats.Settings{Server: touch, CrashCommand: touch, RecoverCommand: touch},
	}
	h, err := replayed(t, formats.NewEventReader(header, []formats.Event{
		{Phase: formats.Call, Op: formats.Crash}, {Phase: formats.OK}, {ID: 1, Phase: formats.Call, Op: formats.Recover}, {ID: 1, Phase: formats.OK},
	}, true), Options{Target: "mem"})
	if _, statErr := os.Stat(victim); err != nil || statErr == nil || h.header.Target != "mem" || h.header.Fault != "" || len(h.outages()) != 1 {
		t.Errorf("%+v, %v, %v", h.header, err, statErr)
	}
}

func TestReplayStaysInsideItsRange(t *testing.T) {
	old := recorded(t, Options{Target: "mem", Ops: 10})
	if h, err := replayed(t, old.open(t), Options{Target: "mem", LengthBytes: 8192}); h.data != nil || err == nil || !strings.Contains(err.Error(), "the log needs 262144 bytes") {
		t.Errorf("a log that states its range: %v", err)
	}
	for _, block := range []string{"1", "9223372036854775807"} {
		backend := &ram{data: make([]byte, 1<<20)}
		o := backend.options()
		o.OffsetBytes = 8192
		h, err := replayed(t, textLog(t, `{"client":0,"op":"write","block":`+block+`,"value":7,"call":1,"return":2}`), o)
		if !errors.Is(err, ErrAborted) || !strings.Contains(err.Error(), "refused to touch") || len(h.ops) > 0 {
			t.Errorf("block %s: %v", block, err)
		}
	}
}
