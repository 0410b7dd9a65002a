package block

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stampede/stampede/checker/internal/result"
	"github.com/stampede/stampede/formats"
)

// agree holds the streaming rules to their brute-force statement on random stories: the same verdict, under the same name.
// Each of the rules wanted must be broken often enough, and no story may break any before it is spoiled.
func agree(t *testing.T, newStory func(seed uint64, rng *rand.Rand) (s story, spoils int), wanted ...string) {
	t.Helper()
	t.Parallel()
	const maxSpared = 5
	broken, spared := map[string]int{}, 0
	for seed := range uint64(scaled(20_000)) {
		rng := rand.New(rand.NewPCG(seed, 6))
		s, spoils := newStory(seed, rng)
		way := regularRules
		if !slices.ContainsFunc(s.actions, isTorn) || spoils > 0 {
			way.contract = pick(rng, formats.Regular, formats.Regular, formats.Linearizable)
		}
		if way.contract == formats.Regular && seed%3 == 0 {
			way.contract = formats.Relaxed
		}
		way.unstable, way.unzeroed = way.contract != formats.Linearizable && rng.IntN(8) == 0, rng.IntN(8) == 0
		want := way.byBruteForce(s)
		r, d := way.decide(t, seed, s)
		named := slices.ContainsFunc(r.Findings, func(f result.Finding) bool {
			// Anonymous data may be named as a write's or as unknown data.
			either := want.read != nil && slices.ContainsFunc(want.read.saw, func(c content) bool { return isAnonymous(c[0]) })
			return slices.Contains(want.names, f.Rule) || either || spoils > 1 || f.Rule == "stale" && f.Count > 1 && slices.Contains(want.names, "lost")
		})
		switch {
		case spoils == 0 && len(r.Findings) > 0:
			t.Fatalf("seed %d, %+v: a correct device was accused: %v\n%v", seed, way, summaries(r.Findings), s)
		case want.read != nil && !named && s.mayBeSpared() && spared < maxSpared:
			spared++
		case d.Violated() != (want.read != nil) || d.Violated() && !named:
			t.Fatalf("seed %d, %+v: found %v, but brute force says %v of %v\n%v", seed, way, summaries(r.Findings), want.names, want.read, s)
		}
		if r.Stable != "" {
			strict := way
			strict.contract = formats.Regular
			if _, d := strict.decide(t, seed, s); d.Violated() != (r.Stable == "no") {
				t.Fatalf("seed %d, %+v: stable is %q, which regular denies\n%v", seed, way, r.Stable, s)
			}
		}
		for _, f := range r.Findings {
			if broken[f.Rule]++; d.Violated() {
				way.wantWitness(t, seed, s, f)
			}
		}
	}
	t.Logf("of %d stories, %d were spared: %v", scaled(20_000), spared, broken)
	for _, rule := range wanted {
		if broken[rule] < scaled(50) {
			t.Errorf("only %d stories broke the rule %s", broken[rule], rule)
		}
	}
}

func isTorn(a *action) bool {
	return slices.ContainsFunc(a.saw, func(c content) bool {
		return len(c) > 1 || c[0] == sliver || c[0].Content == formats.Garbage && c[0].Value >= tornHash
	})
}

func spoiled(newShape func(*rand.Rand) shape) func(uint64, *rand.Rand) (story, int) {
	return func(seed uint64, rng *rand.Rand) (story, int) {
		sh := newShape(rng)
		s, spoils := simulate(seed, sh), pick(rng, 0, 1, 1, 1, 2)
		for range spoils {
			s.spoil(rng, sh.exotic)
		}
		return s, spoils
	}
}

// realistic adds what a recorder meets on a user's target.
func realistic(rng *rand.Rand, sh shape) shape {
	sh.exotic, sh.tears, sh.extents = true, pick(rng, false, true), pick(rng, 0, 0, 10)
	sh.used, sh.base = rng.IntN(3) > 0, rng.IntN(3) == 0 && sh.values == 0
	// Which of two writes of one value had the error reply, or was seen, is more than the checker remembers.
	if sh.replied = true; sh.values > 0 || sh.zeros > 0 {
		sh.unknown = 0
	}
	return sh
}

func TestRegularAgreesWithBruteForce(t *testing.T) {
	agree(t, spoiled(func(rng *rand.Rand) shape { return realistic(rng, smallShape(rng)) }),
		"lost", "stale", "torn", "misdirected", "corrupt", "unstable")
}

func TestABaseAgreesWithBruteForce(t *testing.T) {
	agree(t, spoiled(func(rng *rand.Rand) shape {
		sh := realistic(rng, smallShape(rng))
		sh.base, sh.values = true, 0
		return sh
	}), "wrong-base", "lost", "stale")
}

func TestDurabilityAgreesWithBruteForce(t *testing.T) {
	agree(t, spoiled(func(rng *rand.Rand) shape {
		sh := realistic(rng, crashShape(rng))
		sh.exotic, sh.sectors = pick(rng, false, true), pick(rng, false, true)
		return sh
	}), "not-durable", "unstable", "torn")
}

func lifeShape(rng *rand.Rand) shape {
	sh := realistic(rng, crashShape(rng))
	sh.exotic, sh.crashes, sh.commands, sh.restarts, sh.morePaths = rng.IntN(4) == 0, rng.IntN(3), rng.IntN(2), rng.IntN(3), rng.IntN(2)
	sh.ops += 8
	return sh
}

func TestActionsAndPathsAgreeWithBruteForce(t *testing.T) {
	agree(t, spoiled(lifeShape), "lost", "stale", "not-durable")
}

func snapshotShape(rng *rand.Rand) shape {
	sh := lifeShape(rng)
	sh.snapshots, sh.holds, sh.sectors = 1+rng.IntN(2), pick(rng, formats.HoldsFlushed, formats.HoldsAcknowledged), rng.IntN(4) == 0
	sh.ops, sh.blocks, sh.crashes, sh.restarts = sh.ops+12, pick[uint64](rng, 1, 2, 2, 3), rng.IntN(4)/3, rng.IntN(4)/3
	return sh
}

func TestSnapshotsAgreeWithBruteForce(t *testing.T) {
	agree(t, spoiled(snapshotShape), "snapshot-lost", "snapshot-torn", "snapshot-changed")
}

func TestUnreadableAgreesWithBruteForce(t *testing.T) {
	agree(t, func(seed uint64, rng *rand.Rand) (story, int) {
		sh := lifeShape(rng)
		sh.ops = 4 + rng.IntN(16)
		s := simulate(seed, sh)
		spoils := s.retry(rng)
		return s, spoils
	}, "unreadable")
}

// retry appends rounds in which the first block fails and, mostly, a block beside the run's reads. It returns 1 if the block may be lost.
func (s *story) retry(rng *rand.Rand) (spoils int) {
	block, now := s.blocks[0], 0
	for _, a := range s.actions {
		now = max(now, a.call, a.ret)
	}
	add := func(a action) {
		a.call, a.ret, a.count, now = now+2, now+4, 1, now+4
		s.actions = append(s.actions, &a)
	}
	flaky, silence, meddling := rng.IntN(8) == 0, pick(rng, 0, 0, 3, 10, 100), pick(rng, 0, 0, 0, 3)
	written := s.last[block]
	for i := range 28 + rng.IntN(8) {
		add(action{op: formats.Read, block: block, outcome: formats.Fail, flags: formats.Retry})
		if rng.IntN(100) >= silence {
			add(action{op: formats.Read, block: 5000, outcome: formats.OK, saw: []content{s.logged(5000, stamped(0))}})
		}
		if rng.IntN(100) < meddling {
			written = stamped(uint64(1000 + i))
			add(action{op: formats.Write, block: block, value: written[0].Value, outcome: pick(rng, formats.OK, formats.OK, formats.Unknown)})
		}
	}
	if flaky || rng.IntN(8) == 0 {
		if !flaky {
			written = stamped(2000)
			add(action{op: formats.Write, block: block, value: 2000, outcome: formats.OK})
		}
		add(action{op: formats.Read, block: block, outcome: formats.OK, saw: []content{s.logged(block, written)}})
	}
	if flaky && meddling == 0 {
		return 0
	}
	return 1
}

// mayBeSpared reports whether the checker may remember too little to accuse a story. It keeps all of a block's
// discards as one, so a fence closes none if one is from after it.
func (s story) mayBeSpared() bool {
	count := func(is func(*action) bool) int {
		return len(slices.DeleteFunc(slices.Clone(s.actions), func(a *action) bool { return !is(a) }))
	}
	unknownDiscard := count(func(a *action) bool { return a.op == formats.Discard && a.outcome == formats.Unknown }) > 0
	return unknownDiscard && count(func(a *action) bool { return a.op == formats.Discard }) > 1
}
