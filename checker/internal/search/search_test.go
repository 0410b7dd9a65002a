package search

import (
	"bytes"
	"context"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/anishathalye/porcupine"
)

type access struct {
	write bool
	value int
}

var register = porcupine.Model{
	Init: func() any { return 0 },
	Step: func(state, input, _ any) (bool, any) {
		a := input.(access)
		return a.write || state == a.value, a.value
	},
	Hash: func(state any) uint64 { return uint64(state.(int)) },
}

// inTurn has n writes one after another, and then a read of seen.
func inTurn(n, seen int) (ops []porcupine.Operation) {
	for i := range n {
		ops = append(ops, porcupine.Operation{Input: access{true, 1000 + i}, Call: int64(2 * i), Return: int64(2*i + 1)})
	}
	return append(ops, porcupine.Operation{Input: access{false, seen}, Call: int64(2 * n), Return: int64(2*n + 1)})
}

// racing has n writes at once, and then a read that none explains. Its search takes 2^n steps.
func racing(n int) []porcupine.Operation {
	ops := inTurn(n, -1)
	for i := range n {
		ops[i].Call, ops[i].Return = 0, 1
	}
	return ops
}

func TestCheck(t *testing.T) {
	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	for name, c := range map[string]struct {
		budget *Budget
		ops    []porcupine.Operation
		want   Outcome
		advice string
	}{
		"legal":       {NewBudget(t.Context(), 0, 0), inTurn(3, 1002), Legal, ""},
		"illegal":     {NewBudget(t.Context(), 0, 0), inTurn(3, 1001), Illegal, ""},
		"time":        {NewBudget(t.Context(), 20*time.Millisecond, 0), racing(60), OutOfTime, "raise --timeout"},
		"memory":      {NewBudget(t.Context(), 0, 1<<20), racing(60), OutOfMemory, "raise --memory"},
		"too long":    {NewBudget(t.Context(), 0, 1<<20), inTurn(10_000, 0), OutOfMemory, "raise --memory"},
		"interrupted": {NewBudget(cancelled, 0, 0), racing(60), OutOfTime, "interrupted"},
	} {
		if got := c.budget.Check(register, c.ops); got != c.want || !strings.Contains(c.budget.Advice(got), c.advice) {
			t.Errorf("%s: outcome %d, want %d; %s", name, got, c.want, c.budget.Advice(got))
		}
	}
}

func TestSearchGivenUpOnNeverCallsItsModel(t *testing.T) {
	ops := inTurn(30_000, 0)
	for _, timeout := range []time.Duration{time.Millisecond, 10 * time.Millisecond} {
		var returned, calledLate atomic.Bool
		model := register
		model.Step = func(state, input, output any) (bool, any) {
			calledLate.CompareAndSwap(false, returned.Load())
			return register.Step(state, input, output)
		}
		b := NewBudget(t.Context(), timeout, 0)
		outcome := b.Check(model, ops)
		returned.Store(true)
		if settle(b); outcome != OutOfTime || calledLate.Load() {
			t.Errorf("with %v: outcome %d, called late: %v", timeout, outcome, calledLate.Load())
		}
	}
}

func TestClockStandsStillBetweenSearches(t *testing.T) {
	b := NewBudget(t.Context(), time.Hour, 0)
	b.Check(register, racing(8))
	left := b.Left()
	if time.Sleep(time.Millisecond); left >= time.Hour || b.Left() != left {
		t.Fatalf("%v left, and later %v", left, b.Left())
	}
}

func liveBytes() int64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

// settle waits for a stopped search to back out and give back its memory.
func settle(b *Budget) {
	for b.heldBytes.Load() != 0 {
		time.Sleep(time.Millisecond)
	}
}

func TestMemoryLimitBoundsTheHeap(t *testing.T) {
	const limitBytes = 8 << 20
	unhashed := register
	unhashed.Hash = nil
	for name, c := range map[string]struct {
		model porcupine.Model
		ops   []porcupine.Operation
	}{
		"many orders":              {register, racing(60)},
		"many orders with no hash": {unhashed, racing(60)},
		"a long history":           {register, inTurn(7000, 0)},
	} {
		b := NewBudget(t.Context(), 0, limitBytes)
		model, before := c.model, liveBytes()
		var peakBytes, measuredAt int64
		model.Step = func(state, input, output any) (bool, any) {
			if held := b.heldBytes.Load(); held > limitBytes*3/4 && held > measuredAt+limitBytes/32 {
				measuredAt, peakBytes = held, max(peakBytes, liveBytes()-before)
			}
			return c.model.Step(state, input, output)
		}
		outcome := b.Check(model, c.ops)
		settle(b)
		t.Logf("%s: %d%% of the limit", name, 100*peakBytes/limitBytes)
		if outcome != OutOfMemory || peakBytes > limitBytes/2 || peakBytes < limitBytes/5 {
			t.Errorf("%s: outcome %d, with %d bytes live under a limit of %d", name, outcome, peakBytes, limitBytes)
		}
	}
}

func TestHopelessPartitionsDoNotStarveTheOthers(t *testing.T) {
	// The clock runs out when the last partition is decided, which is never if the first ones keep their workers.
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	partitions := [][]porcupine.Operation{racing(60), racing(60), racing(60), inTurn(2, 1001), inTurn(2, 0)}
	var decided atomic.Int32
	got := NewBudget(ctx, time.Minute, 0).Each(len(partitions), 2, func(i int, b *Budget) Outcome {
		outcome := b.Check(register, partitions[i])
		if outcome.Decided() && decided.Add(1) == 2 {
			cancel()
		}
		return outcome
	})
	if want := []Outcome{OutOfTime, OutOfTime, OutOfTime, Legal, Illegal}; !slices.Equal(got, want) {
		t.Fatalf("got %v, want %v", got, want)
	}
}

func TestPartitionsThatNeedSeveralTurnsAreDecided(t *testing.T) {
	var turns atomic.Int32
	got := NewBudget(t.Context(), 0, 0).Each(2, 1, func(i int, b *Budget) Outcome {
		turns.Add(1)
		return b.Check(register, racing(11-8*i))
	})
	if !slices.Equal(got, []Outcome{Illegal, Illegal}) || turns.Load() != 3 {
		t.Fatalf("got %v in %d turns", got, turns.Load())
	}
}

func TestPictureKeepsMarkupAsText(t *testing.T) {
	const markup = "</script><img src=x>"
	model := register
	model.DescribeState = func(any) string { return markup }
	model.DescribeOperation = func(_, _ any) string { return markup }
	ops := inTurn(2, 0)
	ops[0].ClientId, ops[0].Metadata = 1<<31-1, markup
	page := Picture(model, ops)
	// In the page's JSON, markup that stays text is escaped twice where it will be set as HTML.
	if bytes.Contains(page, []byte(markup)) || !bytes.Contains(page, []byte(`\u0026lt;img`)) || !bytes.Contains(page, []byte("client 2147483647: ")) {
		t.Fatalf("a page of %d bytes lacks its escapes or its client", len(page))
	}
	if n := bytes.Count(page, []byte(`\u003cimg`)); n != len(ops) {
		t.Fatalf("%d texts are escaped only once, but only the %d descriptions of operations may be", n, len(ops))
	}
	if Picture(register, inTurn(maxPictureOps, 0)) != nil {
		t.Fatal("a witness too wide to read was drawn")
	}
}
