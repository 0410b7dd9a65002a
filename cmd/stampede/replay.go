package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/stampede/stampede/checker"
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
  stampede replay testdata/ --target disk.img --overwrite --reset-cmd 'cp new.img disk.img' --junit gate.xml`,
		Args: arguments(1, 1, "one log or one folder"),
	}
	repeat := 1
	cmd.Flags().Var(positive[int]{&repeat, strconv.Atoi}, "repeat", "replay `N` times, and count the failures")
	p := bindReplayer(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if err := p.prepare(); err != nil {
			return err
		} else if info, err := os.Stat(args[0]); err == nil && info.IsDir() {
			return p.gate(args[0], repeat)
		} else if repeat == 1 {
			return p.live.recordAndCheck(cmd, p.file(args[0]))
		}
		return p.live.repeat(cmd, repeat, p.file(args[0]))
	}
	return cmd
}

// repeat does several runs, and says how many of them failed.
func (l *liveFlags) repeat(cmd *cobra.Command, times int, record recordFunc) error {
	r, err := l.reports.start(cmd, true)
	if err != nil {
		return err
	}
	ctx, stop := untilInterrupt(cmd.Context())
	defer stop()
	failures := 0
	for run := 1; run <= times && ctx.Err() == nil && !r.failed; run++ {
		// One explanation of the failure is enough.
		r.brief = failures > 0
		err := l.runOnce(ctx, r, numbered(l.output, run), record)
		if err != nil && run == 1 {
			return err
		}
		if r.try(fmt.Sprintf("replay %d", run), err); err == nil && r.results[run-1].Verdict == checker.Violation {
			failures++
		}
	}
	err = r.finish()
	r.conclude("The failure came back in %d of %d replays.", failures, len(r.results))
	return err
}

// numbered turns run.arrows.zst into run-7.arrows.zst.
func numbered(path string, n int) string {
	if path == "" || path == standardStream {
		return path
	}
	suffix := filepath.Ext(path)
	if strings.HasSuffix(path, arrowSuffix) {
		suffix = arrowSuffix
	}
	return fmt.Sprintf("%s-%d%s", strings.TrimSuffix(path, suffix), n, suffix)
}
