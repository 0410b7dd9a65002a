package linearize

import (
	"flag"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/anishathalye/porcupine"

	"github.com/stampede/stampede/checker/internal/search"
)

var (
	histories = flag.Int("histories", 3000, "random keys for each property")
	seed      = flag.Uint64("seed", 1, "seed of the random keys")
)

// randomKey runs clients against a real register. With lies, some answers are then wrong.
// latest gives, by ID, the last change before each operation that took effect.
func randomKey(rng *rand.Rand, lies bool) (h History, latest map[uint64]*Op) {
	latest, h.Texts = map[uint64]*Op{}, []string{""}
	number := func(text string) uint64 {
		if !slices.Contains(h.Texts, text) {
			h.Texts = append(h.Texts, text)
		}
		return uint64(slices.Index(h.Texts, text))
	}
	kinds, pool := []Kind{Read, Read, Write, CAS}, append(strings.Fields("1 2 3 4 5 6 7 8 9 a b c d e f g h"), "")[rng.IntN(17):]
	appends, mismatches := rng.IntN(3) == 0, rng.IntN(2) == 0
	if rng.IntN(4) == 0 {
		kinds = []Kind{Read, CAS, CAS, CAS}
	}
	if appends {
		kinds, pool = append(kinds, Append, Append), []string{"a", "b", "ab", "", "c"}
	}
	var changer *Op
	held, before := uint64(0), []uint64{0}
	apply := func(op *Op, answered bool) bool {
		switch {
		case op.Kind == CAS && answered && mismatches && (held != op.Expect || lies && rng.IntN(4) == 0):
			op.Kind, op.Value = Mismatch, 0
		case op.Kind == Read && lies && rng.IntN(4) == 0:
			op.Value = before[rng.IntN(len(before))]
		case op.Kind == Read:
			op.Value = held
		case op.Kind == CAS && held != op.Expect && (!lies || rng.IntN(6) > 0):
			return false
		case op.Kind == Append:
			held = number(h.Texts[held] + h.Texts[op.Value])
		default:
			held = op.Value
		}
		if before, latest[op.ID] = append(before, held), changer; op.changes() {
			changer = op
		}
		return true
	}
	// Each operation in flight has yet to take effect, or to return. A late one never returns.
	var all, effects, returns, late []*Op
	take := func(ops *[]*Op) *Op {
		i := rng.IntN(len(*ops))
		op := (*ops)[i]
		*ops = slices.Delete(*ops, i, i+1)
		return op
	}
	n, clients, doubt := 2+rng.IntN(15), 1+rng.IntN(4), 2+rng.IntN(8)
	failed := map[*Op]bool{}
	for now := int64(1); len(all) < n || len(effects)+len(returns) > 0; now++ {
		switch choice := rng.IntN(10); {
		case choice < 4 && len(all) < n && len(effects)+len(returns) < clients:
			op := &Op{ID: uint64(len(all)), Call: now, Return: Never, Kind: kinds[rng.IntN(len(kinds))], Value: number(pool[rng.IntN(len(pool))])}
			if op.Kind == CAS {
				op.Expect = before[max(len(before)-1-rng.IntN(2), 0)]
			}
			if all = append(all, op); rng.IntN(doubt) == 0 {
				late = append(late, op)
			} else {
				effects = append(effects, op)
			}
		case choice < 7 && len(effects) > 0:
			op := take(&effects)
			failed[op], returns = !apply(op, true), append(returns, op)
		case choice < 9 && len(returns) > 0:
			take(&returns).Return = now
		case choice == 9 && len(late) > 0:
			apply(take(&late), false)
		}
	}
	for _, op := range all {
		if !failed[op] && (op.Kind != Read || op.Return != Never) {
			h.Ops = append(h.Ops, *op)
		}
	}
	if !appends && rng.IntN(2) == 0 {
		h.Texts = nil
	}
	return h, latest
}

func legal(h History) bool { return porcupine.CheckOperations(h.model(), h.operations()) }

func eachRandomKey(t *testing.T, lies bool, visit func(h History, latest map[uint64]*Op, rng *rand.Rand)) {
	t.Helper()
	t.Parallel()
	t.Log("seed", *seed)
	rng := rand.New(rand.NewPCG(*seed, 0))
	for range *histories {
		h, latest := randomKey(rng, lies)
		visit(h, latest, rng)
	}
}

func TestPrunedSearchAgreesWithPlainPorcupine(t *testing.T) {
	budget, illegal := search.NewBudget(t.Context(), 0, 0), 0
	eachRandomKey(t, true, func(h History, _ map[uint64]*Op, rng *rand.Rand) {
		want := search.Legal
		if !legal(h) {
			want = search.Illegal
			illegal++
		}
		for i, got := range []search.Outcome{
			newPrunedSearch(h, 1).resume(budget), newPrunedSearch(h, prunedWindowOps).resume(budget),
			h.search(budget, true).Outcome, h.judge(t.Context(), budget).Outcome,
			h.with(slices.Clone(h.Ops)).WithoutSpares().Check(budget),
		} {
			if got != want {
				t.Fatalf("way %d: outcome %d, want %d: %+v", i, got, want, h)
			}
		}
		probe := &prunedSearch{h: h, minOps: prunedWindowOps, reached: rng.Int64N(40)}
		if want == search.Legal && (NewSources(h).firstWithoutSource() != nil || probe.probe(t.Context(), budget)) {
			t.Fatalf("a probe accused %+v", h)
		}
	})
	if illegal < *histories/5 {
		t.Fatalf("only %d of %d histories were illegal", illegal, *histories)
	}
}

func TestSourcesIncludeTheTrueOne(t *testing.T) {
	eachRandomKey(t, false, func(h History, latest map[uint64]*Op, _ *rand.Rand) {
		s := NewSources(h)
		for _, op := range h.Ops {
			found, _ := s.of(&op, op.Return)
			want := latest[op.ID]
			if _, compares := op.compared(); compares && want != nil && !slices.Contains(h.pick(found).Ops, *want) {
				t.Fatalf("operation %d found what %d left in %+v", op.ID, want.ID, h)
			}
		}
	})
}

func TestClosedPartsOfLegalKeysAreLegal(t *testing.T) {
	smaller := 0
	eachRandomKey(t, false, func(h History, _ map[uint64]*Op, rng *rand.Rand) {
		roots := slices.DeleteFunc(h.indexes(func(*Op) bool { return true }), func(int32) bool { return rng.IntN(2) == 0 })
		part := h.pick(NewSources(h).closed(t.Context(), roots))
		if !legal(h) || !legal(part) {
			t.Fatalf("the whole: %+v\nthe part: %+v", h, part)
		}
		if len(part.Ops) < len(h.Ops) {
			smaller++
		}
	})
	if smaller < *histories/2 {
		t.Fatalf("only %d of %d parts were smaller", smaller, *histories)
	}
}

func TestWitnessesAreIllegalAndMinimal(t *testing.T) {
	budget := search.NewBudget(t.Context(), 0, 0)
	eachRandomKey(t, true, func(h History, _ map[uint64]*Op, _ *rand.Rand) {
		a := h.judge(t.Context(), budget)
		if a.Outcome == search.Legal {
			return
		}
		s := NewSources(h)
		witness := s.ShrinkNear(t.Context(), budget, a.Stuck)
		if legal(witness) {
			t.Fatalf("the history: %+v\nits legal witness: %+v", h, witness)
		}
		if loose := witness.Unchained(t.Context(), budget); legal(loose) || len(loose.Ops) > len(witness.Ops) {
			t.Fatalf("the witness: %+v\nunchained: %+v", witness, loose)
		}
		for _, gone := range witness.Ops {
			rest := s.closed(t.Context(), h.indexes(func(op *Op) bool { return *op != gone && slices.Contains(witness.Ops, *op) }))
			if len(rest) < len(witness.Ops) && !legal(h.pick(rest)) {
				t.Fatalf("operation %d can go from %+v", gone.ID, witness)
			}
		}
	})
}
