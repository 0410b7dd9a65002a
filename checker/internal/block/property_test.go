package block

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stampede/stampede/checker/internal/result"
)

func pick[T any](rng *rand.Rand, choices ...T) T { return choices[rng.IntN(len(choices))] }

// smallShape varies all that the linearizable contract knows of. The ranges cross from one page to the next.
func smallShape(rng *rand.Rand) shape {
	return shape{
		ops: 4 + rng.IntN(12), clients: 1 + rng.IntN(5),
		first: pick[uint64](rng, 0, 62, 500, 1023), blocks: pick[uint64](rng, 1, 1, 1, 3), maxCount: 3,
		values: pick[uint64](rng, 0, 0, 2), zeros: pick(rng, 0, 30), discards: pick(rng, 0, 0, 15),
		unknown: pick(rng, 0, 20), fail: pick(rng, 0, 15), wild: true,
	}
}

// eachStory runs check on random stories, most of them spoiled, and requires that enough are illegal and enough legal.
func eachStory(t *testing.T, n int, newShape func(*rand.Rand) shape, check func(seed uint64, s story) (legal bool)) {
	t.Helper()
	n, illegal := scaled(n), 0
	for seed := range uint64(n) {
		rng := rand.New(rand.NewPCG(seed, 1))
		sh := newShape(rng)
		s := simulate(seed, sh)
		spoils := pick(rng, 0, 1, 1, 2)
		for range spoils {
			s.spoil(rng, sh.exotic)
		}
		if !check(seed, s) {
			if illegal++; spoils == 0 {
				t.Fatalf("seed %d: a correct device was accused\n%v", seed, s)
			}
		}
	}
	if t.Logf("%d of %d histories were illegal", illegal, n); 4*illegal < n || 4*illegal > 3*n {
		t.Error("want between a quarter and three quarters")
	}
}

func TestEnginesAgreeWithPlainPorcupine(t *testing.T) {
	t.Parallel()
	withTies := func(rng *rand.Rand) shape {
		sh := smallShape(rng)
		sh.ties, sh.exotic, sh.used, sh.base, sh.extents = true, rng.IntN(3) == 0, rng.IntN(2) == 0, rng.IntN(4) == 0 && sh.values == 0, pick(rng, 0, 0, 10)
		return sh
	}
	eachStory(t, 100_000, withTies, func(seed uint64, s story) bool {
		want := plainPorcupine(s)
		// The search takes first content for anything old. The rules hold it constant, but only where no write explains a read.
		lenient := s.header.Device.Used && slices.ContainsFunc(s.actions, func(a *action) bool { return a.changes() && (a.value == 0 || s.header.RunID == "") })
		for _, way := range []settings{stampOrder, searchAll} {
			if r, _ := way.decide(t, seed, s); (len(r.Findings) == 0) != want && (want || !lenient) {
				t.Fatalf("seed %d: engine %s found %v, but porcupine says legal is %v\n%v", seed, way.engine, summaries(r.Findings), want, s)
			}
		}
		return want
	})
}

// Contended histories are where the order is hard to find, and where the regular rules see least.
func TestStampOrderIsExactWithoutASearch(t *testing.T) {
	t.Parallel()
	disordered := 0
	for seed := range uint64(scaled(6000)) {
		rng := rand.New(rand.NewPCG(seed, 2))
		s := simulate(seed, shape{ops: 40, clients: 3 + rng.IntN(5), blocks: 1, zeros: pick(rng, 0, 20, 50), unknown: pick(rng, 0, 4), ties: seed%2 == 0})
		s.spoil(rng, false)
		r, d := stampOrder.decide(t, seed, s)
		if want := plainPorcupine(s); (len(r.Findings) == 0) != want || r.Engine != "stamp-order" || want && len(d.Unordered) > 0 {
			t.Fatalf("seed %d: %s found %v, but porcupine says legal is %v\n%v", seed, r.Engine, summaries(r.Findings), want, s)
		}
		if len(r.Findings) > 0 && !d.Violated() {
			disordered++
		}
	}
	if disordered < scaled(100) {
		t.Errorf("only %d histories were regular but not linearizable", disordered)
	}
}

func TestRegularAcceptsWhatIsLinearizableAndSaysWhich(t *testing.T) {
	t.Parallel()
	eachStory(t, 10_000, smallShape, func(seed uint64, s story) bool {
		want := plainPorcupine(s)
		if r, _ := regularRules.decide(t, seed, s); want && len(r.Findings) > 0 || (r.Linearizable == "yes") != want {
			t.Fatalf("seed %d: found %v and linearizable %q, but porcupine says %v\n%v", seed, summaries(r.Findings), r.Linearizable, want, s)
		}
		return want
	})
}

func crashShape(rng *rand.Rand) shape {
	return shape{
		ops: 12 + rng.IntN(16), clients: 1 + rng.IntN(3), first: pick[uint64](rng, 0, 500), blocks: pick[uint64](rng, 1, 1, 2), maxCount: 2,
		discards: pick(rng, 0, 0, 10), unknown: pick(rng, 0, 10), fail: pick(rng, 0, 10), crashes: 1 + rng.IntN(3), cache: rng.IntN(4) > 0, wild: true,
	}
}

func anyShape(rng *rand.Rand) shape {
	sh := smallShape(rng)
	if rng.IntN(2) == 0 {
		sh = pick(rng, crashShape, lifeShape, snapshotShape)(rng)
	}
	sh.zeros, sh.used, sh.replied, sh.ties = pick(rng, 0, 25), pick(rng, false, true), true, sh.snapshots+sh.commands+sh.restarts == 0 && rng.IntN(2) == 0
	return sh
}

func TestACorrectDeviceIsNeverAccused(t *testing.T) {
	t.Parallel()
	for seed := range uint64(scaled(6000)) {
		rng := rand.New(rand.NewPCG(seed, 3))
		sh := anyShape(rng)
		sh.ops *= 2
		way := pick(rng, stampOrder, searchAll, regularRules)
		sh.tears = way == regularRules
		s := simulate(seed, sh)
		if r, _ := way.decide(t, seed, s); len(r.Findings) > 0 {
			t.Fatalf("seed %d: %v\n%v", seed, summaries(r.Findings), s)
		}
	}
}

// A device whose discard zeroes or does nothing must never cost a search, however busy it is.
func TestBusyRangesNeedNoSearch(t *testing.T) {
	t.Parallel()
	for seed := range uint64(40) {
		rng := rand.New(rand.NewPCG(seed, 4))
		s := simulate(seed, shape{
			ops: 2500, clients: 32, first: 1020, blocks: pick[uint64](rng, 1, 8), maxCount: 6, zeros: 25, discards: pick(rng, 2, 10),
			unknown: pick(rng, 0, 1), replied: true, crashes: pick(rng, 0, 3), cache: true, used: pick(rng, false, true),
		})
		if r, d := asInstalled.decide(t, seed, s); len(r.Findings) > 0 || len(d.Unordered) > 0 {
			t.Fatalf("seed %d: found %v, and left %v to a search", seed, summaries(r.Findings), d.Unordered)
		}
	}
}

func TestAWitnessBreaksTheSameRuleByItself(t *testing.T) {
	t.Parallel()
	rules := map[string]int{}
	for seed := range uint64(scaled(12_000)) {
		rng := rand.New(rand.NewPCG(seed, 5))
		sh, way := anyShape(rng), pick(rng, stampOrder, searchAll, regularRules)
		sh.tears = rng.IntN(4) == 0
		s := simulate(seed, sh)
		s.spoil(rng, false)
		r, _ := way.decide(t, seed, s)
		for _, f := range r.Findings {
			rules[f.Rule]++
			way.wantWitness(t, seed, s, f)
			if simple := sh.values == 0 && sh.zeros == 0 && sh.discards == 0 && sh.crashes+sh.restarts+sh.snapshots == 0; simple && len(f.Witness) > 6 {
				t.Fatalf("seed %d: a witness of %d operations: %+v", seed, len(f.Witness), f)
			}
			if way != regularRules && sh.crashes == 0 && len(s.header.Features) == 0 && !sh.used && !sh.tears && plainPorcupine(storyOf(f)) {
				t.Fatalf("seed %d: porcupine accepts the witness of %+v", seed, f)
			}
		}
	}
	for _, rule := range []string{"lost", "stale", "torn", "corrupt", "unstable", "not-durable"} {
		if rules[rule] == 0 {
			t.Errorf("no finding was %s: %v", rule, rules)
		}
	}
}

func storyOf(f result.Finding) story {
	s := story{blocks: f.Blocks[:1]}
	for _, op := range f.Witness {
		a := &action{
			op: op.Call.Op, block: op.Call.Block, count: uint64(op.Call.Count), value: op.Call.Value,
			call: int(op.CallRow), ret: int(op.OutcomeRow), outcome: op.Outcome.Phase,
		}
		for _, run := range op.Outcome.Seen {
			a.saw = append(a.saw, stamped(run.Value))
		}
		s.actions = append(s.actions, a)
	}
	return s
}

func TestOneHotBlockOfAMillionOperations(t *testing.T) {
	t.Parallel()
	ops := scaled(1_000_000)
	s := simulate(1, shape{ops: ops, clients: 64, blocks: 1, unknown: 1})
	if r, _ := asInstalled.decide(t, 1, s); len(r.Findings) > 0 {
		t.Fatalf("want no finding: %+v", r)
	}
	late := func(from int) *action {
		return s.actions[from+slices.IndexFunc(s.actions[from:], func(a *action) bool { return len(a.saw) > 0 })]
	}
	late(ops - 1000).saw = late(ops - 2000).saw
	if r, _ := asInstalled.decide(t, 1, s); len(r.Findings) != 1 || len(r.Findings[0].Witness) > 6 {
		t.Fatalf("want one small finding: %+v", r.Findings)
	}
}
