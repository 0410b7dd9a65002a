package hunt

import (
	"fmt"
	"slices"
	"strings"

	"github.com/stampede/stampede/checker"
	"github.com/stampede/stampede/internal/text"
)

// Report is what a hunt's folder holds. It encodes as bugs.json.
type Report struct {
	// Bugs has the most serious first.
	Bugs         []*Bug       `json:"bugs"`
	Inconclusive []*Undecided `json:"inconclusive"`
	// Tried has an entry for each plan.
	Tried map[string]*Tried `json:"tried"`
	// Shards lists those that went into it, as K/N.
	Shards []string `json:"shards,omitempty"`
	// Running says that the hunt goes on, or was killed.
	Running bool `json:"running"`

	dir string
}

// Undecided is all the runs of a plan that ended without a verdict under one title.
type Undecided struct {
	Title   string   `json:"title"`
	Plan    string   `json:"plan"`
	Runs    int      `json:"runs"`
	Folder  string   `json:"folder"`
	Command []string `json:"command"`
}

// Tried counts the runs of one plan.
type Tried struct {
	Runs          int     `json:"runs"`
	Passes        int     `json:"passes"`
	Violations    int     `json:"violations"`
	RunSeconds    float64 `json:"run_seconds"`
	ReduceSeconds float64 `json:"reduce_seconds"`
	// Values and Parts count the runs that had each, and got a verdict.
	Values map[string]map[string]int `json:"values"`
	Parts  map[string]int            `json:"parts"`
	// Pairs has single values too.
	Pairs map[string]PairCount `json:"pairs"`
}

// PairCount counts the runs that had two values.
type PairCount struct {
	Runs      int `json:"runs"`
	Undecided int `json:"undecided,omitempty"`
}

func (c PairCount) plus(other PairCount) PairCount {
	return PairCount{c.Runs + other.Runs, c.Undecided + other.Undecided}
}

// Verdicts counts the runs that passed or failed.
func (t *Tried) Verdicts() int { return t.Passes + t.Violations }

// Seconds is the time that the plan has had.
func (t *Tried) Seconds() float64 { return t.RunSeconds + t.ReduceSeconds }

func (t *Tried) addValue(name, label string, runs int) {
	if t.Values[name] == nil {
		t.Values[name] = map[string]int{}
	}
	t.Values[name][label] += runs
}

func (t *Tried) add(other *Tried) {
	t.Runs, t.Passes, t.Violations = t.Runs+other.Runs, t.Passes+other.Passes, t.Violations+other.Violations
	t.RunSeconds, t.ReduceSeconds = t.RunSeconds+other.RunSeconds, t.ReduceSeconds+other.ReduceSeconds
	for name, counts := range other.Values {
		for label, runs := range counts {
			t.addValue(name, label, runs)
		}
	}
	for part, runs := range other.Parts {
		t.Parts[part] += runs
	}
	for key, count := range other.Pairs {
		t.Pairs[key] = t.Pairs[key].plus(count)
	}
}

func newReport() *Report {
	return &Report{Bugs: []*Bug{}, Inconclusive: []*Undecided{}, Tried: map[string]*Tried{}}
}

func (r *Report) triedOf(plan string) *Tried {
	if r.Tried[plan] == nil {
		r.Tried[plan] = &Tried{Values: map[string]map[string]int{}, Parts: map[string]int{}, Pairs: map[string]PairCount{}}
	}
	return r.Tried[plan]
}

// Runs counts those of all plans.
func (r *Report) Runs() (runs int) {
	for _, t := range r.Tried {
		runs += t.Runs
	}
	return runs
}

func (r *Report) addShard(shard string) {
	r.Shards = union(r.Shards, []string{shard})
}

// add lists a bug, or joins it with those that are the same. It returns the folders that are left over.
func (r *Report) add(bug *Bug) (leftOver []string) {
	var first *Bug
	r.Bugs = slices.DeleteFunc(r.Bugs, func(old *Bug) bool {
		switch {
		case old.Pending || !same(old, bug):
			return false
		case first == nil:
			first, leftOver = old, append(leftOver, old.absorb(bug))
			return false
		case old.Requests == 0 && bug.Requests > 0:
			// A reduced run may explain several that were not.
			leftOver = append(leftOver, first.absorb(old))
			return true
		}
		return false
	})
	if first == nil {
		r.Bugs = append(r.Bugs, bug)
	}
	return leftOver
}

func (r *Report) findUndecided(u *Undecided) *Undecided {
	if i := slices.IndexFunc(r.Inconclusive, func(old *Undecided) bool { return old.Title == u.Title && old.Plan == u.Plan }); i >= 0 {
		return r.Inconclusive[i]
	}
	return nil
}

// markKnown allows for a variable that one hunt found needed and the other did not, since a race need not show at every try.
func (r *Report) markKnown(known *Report) {
	for _, bug := range r.Bugs {
		bug.Known = known != nil && slices.ContainsFunc(known.Bugs, func(old *Bug) bool {
			if bug.Requests > 0 && old.Requests > 0 {
				return same(old, bug) || old.explains(bug) && slices.Equal(old.Shape, bug.Shape)
			}
			return same(old, bug) && overlap(old.Rules, bug.Rules)
		})
	}
}

// Gaps say why a hunt without a bug is still no pass.
func (r *Report) Gaps() (gaps []string) {
	for plan, t := range r.Tried {
		if t.Verdicts() == 0 {
			gaps = append(gaps, fmt.Sprintf("no run of %s got a verdict", plan))
		}
	}
	if len(r.Tried) == 0 {
		gaps = append(gaps, "nothing was run")
	}
	slices.Sort(gaps)
	return gaps
}

// Results has a violation for each new bug, and a pass for each plan without one.
func (r *Report) Results() (results []checker.Result) {
	passes := map[string]*checker.Result{}
	for plan, t := range r.Tried {
		if t.Verdicts() > 0 {
			passes[plan] = &checker.Result{Log: plan, Verdict: checker.Pass, Notes: []string{fmt.Sprintf("%d of %d runs passed", t.Passes, t.Runs)}}
		}
	}
	for _, bug := range r.Bugs {
		if pass := passes[bug.Plan]; !bug.Known {
			delete(passes, bug.Plan)
			finding := checker.Finding{Rule: bug.Rule, Summary: bug.Summary, Notes: []string{fmt.Sprintf("%s showed it, and its folder is %s", counting(bug.Runs, "run"), bug.Folder)}}
			results = append(results, checker.Result{Log: bug.Title, Verdict: checker.Violation, Findings: []checker.Finding{finding}})
		} else if pass != nil {
			pass.Notes = append(pass.Notes, "a known bug is still there: "+bug.Title)
		}
	}
	for _, gap := range r.Gaps() {
		results = append(results, checker.Result{Log: gap, Verdict: checker.Inconclusive, Reasons: []string{gap}})
	}
	for _, pass := range passes {
		results = append(results, *pass)
	}
	slices.SortStableFunc(results, func(a, b checker.Result) int { return strings.Compare(a.Log, b.Log) })
	return results
}

// String is the list for a terminal.
func (r *Report) String() string {
	var b strings.Builder
	fresh := 0
	line := func(kind, title, folder, detail string) {
		fmt.Fprintf(&b, "%-13s %s\n%14s%s: %s\n", kind, text.Line(title, maxTitleBytes), "", text.Line(folder, maxTitleBytes), detail)
	}
	for _, bug := range r.Bugs {
		kind := "known bug"
		if !bug.Known {
			kind = "bug"
			fresh++
		}
		line(kind, bug.Title, bug.Folder, fmt.Sprintf("%s, %s", counting(bug.Runs, "run"), bug.Reduction()))
	}
	for _, u := range r.Inconclusive {
		line("inconclusive", u.Title, u.Folder, counting(u.Runs, "run")+" of "+text.Line(u.Plan, maxTitleBytes))
	}
	for _, gap := range r.Gaps() {
		fmt.Fprintf(&b, "No pass: %s.\n", text.Line(gap, maxTitleBytes))
	}
	fmt.Fprintf(&b, "%s in %s, %d of them new.\n", counting(len(r.Bugs), "bug"), counting(r.Runs(), "run"), fresh)
	return b.String()
}

// Reduction says for people how far the bug was reduced.
func (b *Bug) Reduction() string {
	switch {
	case b.Pending:
		return "not reduced yet"
	case b.Requests == 0:
		return "not reduced"
	}
	return fmt.Sprintf("reduced to %s that failed in %d of %d replays", counting(b.Requests, "request"), b.Failed, b.Replays)
}

func counting(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
