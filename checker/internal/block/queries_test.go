package block

import (
	"slices"
	"testing"

	"github.com/stampede/stampede/formats"
)

// inTurn is a log of an NBD server in which each operation returns before the next is called.
func inTurn(t *testing.T, ops ...formats.Operation) (rules []string, alarmed bool) {
	t.Helper()
	h := formats.Header{
		Model: formats.ModelBlock, RunID: "run", Features: []formats.Feature{formats.FeatureExtents, formats.FeatureQueries},
		Device: formats.Device{BlockBytes: 512, SizeBytes: 8 << 30, Used: true, Connections: 1}, Settings: formats.Settings{MaxIOBytes: 1 << 20},
	}
	for i := range ops {
		ops[i].Call.Phase, ops[i].CallRow, ops[i].OutcomeRow = formats.Call, uint64(2*i), uint64(2*i+1)
	}
	d := regularRules.decider(h, formats.Events(ops))
	d.job.OnViolation = func() { alarmed = true }
	r, err := d.decide(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	for _, f := range r.Findings {
		regularRules.wantWitness(t, 0, story{header: h}, f)
		rules = append(rules, f.Rule)
	}
	return rules, alarmed
}

func seeing(op formats.Op, block uint64, run formats.Run) formats.Operation {
	return formats.Operation{Call: formats.Event{Op: op, Block: block, Count: run.Count}, Outcome: formats.Event{Phase: formats.OK, Seen: []formats.Run{run}}}
}

func failing(op formats.Op, count uint32, code string) formats.Operation {
	return formats.Operation{Call: formats.Event{Op: op, Count: count}, Outcome: formats.Event{Phase: formats.Fail, Detail: &formats.Detail{Code: code}}}
}

func TestOnlyAQueryThatMustBeAnsweredIsHeldAgainstAServer(t *testing.T) {
	refused, answered := failing(formats.Extents, 8, "EINVAL"), seeing(formats.Extents, 0, formats.Run{Content: formats.Unstated, Count: 8})
	thrice := func(op formats.Operation) []formats.Operation { return []formats.Operation{op, op, op} }
	if rules, _ := inTurn(t, thrice(refused)...); !slices.Equal(rules, []string{"map-refused"}) {
		t.Errorf("got %v", rules)
	}
	for name, ops := range map[string][]formats.Operation{
		"answered in between":    {refused, refused, answered, refused},
		"an error of storage":    thrice(failing(formats.Extents, 8, "EIO")),
		"longer than a transfer": thrice(failing(formats.Extents, 4096, "EOVERFLOW")),
		"reads fail too":         append(thrice(refused), failing(formats.Read, 1, "EINVAL")),
	} {
		if rules, _ := inTurn(t, ops...); len(rules) > 0 {
			t.Errorf("%s: got %v", name, rules)
		}
	}
}

func TestAHoleThatIsNotZerosMayChangeUntilItIsWritten(t *testing.T) {
	noise := func(hash uint64) formats.Operation {
		return seeing(formats.Read, 0, formats.Run{Content: formats.Garbage, Value: hash, Count: 1})
	}
	survey := func(content formats.Content) formats.Operation {
		return seeing(formats.Extents, 0, formats.Run{Content: content, Count: formats.MaxQueryBytes / 512})
	}
	write := formats.Operation{Call: formats.Event{Op: formats.Write, Count: 1, Value: 1}, Outcome: formats.Event{Phase: formats.OK}}
	for name, c := range map[string]struct {
		ops     []formats.Operation
		accused bool
	}{
		"the map says so later":     {[]formats.Operation{noise(1), noise(2), survey(formats.Undefined)}, false},
		"the map said so before":    {[]formats.Operation{survey(formats.Undefined), noise(1), noise(2)}, false},
		"the map has no hole":       {[]formats.Operation{survey(formats.Unstated), noise(1), noise(2)}, true},
		"the hole has been written": {[]formats.Operation{survey(formats.Undefined), write, noise(1)}, true},
	} {
		if rules, alarmed := inTurn(t, c.ops...); len(rules) > 0 != c.accused || alarmed != c.accused {
			t.Errorf("%s: found %v, and announced a violation: %t", name, rules, alarmed)
		}
	}
}
