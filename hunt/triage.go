package hunt

import (
	"context"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/stampede/stampede/checker"
	"github.com/stampede/stampede/spec"
)

// The files of a bug's folder.
const (
	runLog   = "run.arrows.zst"
	smallLog = "small.arrows.zst"
)

// triage reduces a pending bug, finds what it needs, and joins it with any that is the same.
func (w worker) triage(ctx context.Context, pending *Bug) error {
	w.mu.Lock()
	bug := *pending
	w.mu.Unlock()
	if t, err := w.space.trial(bug.Choices); err == nil {
		if err := w.study(ctx, t, &bug); err != nil || ctx.Err() != nil {
			return err
		}
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	bug.Pending, bug.Runs = false, pending.Runs
	bug.retitle()
	w.report.Bugs = slices.DeleteFunc(w.report.Bugs, func(b *Bug) bool { return b == pending })
	leftOver := w.report.add(&bug)
	if len(leftOver) == 0 {
		w.notify(fmt.Sprintf("Found %s: %s", filepath.Join(w.Dir, bug.Folder), bug.Title))
	}
	if err := w.save(); err != nil {
		return err
	}
	return w.folder.remove(leftOver)
}

func (w worker) study(ctx context.Context, t trial, bug *Bug) error {
	dir, limit := filepath.Join(w.folder.dir, bug.Folder), min(max(w.Time/12, 10*time.Second), time.Minute)
	if t.slow() || t.use == spec.RecordSQL {
		limit = min(max(w.Time/4, time.Minute), 15*time.Minute)
	}
	if t.use == spec.RecordSQL {
		// A database's log does not replay, so a new run with the same seed stands in.
		bug.Failed, bug.Replays = 1, 1
		return w.findNeeds(ctx, bug, limit, func(other trial) []string { return other.commandLine()[1:] })
	}
	w.at("reducing " + bug.Rule + " of")
	args := []string{"reduce", filepath.Join(dir, runLog), "--time", limit.String(), "-o", smallLog, "--bundle", "bundle"}
	if bug.OwnTitle {
		args = append(args, "--rule", bug.Rule)
	}
	p, err := w.execute(ctx, t, limit+t.limit(), &w.space.tried.ReduceSeconds, append(args, t.replayFlags()...))
	if err != nil {
		return err
	}
	defer p.remove()
	bundle := filepath.Join(p.dir, "bundle")
	if _, err := os.Stat(filepath.Join(bundle, smallLog)); err != nil || p.stopped {
		return nil // The folder keeps the whole run.
	}
	if err := w.folder.fill(bug.Folder, bundle); err != nil {
		return err
	}
	bug.Failed, bug.Replays = p.Replays.Failed, p.Replays.Made
	if p.Reduction.Reduced && len(p.Findings) > 0 {
		if bug.Shape, err = shapeOf(filepath.Join(dir, smallLog)); err != nil {
			return err
		}
		bug.Requests, bug.Rule, bug.Summary = p.Reduction.Requests, p.Findings[0].Rule, p.Findings[0].Summary
		bug.Rules = union(bug.Rules, p.Rules())
		// It has failed at least once.
		bug.Failed, bug.Replays = max(bug.Failed, 1), max(bug.Replays, 1)
	}
	if !bug.understood() {
		return nil
	}
	replay := func(other trial) []string {
		return append([]string{"replay", filepath.Join(dir, smallLog)}, other.replayFlags()...)
	}
	if err := w.trimShape(ctx, bug, replay); err != nil {
		return err
	}
	if w.takeNeeds(bug) {
		return nil
	}
	return w.findNeeds(ctx, bug, limit, replay)
}

// takeNeeds spares the replays for a second look that has ended in the same shape as the first.
func (w worker) takeNeeds(bug *Bug) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, old := range w.report.Bugs {
		if old.Requests > 0 && bug.Requests > 0 && slices.Equal(old.Shape, bug.Shape) && old.explains(bug) {
			bug.Needs, bug.Passes, bug.Seen, bug.Triggers = old.Needs, old.Passes, old.Seen, old.Triggers
			return true
		}
	}
	return false
}

// trimShape takes out each kind of request without which the reduced run still fails.
func (w worker) trimShape(ctx context.Context, bug *Bug, args func(trial) []string) error {
	c := bug.Choices
	for _, part := range slices.Clone(bug.Shape) {
		if !slices.Contains(skippable, part) {
			continue
		}
		without := c
		without.LeftOut = append(slices.Clip(c.LeftOut), part)
		t, err := w.space.trial(without)
		if err != nil {
			return err
		}
		verdict, err := w.try(ctx, bug, t, args(t))
		if err != nil {
			return err
		} else if verdict == checker.Violation {
			c, bug.Shape = without, slices.DeleteFunc(bug.Shape, func(p string) bool { return p == part })
		}
	}
	return nil
}

// findNeeds tries the bug's run under every other value of each variable. args give the command that does so.
//
// It first puts back each variable's first value where the run fails with that too. Otherwise a second bug,
// under a value that the run had by chance, would make it fail where this one does not.
// The other values get until the limit, those of the triggers first. One that was not tried is not counted as passing.
func (w worker) findNeeds(ctx context.Context, bug *Bug, limit time.Duration, args func(trial) []string) (err error) {
	w.at("varying " + bug.Rule + " of")
	base, replayed := bug.Choices, flagsOf(new(spec.Run), spec.Replay)
	if w.space.use != spec.RecordSQL {
		base.LeftOut = nil
	}
	tried := map[string]checker.Verdict{fmt.Sprint(base.Variables): checker.Violation}
	var deadline time.Time
	verdictWith := func(name, label string) checker.Verdict {
		c := base.with(name, label)
		key := fmt.Sprint(c.Variables)
		other, invalid := w.space.trial(c)
		switch _, done := tried[key]; {
		case done || err != nil || invalid != nil:
		case !isSubset(bug.Shape, other.Parts):
			tried[key] = checker.Pass
		case !deadline.IsZero() && time.Now().After(deadline):
			tried[key] = checker.Inconclusive
		case spec.IsEnvironment(name) || replayed.Lookup(name) != nil || other.use == spec.RecordSQL:
			tried[key], err = w.try(ctx, bug, other, args(other))
		default:
			tried[key] = checker.Violation // The log decides it.
		}
		return tried[key]
	}
	var triggers, others []variable
	for _, v := range w.space.variables {
		switch verdictWith(v.name, v.labels[0]) {
		case checker.Pass:
			triggers, bug.Triggers = append(triggers, v), append(bug.Triggers, v.name)
			continue
		case checker.Violation:
			base = base.with(v.name, v.labels[0])
		default:
		}
		others = append(others, v)
	}
	for _, v := range triggers {
		tried[fmt.Sprint(base.with(v.name, v.labels[0]).Variables)] = checker.Pass
	}
	deadline = time.Now().Add(limit)
	bug.Needs, bug.Passes, bug.Seen = map[string][]string{}, map[string][]string{}, map[string][]string{}
	for _, v := range append(triggers, others...) {
		passing := slices.DeleteFunc(slices.Clone(v.labels), func(label string) bool {
			return label == bug.Choices.Variables[v.name] || verdictWith(v.name, label) != checker.Pass
		})
		if len(passing) > 0 {
			bug.Passes[v.name], bug.Seen[v.name] = passing, union([]string{bug.Choices.Variables[v.name]}, []string{base.Variables[v.name]})
			bug.Needs[v.name] = slices.DeleteFunc(slices.Clone(v.labels), func(label string) bool {
				return label != bug.Choices.Variables[v.name] && verdictWith(v.name, label) != checker.Violation
			})
		}
	}
	return err
}

// try tries as often as the bug's own rate calls for. Pass says only that this bug did not show,
// and Invalid that the run cannot be made, as on a volume that is too small for it.
func (w worker) try(ctx context.Context, bug *Bug, t trial, args []string) (checker.Verdict, error) {
	const missChance = 0.01
	mostTries := 8.0
	if t.slow() || bug.Requests == 0 {
		mostTries = 2
	}
	rate := float64(bug.Failed) / float64(bug.Replays+1)
	for range int(min(math.Ceil(math.Log(missChance)/math.Log(1-rate)), mostTries)) {
		p, err := w.execute(ctx, t, t.limit(), &w.space.tried.ReduceSeconds, args)
		if err != nil {
			return checker.Invalid, err
		}
		p.remove()
		if slices.ContainsFunc(p.Findings, func(f checker.Finding) bool {
			return bug.OwnTitle && f.Title == bug.Title || !bug.OwnTitle && slices.Contains(bug.Rules, f.Rule)
		}) {
			return checker.Violation, nil
		} else if p.Verdict == checker.Invalid || p.stopped {
			return checker.Invalid, nil
		}
	}
	return checker.Pass, nil
}
