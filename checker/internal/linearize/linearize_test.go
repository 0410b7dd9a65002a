package linearize

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stampede/stampede/checker/internal/search"
)

// mix says what a random history has. Rates are in percent, and values is 0 for unique ones.
type mix struct{ ops, clients, values, discards, outages, unknown int }

// legalHistory runs clients that are always busy against a real register.
func legalHistory(rng *rand.Rand, m mix) (h History) {
	type client struct {
		op     int
		served bool
	}
	inFlight, held, written := map[int]*client{}, uint64(0), false
	for now := int64(1); len(h.Ops) < m.ops || len(inFlight) > 0; now++ {
		n := rng.IntN(m.clients)
		switch c := inFlight[n]; {
		case c == nil && len(h.Ops) < m.ops && rng.IntN(100) < m.outages:
			h.Ops, held, written = append(h.Ops, Op{Kind: Outage, Call: now, Return: now}), rng.Uint64N(3), false
		case c == nil && len(h.Ops) < m.ops:
			op := Op{Call: now, Kind: Kind(rng.IntN(2)), Value: uint64(len(h.Ops) + 1)}
			if m.values > 0 {
				op.Value = rng.Uint64N(uint64(m.values))
			}
			if op.Kind == Write && rng.IntN(100) < m.discards {
				op.Kind = Discard
			}
			if op.Kind != Read && rng.IntN(100) < m.unknown {
				op.Return = Never
			}
			inFlight[n], h.Ops = &client{op: len(h.Ops)}, append(h.Ops, op)
		case c == nil:
		case c.served:
			h.Ops[c.op].Return = max(h.Ops[c.op].Return, now)
			delete(inFlight, n)
		case h.Ops[c.op].Kind == Read:
			h.Ops[c.op].Value, h.Ops[c.op].Fresh, c.served = held, written && held != 0, true
		default:
			if c.served = true; h.Ops[c.op].Return != Never || rng.IntN(2) == 0 {
				held, written = h.Ops[c.op].Value, true
			}
		}
	}
	return h
}

func randomMix(rng *rand.Rand) mix {
	return mix{ops: 24, clients: 2 + rng.IntN(5), values: 2 * rng.IntN(4), discards: 8 * rng.IntN(2), outages: 4 * rng.IntN(2), unknown: 10 * rng.IntN(2)}
}

// spoil gives a few reads the values of nearby operations.
func spoil(rng *rand.Rand, h History) {
	for range 3 {
		if i := rng.IntN(len(h.Ops)); h.Ops[i].Kind == Read {
			h.Ops[i].Value = h.Ops[max(i-rng.IntN(8), 0)].Value
			h.Ops[i].Fresh = h.Ops[i].Fresh && h.Ops[i].Value != 0
		}
	}
}

func TestEveryMethodAgreesWithPorcupine(t *testing.T) {
	t.Parallel()
	const histories = 5000
	budget, illegal := search.NewBudget(t.Context(), 0, 0), 0
	for seed := range uint64(histories) {
		rng := rand.New(rand.NewPCG(seed, 0))
		h := legalHistory(rng, randomMix(rng))
		spoil(rng, h)
		want := search.Legal
		if h.Rejected(budget) {
			want = search.Illegal
			illegal++
		}
		outcome, pruned := h.search(budget, seed%2 == 0).Outcome, Pruned.begin(h)(t.Context(), budget).Outcome
		switch got := h.explore(t.Context()).Outcome; {
		case got != want, outcome != want, (pruned == want) != h.definite():
			t.Fatalf("seed %d: the frontier says %d, porcupine %d and the pruned search %d, want %d: %v", seed, got, outcome, pruned, want, h)
		case h.byStamps().Outcome != want && (h.byStamps().Outcome != open || len(h.Unambiguous().Ops) == len(h.Ops)):
			t.Fatalf("seed %d: stamp order says %d, want %d: %v", seed, h.byStamps().Outcome, want, h)
		case want == search.Illegal && h.Ordered(), want == search.Legal && !h.Unambiguous().Ordered():
			t.Fatalf("seed %d: the Orderer contradicts porcupine: %v", seed, h)
		case want == search.Illegal && seed%4 == 0 && !h.Shrink(t.Context(), budget).Rejected(budget):
			t.Fatalf("seed %d: porcupine accepts the witness of %v", seed, h)
		}
	}
	if illegal < histories/5 {
		t.Errorf("only %d histories were illegal", illegal)
	}
}

func TestNoMoveMakesALegalHistoryIllegal(t *testing.T) {
	t.Parallel()
	budget := search.NewBudget(t.Context(), 0, 0)
	for seed := range uint64(600) {
		rng := rand.New(rand.NewPCG(seed, 1))
		h := legalHistory(rng, randomMix(rng))
		mustBeLegal := func(part History) search.Outcome {
			if part.Rejected(budget) {
				t.Fatalf("seed %d: %v came from the legal %v", seed, part, h)
			}
			// Taking moves at random leads the shrinker on to deeper ones.
			return []search.Outcome{search.Illegal, search.Legal, search.Legal}[rng.IntN(3)]
		}
		mustBeLegal(h.From(rng.Int64N(100)))
		mustBeLegal(h.Unambiguous())
		NewSources(h).shrink(t.Context(), rng.Int64N(100), mustBeLegal)
	}
}

func TestALongBusyHistoryOfRepeatedValues(t *testing.T) {
	t.Parallel()
	budget := search.NewBudget(t.Context(), 0, 0)
	h := legalHistory(rand.New(rand.NewPCG(1, 2)), mix{ops: 20_000, clients: 12, values: 5, unknown: 1})
	if got := h.explore(t.Context()).Outcome; got != search.Legal {
		t.Fatalf("got %d, want legal", got)
	}
	const end = 1 << 30
	h.Ops = append(h.Ops,
		Op{Kind: Write, Value: 7, Call: end, Return: end + 1}, Op{Kind: Write, Value: 7, Call: end + 2, Return: end + 3},
		Op{Kind: Write, Value: 8, Call: end + 4, Return: end + 9},
		Op{Kind: Read, Value: 8, Call: end + 5, Return: end + 6}, Op{Kind: Read, Value: 7, Call: end + 7, Return: end + 8})
	if got := h.explore(t.Context()).Outcome; got != search.Illegal {
		t.Fatalf("got %d, want illegal", got)
	}
	if witness := h.Shrink(t.Context(), budget); len(witness.Ops) != 4 || !witness.Rejected(budget) {
		t.Errorf("got the witness %v", witness)
	}
}

// A sweep that is handed its calls out of order serves the read too early, as one with a mistake in it might.
func TestFrontierDoesNotTrustItsOwnOrder(t *testing.T) {
	t.Parallel()
	stale := History{Ops: []Op{
		{Kind: Write, Value: 1, Call: 1, Return: 2}, {Kind: Read, Value: 1, Call: 5, Return: 6}, {Kind: Write, Value: 2, Call: 3, Return: 4},
	}}
	if got := explore(t.Context(), stale, wideFrontier).Outcome; got != open {
		t.Errorf("a misled sweep says %d", got)
	}
	if got := stale.explore(t.Context()).Outcome; got != search.Illegal {
		t.Errorf("a sound sweep says %d", got)
	}
}

func TestPlanPassesOnWhatIsLeftOpen(t *testing.T) {
	t.Parallel()
	inTurn := func(ops ...Op) History {
		for i := range ops {
			ops[i].Call, ops[i].Return = int64(2*i+1), int64(2*i+2)
		}
		return History{Ops: ops}
	}
	one, two, readOne := Op{Kind: Write, Value: 1}, Op{Kind: Write, Value: 2}, Op{Kind: Read, Value: 1}
	all := []History{inTurn(one, readOne), inTurn(one, one, two, readOne), inTurn(one, Op{Kind: CAS, Expect: 1, Value: 2})}
	for untilIllegal, want := range map[bool]string{false: "stamp-order 1, frontier 2, porcupine 1, ", true: "stamp-order 1, frontier 2, frontier 0, "} {
		plan, got := Plan{Methods: []Method{StampOrder, Frontier, Pruned}, UntilIllegal: untilIllegal}, ""
		answers := plan.Decide(t.Context(), search.NewBudget(t.Context(), 0, 0), all)
		for _, a := range answers {
			got += fmt.Sprintf("%s %d, ", a.Engine, a.Outcome)
		}
		if got != want || Engine(answers) != "frontier" {
			t.Errorf("got %q by %s, want %q", got, Engine(answers), want)
		}
	}
}

// BenchmarkMethods gives each method 10 s and 1 GiB for the histories that one of them is kept for.
func BenchmarkMethods(b *testing.B) {
	for name, m := range map[string]mix{
		"stamps":   {ops: 20_000, clients: 32},
		"repeated": {ops: 100_000, clients: 12, values: 5},
		"unknown":  {ops: 300, clients: 5, values: 5, unknown: 20},
	} {
		h := legalHistory(rand.New(rand.NewPCG(1, 2)), m)
		for title, method := range map[string]Method{"stamp-order": StampOrder, "frontier": Frontier, "pruned": Pruned, "plain": PorcupineAlone} {
			b.Run(name+"/"+title, func(b *testing.B) {
				decided := 0.0
				for b.Loop() {
					if (Plan{Methods: []Method{method}}).Decide(b.Context(), search.NewBudget(b.Context(), 10*time.Second, 1<<30), []History{h})[0].Outcome.Decided() {
						decided = 1
					}
				}
				b.ReportMetric(decided, "decided")
			})
		}
	}
}

func TestReplayRefusesAWrongOrder(t *testing.T) {
	t.Parallel()
	ops := []Op{
		{Kind: Write, Value: 1, Call: 1, Return: 4}, {Kind: Write, Value: 2, Call: 2, Return: 3},
		{Kind: Read, Value: 1, Call: 5, Return: 6}, {Kind: Write, Value: 3, Call: 7, Return: 8},
	}
	for _, c := range []struct {
		name  string
		order []int
	}{
		{"", []int{1, 0, 2, 3}},
		{"a read of the wrong value", []int{0, 1, 2, 3}},
		{"against real time", []int{3, 1, 0, 2}},
		{"an operation left out", []int{0, 2, 3}},
		{"an operation twice", []int{0, 1, 0, 2, 3}},
	} {
		var r replay
		for op := range slices.Values(ops) {
			r.expect(&op)
		}
		for _, i := range c.order {
			r.next(&ops[i])
		}
		if r.complete() != (c.name == "") {
			t.Errorf("%q: complete is %v", c.name, r.complete())
		}
	}
}

// A search may not end on a block that a deep queue has filled with one value again and again.
func TestAValueThatComesBackNeedsNoSearch(t *testing.T) {
	var h History
	for i, value := range []uint64{1, 2, 1, 3, 1} {
		at := int64(10 * (i + 1))
		h.Ops = append(h.Ops, Op{Kind: Write, Value: value, Call: at, Return: at + 2}, Op{Kind: Read, Value: value, Call: at + 1, Return: at + 3})
	}
	if !h.Ordered() {
		t.Error("stamp order found none")
	}
}
