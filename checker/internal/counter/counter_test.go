package counter

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/stampede/stampede/formats"
)

// Each case is a history with a gap, the word that makes it legal, and the word that breaks a rule.
var ruleCases = []struct {
	name, history, legal, illegal string
	rule                          rule
	summary                       string
}{
	{"a read below the committed", `
		1-2 increment
		3-4 increment
		5-6 read %s`, "=2", "=1", lostWrite,
		"client 2's read #2 returned 1, but the increments committed before it began add up to 2"},
	{"a read may miss only what it overlaps", `
		1-3 increment
		%s read =0`, "2-5", "4-5", lostWrite, "returned 0"},
	{"a total that leaves out its own increment", `
		1-2 increment +3
		3-4 increment +2 %s
		0-5 read =0`, "=5", "=4", lostWrite, "add up to 3, and it added 2 itself"},
	{"the table is gone", `
		1-2 increment
		3-4 read =1
		5-6 read fail %s`, "57P01", "42P01", lostWrite, "client 2's read #2 found its table gone"},
	{"equal totals that an unknown attempt hides from the bounds", `
		0-  increment
		1-4 increment =1
		2-5 increment %s
		6-7 read =2`, "=2", "=1", lostUpdate,
		"client 1's increment #1 and client 2's increment #2 both committed and both returned the total 1"},
	{"reads in order go down", `
		0-1 increment
		2-3 increment unknown
		4-6 read =2
		%s read =1`, "5-8", "7-8", wentBackwards, "client 3's read #3 returned 1, but client 2's read #2 returned 2 before it began"},
	{"a total no higher than an earlier read", `
		0-  increment
		1-2 read =1
		3-4 increment %s`, "=2", "=1", wentBackwards, "and it added 1 itself"},
	{"a failed increment shows", `
		1-2 increment
		3-4 increment %s
		5-6 read =2`, "unknown", "fail 40001", failedWriteCommitted, "allow at most 1 (1 committed, 0 unknown)"},
	{"an increment fails after it was seen", `
		1-2 increment
		3-9 increment %s
		5-6 read =2
		7-8 increment`, "unknown", "fail", failedWriteCommitted, "read #2 returned 2"},
	{"more than was ever sent", `
		1-2 increment
		%s increment unknown
		4-5 read =2`, "3-7", "6-7", phantomWrite, "failed ones too, add up to 1"},
	{"independent keys share nothing", `
		1-2 increment key:a =1
		3-4 increment key:b =1
		5-6 read key:b =1
		7-8 read key:%s =0`, "c", "a", lostWrite, `of key "a" returned 0`},

	{"a committed row is missing", `
		1-2 insert #1 =1
		3-5 insert #2 =2
		%s scan 1:1`, "4-7", "6-7", lostInsert, "found no row of attempt 2"},
	{"a newer row does not make up for a missing one", `
		1-2 insert #1 =1
		3-5 insert #2 =2
		4-6 scan %s`, "1:1", "2:2", lostInsert, "found no row of attempt 1"},
	{"the table of rows is gone", `
		1-2 insert #1
		3-4 scan 1:1
		5-6 scan fail %s`, "57014", "42P01", lostInsert, "found its table gone"},
	{"a row is there twice", `
		1-2 insert #1
		3-4 insert #2 unknown
		5-6 scan 1:1 %s`, "2:2", "1:2", duplicateInsert, "more than one row of attempt 1"},
	{"a failed insert shows", `
		1-2 insert #1
		3-4 insert #2 %s
		5-6 scan 1:1 2:2`, "unknown", "fail", failedInsertCommitted, "found the row of attempt 2"},
	{"an insert fails after it was seen", `
		1-2 insert #1
		3-7 insert #2 %s
		5-6 scan 1:1 2:2`, "unknown", "fail", failedInsertCommitted, "found the row of attempt 2"},
	{"a row of another generation", `
		1-2 insert #1
		3-4 insert #2 generation:%s unknown
		5-6 scan 1:1 2:2`, "0", "1", phantomInsert, "attempt 2, which no insert had sent"},
	{"a row changes its number", `
		1-2 insert #1 =1
		3-4 scan %s`, "1:1", "1:2", changedInsert, "the number 1, and also with 2"},
	{"equal numbers, as returned", `
		1-3 insert #1 =1
		2-4 insert #2 %s
		0-5 scan`, "=2", "=1", staleRead, "both committed the number 1 at serializable"},
	{"equal numbers, as scanned", `
		1-3 insert #1
		2-4 insert #2 unknown
		5-6 scan 1:1 %s`, "2:2", "2:1", staleRead, "both committed the number 1 at serializable"},
	{"a number below one that had committed", `
		1-3 insert #1 =2
		%s insert #2 =1
		6-7 scan 1:2 2:1`, "2-5", "4-5", staleRead, "began after that and inserted 1"},

	{"an update of no row", `
		1-2 increment %s
		3-4 read =1`, "UPDATE:1", "UPDATE:0", rowCount, `"UPDATE 0"`},
	{"a read of two rows", `
		1-2 increment
		3-4 read =1
		5-6 read %s`, "=1", "SELECT:2", rowCount, `"SELECT 2"`},
	{"an internal error that the user did not declare", `
		1-2 increment
		3-4 increment fail XX000 %s
		5-6 read =1`, "declared:restart", "", internalError, `"XX000"`},
}

func TestEachRuleHasAPassAndAViolation(t *testing.T) {
	for _, c := range ruleCases {
		t.Run(c.name, func(t *testing.T) {
			if r := decide(t, serializable, parse(t, fmt.Sprintf(c.history, c.legal))); len(r.Findings)+len(r.Reasons) > 0 {
				t.Errorf("the legal history breaks %v, with the reasons %q", rulesOf(r), r.Reasons)
			}
			r := decide(t, serializable, parse(t, fmt.Sprintf(c.history, c.illegal)))
			if !slices.Equal(rulesOf(r), []rule{c.rule}) {
				t.Fatalf("the illegal history breaks %v, want only %s", rulesOf(r), c.rule)
			}
			if got := r.Findings[0].Summary; !strings.Contains(got, c.summary) {
				t.Errorf("the summary is %q, want %q in it", got, c.summary)
			}
			checkWitnesses(t, serializable, r)
		})
	}
}

func TestBelowSerializableOnlyOverlappingInsertsMayTie(t *testing.T) {
	h := formats.Header{Model: formats.ModelCounter, Settings: formats.Settings{Isolation: "repeatable-read"}}
	r := decide(t, h, parse(t, "1-3 insert #1 =1\n2-4 insert #2 =1\n5-6 scan 1:1 2:1"))
	if len(r.Findings)+len(r.Reasons) > 0 {
		t.Errorf("got %v and %q", rulesOf(r), r.Reasons)
	}
	r = decide(t, h, parse(t, "1-2 insert #1 =1\n3-4 insert #2 =1"))
	if !slices.Equal(rulesOf(r), []rule{staleRead}) {
		t.Errorf("one after the other, they break %v", rulesOf(r))
	}
	checkWitnesses(t, h, r)
}

func TestHistoriesThatProveNothing(t *testing.T) {
	for history, want := range map[string]string{
		"1-2 increment =1":                "no read",
		"1-2 increment\n3-4 read fail":    "no read",
		"1-2 insert #1 =1":                "no scan",
		"1-2 increment fail\n3-4 read =0": "no attempt committed",
		"1-2 increment\n3-4 increment unknown\n5- increment\n6-7 read =1": "more attempts are unknown (2) than committed (1)",
	} {
		if r := decide(t, serializable, parse(t, history)); len(r.Findings) > 0 || len(r.Reasons) != 1 || !strings.Contains(r.Reasons[0], want) {
			t.Errorf("%s\ngives %v and %q, want the one reason %q", history, rulesOf(r), r.Reasons, want)
		}
	}
}

func TestHistoriesThatMakeNoSense(t *testing.T) {
	for history, want := range map[string]string{
		"1-2 increment +-1": "negative amount",
		"1-2 increment +9223372036854775807\n3-4 increment": "2^63-1",
		"1-2 read":                     "needs a value",
		"1-2 insert #1\n3-4 insert #1": "an attempt id of its own",
		"1-2 scan\n3-4 scan generation:1\n5-6 insert #1": "generation 0 is used after",
	} {
		if _, err := tryDecide(serializable, parse(t, history)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s\ngives %v, want %q", history, err, want)
		}
	}
}

func TestEvidence(t *testing.T) {
	r := decide(t, serializable, parse(t, `
		1-2   increment action:update =1
		3-4   increment action:update unknown 57P01
		5-6   increment action:select-update fail 40001
		7-8   increment action:select-update fail 57P01
		9-10  increment action:select-update fail OC000 declared:OC000
		11-12 insert action:insert-select #1 =1
		13-14 scan 1:1
		15-16 read =2`))
	got := map[string]int64{}
	for _, f := range r.Evidence {
		got[f.Name] = f.Count
	}
	want := map[string]int64{
		"committed": 2, "failed": 3, "unknown": 1, "reads": 1, "totals": 1, "lower_bound": 1, "slack": 1, "last_read": 2,
		"inserts_verified": 1, "committed_update": 1, "committed_select_update": 0, "committed_insert_select": 1,
		"conflicts": 1, "declared": 1, "sqlstate_57P01": 2,
	}
	if !maps.Equal(got, want) {
		t.Errorf("got  %v\nwant %v", got, want)
	}
}

func TestManyIncrementsAreOneInAWitness(t *testing.T) {
	var history strings.Builder
	for i := range 1000 {
		fmt.Fprintf(&history, "%d-%d increment =%d\n", 2*i, 2*i+1, i+1)
	}
	h := formats.Header{Model: formats.ModelCounter, Settings: formats.Settings{Facts: map[string]string{"synchronous_commit": "off"}}}
	r := decide(t, h, parse(t, history.String()+"3000-3001 read =990\n3002-3003 read =990"))
	checkWitnesses(t, h, r)
	f := r.Findings[0]
	if len(f.Witness) != 2 || amount(&f.Witness[0].Call) != 1000 || f.Count != 2 {
		t.Errorf("want a count of 2, not %d, and one increment of 1000 before the read:\n%s", f.Count, show(f.Witness))
	}
	if len(f.Notes) != 1 || !strings.Contains(f.Notes[0], "synchronous_commit=off") {
		t.Errorf("the notes are %q", f.Notes)
	}
}

func TestAViolationIsAnnouncedAndACheckCanBeStopped(t *testing.T) {
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	job := jobOf(func() formats.Reader {
		return formats.NewEventReader(serializable, formats.Events(parse(t, "1-2 read =1")), true)
	})
	job.OnViolation = stop
	if _, err := Decide(ctx, job); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}
