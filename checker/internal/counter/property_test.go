package counter

import (
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/anishathalye/porcupine"

	"github.com/stampede/stampede/formats"
)

// simulation is a correct server whose clients interleave at random.
type simulation struct {
	*rand.Rand
	withInserts bool
	ops         []formats.Operation
	row         uint64
	total       uint64
	rows        []formats.Run
}

// simulate gives each operation three steps, for its call, its effect and its outcome, and shuffles them all.
func simulate(seed uint64, withInserts bool) (*rand.Rand, []formats.Operation) {
	s := simulation{Rand: rand.New(rand.NewPCG(seed, 0)), withInserts: withInserts}
	var running [][]func()
	for left, width := 1+s.IntN(14), 1+s.IntN(5); left+len(running) > 0; {
		if left > 0 && len(running) < width && (len(running) == 0 || s.IntN(2) == 0) {
			running, left = append(running, s.start()), left-1
			continue
		}
		i := s.IntN(len(running))
		running[i][0]()
		if running[i] = running[i][1:]; len(running[i]) == 0 {
			running = slices.Delete(running, i, i+1)
		}
	}
	return s.Rand, s.ops
}

// start logs a call, and returns the steps that remain.
func (s *simulation) start() []func() {
	i := len(s.ops)
	call := formats.Event{Phase: formats.Call, ID: uint64(i), Client: uint32(i)}
	switch reads := s.IntN(3) == 0; {
	case s.withInserts && reads:
		call.Op = formats.Scan
	case s.withInserts:
		call.Op, call.Value, call.Flags = formats.Insert, uint64(i), formats.HasValue
	case reads:
		call.Op = formats.Read
	default:
		call.Op, call.Value, call.Flags = formats.Increment, []uint64{1, 1, 1, 1, 0, 3}[s.IntN(6)], formats.HasValue
	}
	s.row++
	s.ops = append(s.ops, formats.Operation{Call: call, CallRow: s.row})

	phase := []formats.Phase{formats.OK, formats.OK, formats.OK, formats.OK, formats.Fail, formats.Fail, formats.Unknown, 0}[s.IntN(8)]
	var answer formats.Event
	effect := func() { answer = s.apply(call) }
	reply := func() {
		if s.row++; phase == formats.OK {
			s.ops[i].Outcome = answer
		}
		if s.ops[i].Outcome.Phase = phase; phase != 0 {
			s.ops[i].OutcomeRow = s.row
		}
	}
	switch {
	case phase == formats.OK:
		return []func(){effect, reply}
	case phase == formats.Fail || s.IntN(2) == 0:
		return []func(){reply}
	}
	return []func(){reply, effect}
}

func (s *simulation) apply(call formats.Event) formats.Event {
	var answer formats.Event
	switch call.Op {
	case formats.Scan:
		return formats.Event{Seen: slices.Clone(s.rows)}
	case formats.Insert:
		answer.Value = uint64(len(s.rows) + 1)
		s.rows = append(s.rows, formats.Run{Value: call.Value, Other: answer.Value, Count: 1})
	default:
		s.total += uint64(amount(&call))
		answer.Value = s.total
	}
	if call.Op != formats.Read && s.IntN(3) == 0 {
		return formats.Event{}
	}
	answer.Flags = formats.HasValue
	return answer
}

// damage changes a few answers, which may or may not leave the history legal.
func damage(random *rand.Rand, ops []formats.Operation) {
	for range 1 + random.IntN(3) {
		o := &ops[random.IntN(len(ops))].Outcome
		switch row := random.IntN(max(len(o.Seen), 1)); {
		case o.Phase == 0:
		case random.IntN(4) == 0:
			*o = formats.Event{Phase: formats.Fail}
		case hasValue(o):
			o.Value += uint64(random.IntN(5) - 2)
		case len(o.Seen) > 0 && random.IntN(3) == 0:
			o.Seen = slices.Delete(o.Seen, row, row+1)
		case len(o.Seen) > 0 && random.IntN(2) == 0:
			o.Seen[row].Other--
		case len(o.Seen) > 0:
			o.Seen[row].Value += uint64(random.IntN(3))
		}
	}
}

// linearizable asks porcupine, with a plain counter as the model.
func linearizable(ops []formats.Operation) bool {
	var history []porcupine.Operation
	for i := range ops {
		op := porcupine.Operation{Input: &ops[i], Call: int64(ops[i].CallRow), Return: math.MaxInt64}
		if ops[i].Outcome.Phase == formats.OK {
			op.Return = int64(ops[i].OutcomeRow)
		}
		if ops[i].Outcome.Phase != formats.Fail {
			history = append(history, op)
		}
	}
	return porcupine.CheckOperations(porcupine.Model{
		Init: func() any { return int64(0) },
		Step: func(state, input, _ any) (bool, any) {
			op := input.(*formats.Operation)
			total := state.(int64) + amount(&op.Call)
			return !hasValue(&op.Outcome) || int64(op.Outcome.Value) == total, total
		},
	}, history)
}

// bruteForce states the counter's rules over every pair of operations, and counts the values that break each.
func bruteForce(ops []formats.Operation) map[rule]uint64 {
	counts := map[rule]uint64{}
	for _, op := range ops {
		if !hasValue(&op.Outcome) {
			continue
		}
		value, own := int64(op.Outcome.Value), amount(&op.Call)
		var committed, sent, notFailed int64
		var repeated, below bool
		for _, other := range ops {
			n := amount(&other.Call)
			if other.Outcome.Phase == formats.OK && other.OutcomeRow < op.CallRow {
				committed += n
				below = below || hasValue(&other.Outcome) && value-own < int64(other.Outcome.Value)
			}
			if other.CallRow < op.OutcomeRow {
				if sent += n; other.Outcome.Phase != formats.Fail {
					notFailed += n
				}
			}
			repeated = repeated || own > 0 && n > 0 && hasValue(&other.Outcome) && other.OutcomeRow < op.OutcomeRow && other.Outcome.Value == op.Outcome.Value
		}
		lost := value < committed+own
		for r, broken := range map[rule]bool{
			lostWrite: lost, lostUpdate: repeated, wentBackwards: below && !lost && !repeated,
			phantomWrite: value > sent, failedWriteCommitted: value <= sent && value > notFailed,
		} {
			if broken {
				counts[r]++
			}
		}
	}
	return counts
}

const histories = 3000

func TestNoPrefixOfACorrectServersLogIsAccused(t *testing.T) {
	for seed := range uint64(histories) {
		random, ops := simulate(seed, seed%2 == 0)
		events := formats.Events(ops)
		prefix, _ := formats.Pair(formats.NewEventReader(serializable, events[:random.IntN(len(events))], true))
		for _, history := range [][]formats.Operation{ops, prefix} {
			if r := decide(t, serializable, history); len(r.Findings) > 0 {
				t.Fatalf("seed %d: %s\n%s", seed, r.Findings[0].Summary, show(history))
			}
		}
	}
}

func TestBoundsAgreeWithBruteForceAndPorcupine(t *testing.T) {
	met := map[rule]int{}
	var illegal, caught int
	for seed := range uint64(histories) {
		random, ops := simulate(seed, false)
		damage(random, ops)
		r := decide(t, serializable, ops)
		got, want := map[rule]uint64{}, bruteForce(ops)
		for _, f := range r.Findings {
			got[rule(f.Rule)] = f.Count
			met[rule(f.Rule)]++
			if linearizable(f.Witness) {
				t.Fatalf("seed %d: porcupine accepts the witness of %s:\n%s", seed, f.Rule, show(f.Witness))
			}
		}
		// A value that an earlier one speaks for is forgotten, so this count may fall short.
		if got[failedWriteCommitted] > 0 && got[failedWriteCommitted] < want[failedWriteCommitted] {
			got[failedWriteCommitted] = want[failedWriteCommitted]
		}
		if !maps.Equal(got, want) {
			t.Fatalf("seed %d: got %v, want %v:\n%s", seed, got, want, show(ops))
		}
		checkWitnesses(t, serializable, r)
		if !linearizable(ops) {
			illegal++
			caught += min(len(r.Findings), 1)
		} else if len(r.Findings) > 0 {
			t.Fatalf("seed %d: porcupine accepts what breaks %v:\n%s", seed, rulesOf(r), show(ops))
		}
	}
	t.Logf("of %d histories, porcupine rejects %d and the bounds %d: %v", histories, illegal, caught, met)
	if len(met) != 5 || caught < histories/4 {
		t.Errorf("the histories are too mild to test every rule")
	}
}

func TestInsertWitnessesStandAlone(t *testing.T) {
	met := map[rule]int{}
	for seed := range uint64(histories) {
		random, ops := simulate(seed, true)
		damage(random, ops)
		r := decide(t, serializable, ops)
		checkWitnesses(t, serializable, r)
		for _, broken := range rulesOf(r) {
			met[broken]++
		}
	}
	if len(met) != 6 {
		t.Errorf("only these rules were met: %v", met)
	}
}
