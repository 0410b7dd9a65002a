package main

import (
	"context"
	"fmt"
	"io"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/stampede/stampede/checker"
	"github.com/stampede/stampede/cmd/internal/recordflags"
	"github.com/stampede/stampede/formats"
	"github.com/stampede/stampede/recorder"
)

// guestLog is where the log to replay is put in a guest.
const guestLog = "/replayed-log"

func replayCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "replay LOG",
		GroupID: groupTest,
		Short:   "Issue a block log's operations again, and check what happens",
		Long: `Issue a block log's operations again, keeping their real-time order and their overlaps as
nearly as possible, and check the new log.

An interleaving cannot be forced, so one pass proves little: --repeat says how often the failure
comes back. The target, the fault and the server come from the flags, never from the log.`,
		Example: `  stampede replay failure.arrows.zst --target nbd://localhost/scratch --overwrite --repeat 20
  stampede replay failure.arrows.zst --target mem --fault lost-write`,
		Args: arguments(1, 1, "one log"),
	}
	var (
		live   liveFlags
		vm     vmFlags
		repeat = 1
	)
	cmd.Flags().Var(positive[int]{&repeat, strconv.Atoi}, "repeat", "replay `N` times, and count the failures")
	recording := recordflags.BindTarget(cmd)
	live.bindBlock(cmd)
	vm.bind(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		o, err := recording.Options()
		if err != nil {
			return err
		}
		live.output = recording.Output
		o.Outputs = live.outputs()
		record := func(ctx context.Context, w io.Writer) error {
			log, err := formats.Open(args[0], formats.ReadOptions{})
			if err != nil {
				return fmt.Errorf("the log to replay: %w", err)
			}
			defer log.Close()
			return recorder.Replay(ctx, w, log, o)
		}
		if vm.wanted(cmd) {
			vm.options.Files = append(vm.options.Files, args[0]+":"+guestLog)
			record = vm.recorder(cmd, append(recording.Args(), "--replay", guestLog))
		}
		if repeat == 1 {
			return live.recordAndCheck(cmd, record)
		}
		return live.repeat(cmd, repeat, record)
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
	out := cmd.OutOrStdout()
	if r.json {
		out = cmd.ErrOrStderr()
	}
	fmt.Fprintf(out, "The failure came back in %d of %d replays.\n", failures, len(r.results))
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
