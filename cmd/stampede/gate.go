package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/stampede/stampede/checker"
)

// gate replays every log in a folder, and reports one verdict for each: the worst of its replays.
func (l *live) gate(ctx context.Context, dir string, times int) error {
	if l.output != "" {
		return usageError(l.cmd, errors.New("-o names one log, and a folder makes many: store the failing ones with --keep"))
	}
	names, err := checker.FindLogs(dir)
	if err != nil {
		return err
	}
	r, err := l.reports.start(l.cmd, true)
	if err != nil {
		return err
	}
	for _, name := range names {
		l.Inputs = append(l.Inputs, filepath.Join(dir, name))
	}
	for _, name := range names {
		log := filepath.Join(dir, name)
		if i := slices.IndexFunc(names, func(run string) bool { return isRunOf(run, name) }); i >= 0 {
			r.note("%s is a witness, so its run %s is replayed in its place.", log, filepath.Join(dir, names[i]))
			continue
		}
		c := l.worstReplay(ctx, r, log, times)
		c.Log = log
		r.add(c)
	}
	return r.finish()
}

// isRunOf knows the layout that --keep gives a long log: its witnesses RULE-ID, and beside them runs/RULE-ID.
func isRunOf(run, witness string) bool {
	id := func(name string) string { return name[strings.LastIndexByte(name, '-')+1:] }
	return path.Dir(run) == path.Join(path.Dir(witness), "runs") && id(run) == id(witness)
}

func (l *live) worstReplay(ctx context.Context, r *reporter, log string, times int) (worst checked) {
	done, failures := 0, 0
	for outcome, err := range l.Replays(ctx, log, times, func(int) string { return "" }) {
		other := l.checked(outcome.Result)
		if other.temporary = other.Verdict == checker.Pass; err != nil {
			other.Result = invalid(log, errors.New(l.Run.Masker().Message(err.Error())))
		}
		r.recorderFailed(outcome)
		if other.Verdict == checker.Violation {
			failures++
		}
		if done == 0 || checker.Worst([]checker.Result{worst.Result, other.Result}) != worst.Verdict {
			worst, other = other, worst
		}
		if other.path != "" {
			r.try("remove a temporary log", os.Remove(other.path))
		}
		if err != nil {
			return worst
		}
		done++
	}
	if done < times && (done == 0 || worst.Verdict == checker.Pass) {
		worst.Verdict, worst.Reasons = checker.Inconclusive, []string{fmt.Sprintf("the command was stopped after %d of %d replays of this log", done, times)}
	}
	worst.Replays = &replayCount{Made: done, Failed: failures}
	worst.Notes = append(worst.Notes, fmt.Sprintf("%d of %d replays failed", failures, done))
	return worst
}

// replayCount says how often a log was replayed for one result.
type replayCount struct {
	Made   int `json:"made"`
	Failed int `json:"failed"`
}
