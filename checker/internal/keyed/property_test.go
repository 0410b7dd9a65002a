package keyed

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/anishathalye/porcupine"

	"github.com/stampede/stampede/checker/internal/search"
	"github.com/stampede/stampede/formats"
)

var (
	histories = flag.Int("histories", 3000, "random histories for each property")
	seed      = flag.Uint64("seed", 1, "seed of the random histories")
)

// randomKey runs clients against a real register. With lies, some answers are then wrong.
// latest gives, for each operation that took effect, the last change before it.
func randomKey(rng *rand.Rand, lies bool) (k *key, latest map[*operation]*operation) {
	latest = map[*operation]*operation{}
	var changer *operation
	k = &key{initial: "nil", appends: rng.IntN(3) == 0}
	k.blank = k.appends
	kinds := []formats.Op{formats.Read, formats.Read, formats.Write, formats.CAS}
	pool := strings.Fields("1 2 3 4 5 6 7 8 9 a b c d e f g h nil")[rng.IntN(17):]
	if k.appends {
		kinds, pool = append(kinds, formats.Append, formats.Append), []string{`"a"`, `"b"`, `"ab"`, `""`, `"c"`}
	}
	held := k.content(k.initial)
	before := []string{held}
	apply := func(o *operation) bool {
		switch {
		case o.kind == formats.Read && lies && rng.IntN(4) == 0:
			o.data = k.text(before[rng.IntN(len(before))])
		case o.kind == formats.Read:
			o.data = k.text(held)
		case o.kind == formats.CAS && held != k.content(o.expect) && (!lies || rng.IntN(6) > 0):
			return false
		case o.kind == formats.Append:
			held += k.content(o.data)
		default:
			held = k.content(o.data)
		}
		if before, latest[o] = append(before, held), changer; o.kind != formats.Read {
			changer = o
		}
		return true
	}
	// Each operation in flight has yet to take effect, to return, or both.
	var effects, returns []*operation
	take := func(ops *[]*operation) *operation {
		i := rng.IntN(len(*ops))
		o := (*ops)[i]
		*ops = slices.Delete(*ops, i, i+1)
		return o
	}
	n, clients, doubt := 2+rng.IntN(15), 1+rng.IntN(4), 2+rng.IntN(8)
	var late []*operation
	for row := int64(0); len(k.ops) < n || len(effects)+len(returns) > 0; row++ {
		switch choice := rng.IntN(10); {
		case choice < 4 && len(k.ops) < n && len(effects)+len(returns) < clients:
			o := &operation{id: uint64(len(k.ops)), call: row, kind: kinds[rng.IntN(len(kinds))], data: pool[rng.IntN(len(pool))]}
			if o.kind == formats.CAS {
				o.expect = k.text(before[max(len(before)-1-rng.IntN(2), 0)])
			}
			if k.ops = append(k.ops, o); rng.IntN(doubt) == 0 {
				late = append(late, o)
			} else {
				effects = append(effects, o)
			}
		case choice < 7 && len(effects) > 0:
			o := take(&effects)
			if o.phase, returns = formats.Fail, append(returns, o); apply(o) {
				o.phase = formats.OK
			}
		case choice < 9 && len(returns) > 0:
			take(&returns).ret = row
		case choice == 9 && len(late) > 0:
			apply(take(&late))
		}
	}
	return k, latest
}

func (k *key) String() string {
	var b strings.Builder
	for _, o := range k.ops {
		fmt.Fprintf(&b, "\n%d: rows %d-%d, kind %d, phase %d, %s %s", o.id, o.call, o.ret, o.kind, o.phase, o.expect, o.data)
	}
	return b.String()
}

func legal(k *key) bool { return porcupine.CheckOperations(k.plainModel(), k.plainHistory()) }

func eachRandomKey(t *testing.T, lies bool, visit func(k *key, rng *rand.Rand)) {
	t.Helper()
	t.Log("seed " + strconv.FormatUint(*seed, 10))
	rng := rand.New(rand.NewPCG(*seed, 0))
	for range *histories {
		k, _ := randomKey(rng, lies)
		visit(k, rng)
	}
}

func TestPrunedSearchAgreesWithPlainPorcupine(t *testing.T) {
	budget, illegal := search.NewBudget(t.Context(), 0, 0), 0
	eachRandomKey(t, true, func(k *key, rng *rand.Rand) {
		want := search.Legal
		if !legal(k) {
			want = search.Illegal
			illegal++
		}
		for _, minMoves := range []int{1, windowMoves} {
			if got := (&progress{minMoves: minMoves}).resume(k, budget); got != want {
				t.Fatalf("windows of %d: outcome %d, want %d: %v", minMoves, got, want, k)
			}
		}
		if spared := k.with(k.withoutSpares(slices.Clone(k.ops))); legal(spared) != (want == search.Legal) {
			t.Fatalf("spare writes change the verdict of %v", k)
		}
		if want == search.Legal && (newSources(k).firstOrphan() != nil || (&progress{frontier: rng.Int64N(40)}).probe(t.Context(), k, budget)) {
			t.Fatalf("a probe accused %v", k)
		}
	})
	if illegal < *histories/5 {
		t.Fatalf("only %d of %d histories were illegal", illegal, *histories)
	}
}

func TestSourcesIncludeTheTrueOne(t *testing.T) {
	rng := rand.New(rand.NewPCG(*seed, 0))
	for range *histories {
		k, latest := randomKey(rng, false)
		s := newSources(k)
		for o, want := range latest {
			if _, observes := o.observed(); observes && want != nil {
				if found, _ := s.of(o, o.end()); !slices.Contains(found, want) {
					t.Fatalf("seed %d: operation %d found what %d left in %v", *seed, o.id, want.id, k)
				}
			}
		}
	}
}

func TestShrinkingKeepsLegalHistoriesLegal(t *testing.T) {
	smaller := 0
	eachRandomKey(t, false, func(k *key, rng *rand.Rand) {
		roots := slices.DeleteFunc(slices.Clone(k.ops), func(*operation) bool { return rng.IntN(2) == 0 })
		part := k.with(newSources(k).closed(t.Context(), roots))
		if !legal(k) || !legal(part) {
			t.Fatalf("the whole: %v\nthe part: %v", k, part)
		}
		if len(part.ops) < len(k.ops) {
			smaller++
		}
	})
	if smaller < *histories/2 {
		t.Fatalf("only %d of %d parts were smaller", smaller, *histories)
	}
}

func TestWitnessesAreIllegalAndMinimal(t *testing.T) {
	budget := search.NewBudget(t.Context(), 0, 0)
	eachRandomKey(t, true, func(k *key, _ *rand.Rand) {
		var p progress
		if p.resume(k, budget) == search.Legal {
			return
		}
		s := newSources(k)
		witness := k.with(s.shrink(t.Context(), budget, p.frontier))
		if legal(witness) {
			t.Fatalf("the history: %v\nits legal witness: %v", k, witness)
		}
		for i := range witness.ops {
			rest := s.closed(t.Context(), slices.Delete(slices.Clone(witness.ops), i, i+1))
			if len(rest) < len(witness.ops) && !legal(k.with(rest)) {
				t.Fatalf("operation %d can go from %v", witness.ops[i].id, witness)
			}
		}
	})
}
