package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/stampede/stampede/checker"
	"github.com/stampede/stampede/internal/logfile"
	"github.com/stampede/stampede/session"
	"github.com/stampede/stampede/spec"
)

func replayCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "replay LOG|FOLDER",
		GroupID: groupTest,
		Short:   "Issue a block log's operations again, and check what happens",
		Long: `Issue a block log's operations again, keeping their real-time order and their overlaps as
nearly as possible, and check the new log. With a folder, each log in it gets one verdict.

An interleaving cannot be forced, so one pass proves little: --repeat says how often the failure
comes back. The target, the fault and the server come from the flags, never from the log.`,
		Example: `  stampede replay failure.arrows.zst --target nbd://localhost/scratch --overwrite --repeat 20
  stampede replay failure.arrows.zst --target mem --fault lost-write
  stampede replay testdata/ --target disk.img --overwrite --reset-cmd 'cp new.img disk.img' --junit gate.xml
  git bisect run stampede replay small.arrows.zst --plan ../server.toml --bisect`,
		Args: arguments(1, 1, "one log or one folder"),
	}
	repeat, bisect := 1, false
	cmd.Flags().BoolVar(&bisect, "bisect", false, "exit as git bisect run wants: 1 for the log's bug, 0 after enough passes, and otherwise 125")
	cmd.Flags().Var(positive[int]{&repeat, strconv.Atoi}, "repeat", "replay `N` times, and count the failures")
	bindLive(cmd, spec.Replay, func(ctx context.Context, l *live, args []string) error {
		if bisect {
			return l.bisect(ctx, args[0], repeat)
		} else if info, err := os.Stat(args[0]); err == nil && info.IsDir() {
			return l.gate(ctx, args[0], repeat)
		} else if repeat > 1 {
			return l.repeat(ctx, args[0], repeat)
		}
		return l.once(ctx, func(ctx context.Context, path string) (session.Outcome, error) { return l.Replay(ctx, args[0], path) })
	})
	return cmd
}

// repeat replays a log several times, and says how many of them failed.
func (l *live) repeat(ctx context.Context, log string, times int) error {
	r, err := l.reports.start(l.cmd, true)
	if err != nil {
		return err
	}
	failures := 0
	for outcome, err := range l.Replays(ctx, log, times, func(number int) string { return numbered(l.output, number) }) {
		if err != nil && len(r.results) == 0 {
			return err
		}
		r.try(fmt.Sprintf("replay %d", len(r.results)+1), err)
		if err == nil {
			// One explanation of the failure is enough.
			r.brief = failures > 0
			l.report(r, outcome)
		}
		if outcome.Verdict == checker.Violation {
			failures++
		}
		if r.failed {
			break
		}
	}
	err = r.finish()
	r.conclude("The failure came back in %d of %d replays.", failures, len(r.results))
	return err
}

// numbered turns run.arrows.zst into run-7.arrows.zst.
func numbered(path string, n int) string {
	if path == "" {
		return path
	}
	suffix := filepath.Ext(path)
	if strings.HasSuffix(path, logfile.Suffix) {
		suffix = logfile.Suffix
	}
	return fmt.Sprintf("%s-%d%s", strings.TrimSuffix(path, suffix), n, suffix)
}
