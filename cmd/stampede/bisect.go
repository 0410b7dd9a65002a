package main

import (
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"slices"

	"github.com/stampede/stampede/checker"
	"github.com/stampede/stampede/cmd/internal/reducer"
	"github.com/stampede/stampede/formats"
)

// A bisectError is an exit code that `git bisect run` understands, for a reason that has been printed.
type bisectError int

const (
	errBisectBad  bisectError = 1
	errBisectSkip bisectError = 125
	errBisectStop bisectError = 130
)

func (e bisectError) Error() string { return fmt.Sprint("exit code ", int(e)) }

// passesNeeded is how many passes in a row leave a chance of 1 in 200 that the bug is there, since a bisection takes many steps.
func passesNeeded(s formats.Settings) int {
	const missed, most = 0.005, 200
	// Ten failures in ten do not prove that it always fails. Of a log that was never measured, one in five is assumed.
	rate := 0.2
	if s.Replays > 0 && s.FailedReplays <= s.Replays {
		rate = max(float64(s.FailedReplays), 0.5) / float64(s.Replays+2)
	}
	return min(int(math.Ceil(math.Log(missed)/math.Log(1-rate))), most)
}

// bisect calls a build bad only for the log's own bug, and good only after enough passes. times is --repeat.
func (l *live) bisect(ctx context.Context, log string, times int) error {
	const mostWithoutVerdict = 3
	if l.output != "" {
		return usageError(l.cmd, errors.New("--bisect keeps no log: leave out -o"))
	}
	old := checker.Check(ctx, log, l.CheckOptions())
	if old.Verdict != checker.Violation {
		return errors.Join(checker.WriteText(l.cmd.ErrOrStderr(), old), errors.New("--bisect needs one log that has a violation"))
	}
	if !l.cmd.Flags().Changed("repeat") {
		times = passesNeeded(old.Header.Settings)
	}
	r, err := l.reports.start(l.cmd, false)
	if err != nil {
		return err
	}
	passes, withoutVerdict := 0, 0
	for outcome, err := range l.Replays(ctx, log, times+mostWithoutVerdict, func(int) string { return "" }) {
		if ctx.Err() != nil {
			break
		} else if err != nil {
			complain(l.cmd, err)
			r.conclude("Skip this build: it does not start.")
			return errBisectSkip
		}
		if outcome.Verdict == checker.Pass && passes+1 < times {
			r.try("remove a temporary log", os.Remove(outcome.Log))
			passes++
			continue
		}
		l.report(r, outcome)
		r.writeSummaries()
		switch withoutVerdict++; {
		case outcome.Verdict == checker.Pass:
			r.conclude("This build is good: %d replays passed.", times)
			return nil
		case slices.ContainsFunc(old.Findings, func(bug checker.Finding) bool { return reducer.Shows(outcome.Findings, bug) }):
			r.conclude("This build is bad: the failure came back in replay %d.", passes+withoutVerdict)
			return errBisectBad
		case outcome.Verdict == checker.Violation:
			r.conclude("Skip this build: it fails in another way than the log.")
			return errBisectSkip
		case withoutVerdict == mostWithoutVerdict:
			r.conclude("Skip this build: %d replays proved nothing.", withoutVerdict)
			return errBisectSkip
		}
	}
	r.conclude("Stopped after %d of %d passes.", passes, times)
	return errBisectStop
}
