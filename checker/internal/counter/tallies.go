package counter

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/stampede/stampede/checker/internal/describe"
	"github.com/stampede/stampede/checker/internal/result"
	"github.com/stampede/stampede/formats"
)

// maxNames bounds the distinct SQLSTATEs and actions that are counted apart. PostgreSQL has under 300 SQLSTATEs.
const maxNames = 512

// attemptOps are the operations that try to commit a change.
var attemptOps = []formats.Op{formats.Increment, formats.Insert, formats.CAS, formats.Write}

// tallies counts outcomes, and judges those that are wrong whatever else happened.
type tallies struct {
	found                        *violations
	faults                       *faults
	calls, ok, failed            [formats.CAS + 1]int64
	conflicts, declared, excused int64
	codes                        map[string]int64
	actions                      map[string]*actionTally
	openActions                  map[uint64]*actionTally
}

type actionTally struct{ attempts, committed int64 }

func newTallies(found *violations, f *faults) *tallies {
	return &tallies{found: found, faults: f, codes: map[string]int64{}, actions: map[string]*actionTally{}, openActions: map[uint64]*actionTally{}}
}

func (t *tallies) add(e *formats.Event) {
	if e.Phase == formats.Call {
		t.calls[e.Op]++
		t.callAction(e)
		return
	}
	action := t.openActions[e.ID]
	delete(t.openActions, e.ID)
	switch e.Phase {
	case formats.OK:
		t.ok[e.Op]++
		if action != nil {
			action.committed++
		}
	case formats.Fail:
		t.failed[e.Op]++
	}
	if e.Detail != nil {
		t.judgeReply(e)
	}
}

func (t *tallies) callAction(e *formats.Event) {
	if e.Detail == nil || !slices.Contains(attemptOps, e.Op) {
		return
	}
	action := t.actions[e.Detail.Text]
	if action == nil {
		if len(t.actions) == maxNames || !isName(e.Detail.Text) {
			return
		}
		action = &actionTally{}
		t.actions[strings.Clone(e.Detail.Text)] = action
	}
	action.attempts++
	t.openActions[e.ID] = action
}

func (t *tallies) judgeReply(e *formats.Event) {
	if hasOddTag(e) {
		t.found.accuse(rowCount, e.ID)
	}
	code := strings.ToUpper(e.Detail.Code)
	if e.Detail.Expect != "" {
		t.declared++
		return
	}
	if len(code) == 5 && strings.HasPrefix(code, "XX") {
		if t.faults.excuse() {
			t.excused++
		} else {
			t.found.accuse(internalError, e.ID)
		}
	}
	switch {
	case code == "" || e.IsMismatch():
	case code == "40001" || code == "40P01", code == "23505" && e.Op == formats.CAS:
		t.conflicts++
	case t.codes[code] > 0:
		t.codes[code]++
	case len(t.codes) < maxNames && isName(code):
		t.codes[strings.Clone(code)]++
	default:
		t.codes["other"]++
	}
}

// isName says whether text from a log is fit to be part of a figure's name.
func isName(text string) bool {
	return text != "" && len(text) <= 32 && !strings.ContainsFunc(text, func(r rune) bool {
		return r != '-' && (r < '0' || r > '9') && (r < 'a' || r > 'z') && (r < 'A' || r > 'Z')
	})
}

// attempts counts a call with no outcome as unknown.
func (t *tallies) attempts() (committed, failed, unknown int64) {
	for _, op := range attemptOps {
		committed, failed, unknown = committed+t.ok[op], failed+t.failed[op], unknown+t.calls[op]-t.ok[op]-t.failed[op]
	}
	return committed, failed, unknown
}

func (t *tallies) outcomes() []result.Figure {
	committed, failed, unknown := t.attempts()
	return []result.Figure{
		{Name: "committed", Label: "attempts committed", Count: committed},
		{Name: "failed", Label: "attempts did not commit", Count: failed},
		{Name: "unknown", Label: "attempts have an unknown outcome", Count: unknown},
	}
}

func (t *tallies) details() []result.Figure {
	var figures []result.Figure
	for _, name := range slices.Sorted(maps.Keys(t.actions)) {
		figures = append(figures, result.Figure{
			Name: "committed_" + strings.ReplaceAll(name, "-", "_"), Label: name + " attempts committed",
			Count: t.actions[name].committed, Of: t.actions[name].attempts,
		})
	}
	if t.conflicts > 0 {
		figures = append(figures, result.Figure{Name: "conflicts", Label: "replies were the expected conflicts", Count: t.conflicts})
	}
	if t.declared > 0 {
		figures = append(figures, result.Figure{Name: "declared", Label: "replies were ordinary for this server, or matched --not-committed or --unknown", Count: t.declared})
	}
	if t.excused > 0 {
		figures = append(figures, result.Figure{Name: "internal_errors_in_faults", Label: "internal errors came during a fault, and are not accused", Count: t.excused})
	}
	for _, code := range slices.Sorted(maps.Keys(t.codes)) {
		figures = append(figures, result.Figure{Name: "sqlstate_" + code, Label: "replies had the unexpected SQLSTATE " + code, Count: t.codes[code]})
	}
	return figures
}

// chosenActions lists those that the SQL recorder was asked to mix.
func chosenActions(h formats.Header) []string {
	return slices.DeleteFunc(strings.Split(h.Workload, ","), func(name string) bool {
		return name != "update" && name != "select-update" && name != "insert-select" && name != "compare-and-set"
	})
}

func (t *tallies) gaps(h formats.Header, rowReads int64) []string {
	var reasons []string
	if t.ok[formats.Read] <= rowReads && (t.calls[formats.Increment] > 0 || t.calls[formats.Insert]+t.calls[formats.CAS] == 0) {
		reasons = append(reasons, "no read of the counter succeeded, so nothing was held to the bounds; end the history with a read")
	}
	if t.ok[formats.Scan] == 0 && t.calls[formats.Insert] > 0 {
		reasons = append(reasons, "no scan of the inserted rows succeeded, so none was looked for; end the history with a scan")
	}
	if rowReads == 0 && t.calls[formats.CAS] > 0 {
		reasons = append(reasons, "no read of a row succeeded, so what the compare-and-sets left was not looked for; look at the errors")
	}
	committed, _, unknown := t.attempts()
	if committed == 0 {
		return append(reasons, "no attempt committed, so nothing could be lost; look at the errors, or use fewer workers")
	}
	for _, name := range chosenActions(h) {
		if action := t.actions[name]; action == nil {
			reasons = append(reasons, "the run ended before any "+name+" was tried; run for longer, or leave it out of --action")
		} else if action.committed == 0 {
			reasons = append(reasons, fmt.Sprintf("no %s committed in %s, so that action was not tested; look at the errors, or leave it out of --action",
				name, describe.Count(action.attempts, "attempt")))
		}
	}
	if unknown > committed {
		reasons = append(reasons, fmt.Sprintf("more attempts are unknown (%d) than committed (%d), so the bounds are too wide to prove anything; "+
			"inject fewer faults, or record with --not-committed for errors that mean a rollback on this server", unknown, committed))
	}
	return reasons
}
