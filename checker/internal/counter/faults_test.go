package counter

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stampede/stampede/checker/internal/result"
	"github.com/stampede/stampede/formats"
)

func planning(crashes, restarts, commands int) formats.Header {
	return formats.Header{
		Model: formats.ModelCounter, Features: []formats.Feature{formats.FeatureActions}, Crashes: crashes,
		Actions: map[formats.ActionKind]int{formats.ActionRestart: restarts, formats.ActionCommand: commands},
	}
}

func figure(r result.Result, name string) int64 {
	if i := slices.IndexFunc(r.Evidence, func(f result.Figure) bool { return f.Name == name }); i >= 0 {
		return r.Evidence[i].Count
	}
	return 0
}

// Each of these lasts from time 10 to time 15.
var faultCases = map[string]struct {
	header  formats.Header
	history string
}{
	"crashes":  {planning(1, 0, 0), "10-11 crash\n12-15 recover"},
	"restarts": {planning(0, 1, 0), "10-15 action key:restart"},
	"commands": {planning(0, 0, 1), "10-15 action key:command"},
}

func TestACommitMustSurviveEveryFault(t *testing.T) {
	for kind, c := range faultCases {
		history := func(after string) []formats.Operation {
			return parse(t, "1-2 increment\n3-4 increment\n5-6 insert #1\n"+c.history+"\n16-17 increment\n18-19 insert #2\n"+after)
		}
		r := decide(t, c.header, history("20-21 read =3\n22-23 scan 1:1 2:2"))
		if len(r.Findings)+len(r.Reasons) > 0 || figure(r, kind) != 1 || figure(r, "commits_across_actions") != 3 {
			t.Errorf("%s: got %v, %q and %+v", kind, rulesOf(r), r.Reasons, r.Evidence)
		}
		r = decide(t, c.header, history("20-21 read =2\n22-23 scan 2:1"))
		if !slices.Equal(rulesOf(r), []rule{lostWrite, lostInsert}) {
			t.Fatalf("%s: a loss breaks %v", kind, rulesOf(r))
		}
		checkWitnesses(t, c.header, r)
		for _, f := range r.Findings {
			if !slices.ContainsFunc(f.Witness, func(op formats.Operation) bool { return op.Call.TimeNs == 10e9 }) {
				t.Errorf("%s: the witness of %s lacks the fault:\n%s", kind, f.Rule, show(f.Witness))
			}
		}
	}
}

func TestAFaultThatWasNotPutToTheTestIsNoPass(t *testing.T) {
	for kind, c := range faultCases {
		for history, want := range map[string]string{
			"1-2 increment\n3-4 read =1":                       "go on to its end",
			"1-2 increment\n13-20 read =1\n" + c.history:       "nothing was read after",
			c.history + "\n16-17 increment\n18-19 read =1":     "no commit from before",
			"1-2 increment\n3-4 read =1\n10- action key:other": "go on to its end",
		} {
			if r := decide(t, c.header, parse(t, history)); len(r.Reasons) != 1 || !strings.Contains(r.Reasons[0], want) {
				t.Errorf("%s:\n%s\ngives %q, want %q", kind, history, r.Reasons, want)
			}
		}
	}
	r := decide(t, planning(0, 0, 2), parse(t, "1-2 increment\n3-4 action key:command\n5-6 action key:command\n7-8 read =1"))
	if len(r.Reasons) != 1 || !strings.Contains(r.Reasons[0], "only 1 of 2 commands") {
		t.Errorf("one command twice gives %q", r.Reasons)
	}
}

func TestInternalErrorsAreExcusedOnlyAroundAFault(t *testing.T) {
	for kind, c := range faultCases {
		for when, excused := range map[string]bool{"7-9": false, "9-13": true, "9-25": true, "13-14": true, "16-25": true, "17-18": false} {
			r := decide(t, c.header, parse(t, fmt.Sprintf("1-2 increment\n%s\n%s read fail XXUUU\n30-31 read =1", c.history, when)))
			if excused != (len(r.Findings) == 0) || excused != (figure(r, "internal_errors_in_faults") == 1) {
				t.Errorf("%s: an error at %s breaks %v, with %+v", kind, when, rulesOf(r), r.Evidence)
			}
			if !excused && !strings.Contains(r.Findings[0].Notes[0], "--unknown XXUUU") {
				t.Errorf("the notes are %q", r.Findings[0].Notes)
			}
		}
	}
	for faults, findings := range map[string]int{"power,delay": 1, "power,errors": 0, "full": 0} {
		h := formats.Header{Model: formats.ModelCounter, Settings: formats.Settings{StorageFaults: strings.Split(faults, ",")}}
		if r := decide(t, h, parse(t, "1-2 read fail XX001")); len(r.Findings) != findings {
			t.Errorf("under %s it breaks %v", faults, rulesOf(r))
		}
	}
}

func TestEachChosenActionMustHaveCommitted(t *testing.T) {
	h := formats.Header{Model: formats.ModelCounter, Workload: "update,select-update"}
	for line, want := range map[string]string{
		"increment action:select-update =2":         "",
		"increment action:select-update fail 40001": "no select-update committed in 1 attempt",
		"increment action:select-update unknown":    "no select-update committed",
		"increment action:update =2":                "before any select-update was tried",
	} {
		r := decide(t, h, parse(t, "1-2 increment action:update =1\n3-4 read =1\n5-6 "+line))
		if got := strings.Join(r.Reasons, "; "); (got == "") != (want == "") || !strings.Contains(got, want) {
			t.Errorf("%s gives %q, want %q", line, got, want)
		}
	}
}

func TestRulesWithoutReturnedValuesAreNamed(t *testing.T) {
	h := formats.Header{Model: formats.ModelCounter, Workload: "update,insert-select"}
	const history = "1-2 increment action:update %[1]s\n3-4 insert action:insert-select #1 %[1]s\n5-6 read =1\n7-8 scan 1:1"
	if r := decide(t, h, parse(t, fmt.Sprintf(history, "=1"))); len(r.NotTested) > 0 {
		t.Errorf("with values, the notes are %q", r.NotTested)
	}
	notes := strings.Join(decide(t, h, parse(t, fmt.Sprintf(history, ""))).NotTested, "\n")
	for _, want := range []rule{lostUpdate, changedInsert, staleRead} {
		if !strings.Contains(notes, string(want)) {
			t.Errorf("%s is not in %q", want, notes)
		}
	}
}
