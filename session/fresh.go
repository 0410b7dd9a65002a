package session

import (
	"context"
	"slices"

	"github.com/stampede/stampede/checker"
	"github.com/stampede/stampede/formats"
)

// doubtUsedVolume takes back the pass of a replay whose log failed on a fresh volume, and which ran on one that may
// not be. Many bugs need blocks that were never written, so that pass would say nothing of a fix.
func (s *Session) doubtUsedVolume(ctx context.Context, old string, replay *checker.Result) {
	if !s.Run.External() || s.Run.ResetCommand != "" || s.Run.InGuest() {
		return
	}
	h, wasUsed := sawOtherRun(old)
	_, isUsed := sawOtherRun(replay.Log)
	var reason string
	switch {
	case h.Settings.ResetCommand != "":
		reason = "the log's run had a --reset-cmd, and this replay has none"
	// To a reduced run, its own earlier rounds are another run.
	case isUsed && (!wasUsed || h.Settings.ReducedFrom != ""):
		reason = "the volume holds the data of an earlier run"
	default:
		return
	}
	if checker.Check(ctx, old, s.CheckOptions()).Verdict == checker.Violation {
		replay.Verdict = checker.Inconclusive
		replay.Reasons = []string{reason + ", while many bugs need blocks that were never written: " +
			"give a --reset-cmd that makes the volume fresh, or --reset-cmd true if nothing need be done"}
	}
}

// sawOtherRun reports whether a read of a log found the data of another run. A log that cannot be read has shown none.
func sawOtherRun(path string) (formats.Header, bool) {
	log, err := formats.Open(path, formats.ReadOptions{})
	if err != nil {
		return formats.Header{}, false
	}
	defer log.Close()
	for events, err := log.Next(); err == nil; events, err = log.Next() {
		for i := range events {
			if slices.ContainsFunc(events[i].Seen, func(seen formats.Run) bool { return seen.Content == formats.OtherRun }) {
				return log.Header(), true
			}
		}
	}
	return log.Header(), false
}
