package hunt

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/stampede/stampede/checker"
	"github.com/stampede/stampede/formats"
	"github.com/stampede/stampede/internal/faultlog"
	"github.com/stampede/stampede/internal/text"
)

const maxTitleBytes = 300

// A Bug is all the violations that are taken for one.
type Bug struct {
	Title string `json:"title"`
	Rule  string `json:"rule"`
	Plan  string `json:"plan"`
	Runs  int    `json:"runs"`
	// Needs has the variables whose other values make the bug's run pass.
	Needs  map[string][]string `json:"needs"`
	Folder string              `json:"folder"`
	// Passes has those other values.
	Passes map[string][]string `json:"passes,omitempty"`
	// Seen has those of Needs under which a run was reduced to this bug, and the first value if that is among them. Under the rest, a replay may have met another.
	Seen map[string][]string `json:"seen,omitempty"`
	// Triggers names those of Needs whose first value passes.
	Triggers []string `json:"triggers,omitempty"`
	// Known says that --known holds it, and Pending that it awaits its reduction.
	Known   bool `json:"known"`
	Pending bool `json:"pending,omitempty"`

	Summary string `json:"summary"`
	// Rules are all that its runs broke first.
	Rules []string `json:"rules"`
	// OwnTitle says that the title is the finding's, as that of a death is.
	OwnTitle bool `json:"own_title,omitempty"`
	// Requests is the length of its reduced run, and 0 if it has none. Shape lists the parts that are left in that.
	Requests int      `json:"requests"`
	Shape    []string `json:"shape"`
	// Failed of Replays brought it back. Needs is only known if any did.
	Failed  int `json:"failed"`
	Replays int `json:"replays"`
	// Looks counts the later runs that were reduced to see whether they are the same.
	Looks int `json:"looks,omitempty"`
	// Choices and Command give the run that is in its folder.
	Choices Choices  `json:"choices"`
	Command []string `json:"command"`
}

func newBug(plan string, t trial, r checker.Result) *Bug {
	f := r.Findings[0]
	b := &Bug{
		Title: text.Line(f.Title, maxTitleBytes), OwnTitle: f.Title != "", Rule: f.Rule, Rules: []string{f.Rule}, Summary: f.Summary,
		Plan: plan, Runs: 1, Pending: true, Needs: map[string][]string{}, Shape: []string{}, Choices: t.Choices, Command: t.sharedLine(),
	}
	b.retitle()
	return b
}

func (b *Bug) retitle() {
	if b.OwnTitle {
		return
	}
	b.Title = b.Rule + " in " + b.Plan
	if len(b.Shape) > 0 {
		b.Title += " with " + strings.Join(b.Shape, ", ")
	}
	if len(b.Needs) > 0 {
		b.Title += " under " + b.NeedsText()
	}
	b.Title = text.Line(b.Title, maxTitleBytes)
}

// NeedsText is Needs for people.
func (b *Bug) NeedsText() string {
	var words []string
	for _, name := range slices.Sorted(maps.Keys(b.Needs)) {
		if b.needsMost(name) && len(b.Passes[name]) > 0 {
			words = append(words, name+"!="+strings.Join(b.Passes[name], "|"))
		} else {
			words = append(words, name+"="+strings.Join(b.Needs[name], "|"))
		}
	}
	return strings.Join(words, " ")
}

// needsMost reports whether the bug shows under most of a variable's values.
func (b *Bug) needsMost(name string) bool { return len(b.Needs[name]) > len(b.Passes[name])+1 }

// sure gives the values of a needed variable that are taken to show this very bug.
func (b *Bug) sure(name string) []string {
	if seen := b.Seen[name]; len(seen) > 0 && !b.needsMost(name) {
		return seen
	}
	return b.Needs[name]
}

// needsAlike reports whether a's run fails where b was found. It allows for a race that was missed under a few values.
func needsAlike(a, b *Bug) bool {
	for name, labels := range a.Needs {
		_, needed := b.Needs[name]
		if !needed && !slices.Contains(a.Triggers, name) {
			continue // Some value only gets in the way of a's requests.
		}
		if a.needsMost(name) != (!needed || b.needsMost(name)) || needed && !overlap(labels, b.sure(name)) {
			return false
		}
	}
	return true
}

// sameTitle takes a title without details, such as a signal's name, to hold within one plan only.
func sameTitle(a, b *Bug) bool {
	return a.Title == b.Title && (a.Plan == b.Plan || a.Rule == "kernel-bug" || strings.Contains(a.Title, ": "))
}

// understood reports whether replays have shown what the bug needs.
func (b *Bug) understood() bool { return b.Failed > 0 }

// triggeredBy reports whether a run has all that the bug is known to need.
func (b *Bug) triggeredBy(c Choices) bool {
	if !b.understood() {
		return maps.Equal(b.Choices.Variables, c.Variables) && isSubset(b.Choices.Parts, c.Parts)
	}
	for name := range b.Needs {
		if !slices.Contains(b.sure(name), c.Variables[name]) {
			return false
		}
	}
	return isSubset(b.Shape, c.Parts)
}

// threatens reports whether a run may well meet the bug, though the reduced run would pass there.
// That is tied to more of its set-up than the bug is, so only the values count that it needs in place of the first ones.
func (b *Bug) threatens(c Choices) bool {
	return b.triggeredBy(c) || b.Requests > 0 && isSubset(b.Shape, c.Parts) && !slices.ContainsFunc(b.Triggers, func(name string) bool {
		return len(b.Passes[name]) > 0 && !slices.Contains(b.sure(name), c.Variables[name])
	})
}

func isSubset(some, all []string) bool {
	return !slices.ContainsFunc(some, func(s string) bool { return !slices.Contains(all, s) })
}

func union(a, b []string) []string {
	return slices.Compact(slices.Sorted(slices.Values(slices.Concat(a, b))))
}

func overlap(a, b []string) bool {
	return slices.ContainsFunc(a, func(s string) bool { return slices.Contains(b, s) })
}

// explains reports whether a violation that has not been reduced is most likely this bug again.
func (b *Bug) explains(other *Bug) bool {
	if b.OwnTitle || other.OwnTitle {
		return sameTitle(b, other)
	}
	return b.resembles(other) && b.triggeredBy(other.Choices)
}

// resembles reports whether such a violation may be.
func (b *Bug) resembles(other *Bug) bool {
	return !b.OwnTitle && !other.OwnTitle && b.Plan == other.Plan && overlap(b.Rules, other.Rules) && b.threatens(other.Choices)
}

// wantsSecondLook has ever fewer of a bug's runs reduced, since another bug may hide among them, and a reduction may go better.
func (b *Bug) wantsSecondLook() bool {
	switch {
	case b.Pending || b.OwnTitle && b.Requests > 0:
		return false
	case b.Requests == 0:
		return b.Runs >= 1<<(2*b.Looks)
	}
	return b.Runs >= 8<<(2*b.Looks)
}

// same reports whether two bugs are one, after the attempt to reduce each.
func same(a, b *Bug) bool {
	switch {
	case a.OwnTitle || b.OwnTitle:
		return sameTitle(a, b)
	case a.Plan != b.Plan:
		return false
	case a.Requests > 0 && b.Requests > 0:
		// A reduction may leave a part in that only makes the failure likelier.
		nested := overlap(a.Rules, b.Rules) && (isSubset(a.Shape, b.Shape) || isSubset(b.Shape, a.Shape))
		return (nested || slices.Equal(a.Shape, b.Shape)) && needsAlike(a, b) && needsAlike(b, a)
	case a.Requests > 0 || b.Requests == 0 && a.understood() && !b.understood():
		return a.triggeredBy(b.Choices) || a.resembles(b)
	case b.Requests > 0 || b.understood() && !a.understood():
		return b.triggeredBy(a.Choices) || b.resembles(a)
	}
	return overlap(a.Rules, b.Rules) && needsAlike(a, b) && needsAlike(b, a)
}

// absorb joins other with b, which keeps the better of their runs. It returns the folder that is left over.
func (b *Bug) absorb(other *Bug) (folder string) {
	worse := *other
	if other.quality() > b.quality() {
		worse, *b = *b, *other
	}
	b.Runs, b.Looks = b.Runs+worse.Runs, b.Looks+worse.Looks
	b.Rules = union(b.Rules, worse.Rules)
	b.Needs, b.Passes, b.Seen = maps.Clone(b.Needs), maps.Clone(b.Passes), maps.Clone(b.Seen)
	for name, labels := range b.Seen {
		b.Seen[name] = union(labels, worse.Seen[name])
	}
	for name, labels := range b.Needs {
		for _, label := range worse.Needs[name] {
			if !slices.Contains(labels, label) {
				b.Needs[name] = append(slices.Clip(b.Needs[name]), label)
			}
		}
	}
	for name, labels := range b.Passes {
		if b.Passes[name] = slices.DeleteFunc(slices.Clone(labels), func(label string) bool { return slices.Contains(b.Needs[name], label) }); len(b.Passes[name]) == 0 {
			delete(b.Needs, name)
		}
	}
	b.retitle()
	return worse.Folder
}

// quality rises with how often the run fails, and with how short and plain it is.
func (b *Bug) quality() float64 {
	rate := float64(b.Failed) / float64(b.Replays+1)
	if b.Requests == 0 {
		return rate - 1
	}
	return rate / float64(b.Requests+10+100*len(b.Shape))
}

// seriousness puts wrong data before a death, and of each kind that first which needs the least to go wrong.
func (b *Bug) seriousness() (rank int) {
	if b.OwnTitle {
		rank += 4
	}
	if overlap(b.Shape, []string{partFailures, partLink}) {
		rank += 2
	}
	if overlap(b.Shape, []string{partCrashes, partRestarts, partCommands, partSnapshots}) || b.Requests == 0 {
		rank++
	}
	return rank
}

func bySeriousness(a, b *Bug) int {
	return cmp.Or(cmp.Compare(a.seriousness(), b.seriousness()), cmp.Compare(a.Folder, b.Folder))
}

// shapeOf lists the parts of a log, besides reads, writes and flushes.
func shapeOf(path string) (shape []string, err error) {
	log, err := formats.Open(path, formats.ReadOptions{})
	if err != nil {
		return nil, err
	}
	defer log.Close()
	parts := map[string]bool{}
	for events, err := log.Next(); err == nil; events, err = log.Next() {
		for i := range events {
			parts[partOf(log.Header(), &events[i])] = true
		}
	}
	delete(parts, "")
	return append([]string{}, slices.Sorted(maps.Keys(parts))...), nil
}

func partOf(h formats.Header, e *formats.Event) string {
	if call, ok := faultlog.CallOf(e); ok && call.Fault != "" && call.Fault != faultlog.Delay {
		return partFailures
	} else if e.Phase != formats.Call {
		return ""
	}
	switch e.Op {
	case formats.Zero:
		return "zero"
	case formats.Discard:
		return "discard"
	case formats.Extents:
		return "extents"
	case formats.Crash:
		// Where none was planned, the server ended on an error.
		if h.Crashes > 0 {
			return partCrashes
		}
	case formats.Action:
		return map[formats.ActionKind]string{formats.ActionRestart: partRestarts, formats.ActionSnapshot: partSnapshots, formats.ActionCommand: partCommands}[formats.ActionKind(e.Detail.Key)]
	default:
	}
	return ""
}
