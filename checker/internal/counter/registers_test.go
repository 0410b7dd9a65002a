package counter

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stampede/stampede/checker/internal/result"
	"github.com/stampede/stampede/formats"
)

var withRegisters = formats.Header{Model: formats.ModelCounter, Features: []formats.Feature{formats.FeatureRegisters, formats.FeatureActions}, Crashes: 1}

// onRow puts every line of a history on row 3.
func onRow(history string) string {
	return strings.ReplaceAll(strings.TrimSpace(history), "\n", " key:3\n") + " key:3"
}

func TestARowCountOfZeroIsAnObservation(t *testing.T) {
	for name, test := range map[string]struct{ history, summary string }{
		"a mismatch may come before a write that it races": {history: `
			1-4 cas nil>5
			2-3 cas 5>6 fail mismatch
			5-6 read saw:5`},
		"or after one that replaces the value": {history: `
			1-2 cas nil>5
			3-6 cas 5>6 fail mismatch
			4-5 cas 5>nil
			7-8 read saw:nil`},
		"an unknown write explains one": {history: `
			1-2 cas nil>5
			3-4 cas 5>6 unknown
			5-6 read saw:5
			7-8 cas 5>7 fail mismatch`},
		"a conflict says nothing": {history: `
			1-2 cas nil>5
			3-4 cas 5>6 fail 40001
			5-6 read saw:5`},
		"but not after an acknowledged write": {`
			1-2 cas nil>5
			3-4 cas 5>6 fail mismatch`,
			"On row 3, client 1's compare-and-set from 5 did not match, though client 0 had finished writing 5 and nothing had replaced it."},
		"nor after a read": {`
			1-9 cas nil>5
			2-3 read saw:5
			4-5 cas 5>6 fail mismatch`, "that was the value from its call to its return"},
		"nor if the unknown write is seen not to have happened": {`
			1-2 cas nil>5
			3-4 cas 5>6 unknown
			5-6 cas 5>7 fail mismatch
			7-8 read saw:5`, "did not match"},
		"an insert finds a deleted row": {`
			1-2 cas nil>5
			3-4 cas 5>nil
			5-6 cas nil>6 fail mismatch`, "from nil did not match"},
		"two replace one value": {`
			1-2 cas nil>5
			3-6 cas 5>6
			4-5 cas 5>7`, "both succeeded with a compare-and-set from 5"},
		"a mismatch took effect": {`
			1-2 cas 4>5 fail mismatch
			3-4 read saw:5`, "was told that its write of that value (operation 0) had failed"},
	} {
		t.Run(name, func(t *testing.T) {
			h := withRegisters
			h.Crashes = 0
			r := decide(t, h, parse(t, onRow(test.history)))
			if test.summary == "" && len(r.Findings)+len(r.Reasons) > 0 {
				t.Errorf("got %+v, %v", r.Findings, r.Reasons)
			} else if test.summary != "" && (len(r.Findings) != 1 || !strings.Contains(r.Findings[0].Summary, test.summary)) {
				t.Errorf("got %+v", r.Findings)
			}
			checkWitnesses(t, h, r)
		})
	}
}

func TestAWitnessLeavesTheChainBehind(t *testing.T) {
	history := "1-2 cas nil>1\n"
	for v := 1; v < 60; v++ {
		history += fmt.Sprintf("%d-%d cas %d>%d\n", 2*v+1, 2*v+2, v, v+1)
	}
	r := decide(t, withRegisters, parse(t, onRow(history+"200-201 cas 60>61 fail mismatch")))
	if len(r.Findings) != 1 || len(r.Findings[0].Witness) != 2 || r.Findings[0].Witness[0].Call.Op != formats.Write {
		t.Fatalf("got %+v", r.Findings)
	}
	checkWitnesses(t, withRegisters, r)
}

func TestRowsAreLookedForAfterACrash(t *testing.T) {
	const before = "1-2 cas key:3 nil>5\n3-4 crash\n5-6 recover\n"
	r := decide(t, withRegisters, parse(t, before+"7-8 read key:3 saw:5"))
	if len(r.Findings)+len(r.Reasons) > 0 || !slices.ContainsFunc(r.Evidence, func(f result.Figure) bool { return f.Name == "commits_across_actions" && f.Count == 1 }) {
		t.Errorf("a row that survives: %+v", r)
	}
	if r = decide(t, withRegisters, parse(t, before+"7-8 read key:4 saw:nil")); len(r.Reasons) != 1 {
		t.Errorf("only another row is read: %+v", r)
	}
	if r = decide(t, withRegisters, parse(t, before+"7-8 read key:3 saw:nil")); len(r.Findings) != 1 || len(r.Findings[0].Witness) != 4 {
		t.Errorf("a row that is lost: %+v", r)
	}
}

func TestARetiredRowIsDecidedAtOnce(t *testing.T) {
	events := formats.Events(parse(t, onRow("1-2 cas nil>5\n3-4 cas 5>6 fail mismatch\n5-6 read saw:5")))
	events = slices.Insert(events, 4, formats.Event{Phase: formats.Note, TimeNs: 4e9, Value: 4, Detail: &formats.Detail{Key: formats.NoteRetired}})
	job := jobOf(func() formats.Reader { return formats.NewEventReader(withRegisters, events, true) })
	accused := false
	job.OnViolation = func() { accused = true }
	if _, err := Decide(t.Context(), job); !accused || err == nil || !strings.Contains(err.Error(), "after it was retired") {
		t.Errorf("accused: %v, with the error %v", accused, err)
	}
}

func TestRegistersNeedTheirFeature(t *testing.T) {
	r := formats.NewEventReader(serializable, formats.Events(parse(t, "1-2 cas key:3 nil>5")), true)
	if _, err := formats.Pair(r); err == nil {
		t.Error("a compare-and-set is taken from a log that does not announce one")
	}
}
