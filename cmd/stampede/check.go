package main

import (
	"context"
	"errors"
	"io"
	"math"
	"os"
	"path/filepath"
	"runtime"
	"slices"

	"github.com/spf13/cobra"

	"github.com/stampede/stampede/checker"
	"github.com/stampede/stampede/cmd/internal/interrupt"
	"github.com/stampede/stampede/internal/secret"
	"github.com/stampede/stampede/session"
)

// standardStream stands for standard input or output among the names of files.
const standardStream = "-"

func checkCommand() *cobra.Command {
	var (
		judge   session.Session
		reports = reportFlags{judgeAnyway: true}
		part    shard
	)
	cmd := &cobra.Command{
		Use:     "check LOG|FOLDER|- ...",
		GroupID: groupLogs,
		Short:   "Decide whether a correct system could have produced each log",
		Long: `Decide whether a correct system could have produced each log.

A log is Stampede's own (.arrows.zst), JSON Lines, or a Jepsen history. A folder stands for
the logs in it and below it, and - for standard input. The exit code is that of the worst
verdict: 1 violation, 2 invalid, 3 inconclusive, 0 pass.`,
		Example: `  stampede check run.arrows.zst
  stampede check logs/ --html report/ --junit report.xml --keep testdata/
  stampede check history.edn --model cas-register --independent-keys
  ssh lab sudo stampede-record -o - | stampede check -
  stampede check logs/ --shard 2/8 --json > shard-2.json`,
		Args: arguments(1, math.MaxInt, "logs, folders or -"),
		RunE: func(cmd *cobra.Command, args []string) error {
			options := judge.CheckOptions()
			logs, err := listLogs(args)
			if err != nil {
				return err
			}
			several := len(logs) > 1 || part.Of > 0
			if part.Of > 0 {
				if logs, err = part.choose(logs, options); err != nil {
					return err
				}
			}
			r, err := reports.start(cmd, several)
			if err != nil {
				return err
			}
			if len(logs) == 0 {
				r.note("No log falls to shard %s.", &part)
				return r.finishEmpty()
			}
			checkAll(r, logs, options)
			return r.finish()
		},
	}
	cmd.Flags().Var(&part, "shard", "check only part `K/N` of the logs, K from 1; merge joins the parts' --json output")
	bindChecking(cmd, &judge)
	reports.bind(cmd.Flags())
	reports.bindKeep(cmd.Flags())
	return cmd
}

// An input is a log that is to be checked.
type input struct {
	path string
	// key is the same wherever the log's folder is mounted.
	key  string
	mark *shardMark
	// err is why the folder at path could not be listed.
	err error
}

func listLogs(args []string) ([]input, error) {
	if i := slices.Index(args, standardStream); i >= 0 && slices.Contains(args[i+1:], standardStream) {
		return nil, errors.New("standard input can be read only once, but - is given twice")
	}
	var logs []input
	for _, arg := range args {
		if info, err := os.Stat(arg); arg == standardStream || err != nil || !info.IsDir() {
			logs = append(logs, input{path: arg, key: filepath.Base(arg)})
			continue
		}
		names, err := checker.FindLogs(arg)
		if err != nil {
			logs = append(logs, input{path: arg, err: err})
		}
		for _, name := range names {
			logs = append(logs, input{path: filepath.Join(arg, name), key: name})
		}
	}
	return logs, nil
}

// checkAll shares the cores among the logs, and reports them in the order given.
func checkAll(r *reporter, logs []input, o checker.Options) {
	// lookAhead lets the other cores work on past one slow log.
	const lookAhead = 256
	// Reading ahead and collecting garbage take cores too. A count of 0 changes nothing.
	runtime.GOMAXPROCS(o.Jobs)
	cores := runtime.GOMAXPROCS(0)
	running := make(chan struct{}, min(cores, len(logs)))
	o.Jobs = cores / cap(running)
	pending := make(chan chan checked, lookAhead)
	go func() {
		defer close(pending)
		for _, log := range logs {
			report := make(chan checked, 1)
			pending <- report
			running <- struct{}{}
			go func() {
				report <- checkInput(r.cmd, log, o, r.htmlDir != "" || r.keepDir != "")
				<-running
			}()
		}
	}()
	for report := range pending {
		r.add(<-report)
	}
}

// checkInput checks one log. If it is a stream that will be needed again, it
// is copied to a temporary file.
func checkInput(cmd *cobra.Command, log input, o checker.Options, neededAgain bool) checked {
	c := checked{Shard: log.mark, options: o}
	info, err := os.Stat(log.path)
	switch {
	case log.err != nil:
		c.Result = invalid(log.path, log.err)
	case log.path != standardStream && (err != nil || info.Mode().IsRegular()):
		if c.Result = checker.Check(cmd.Context(), log.path, o); err == nil {
			c.path = log.path
		}
	default:
		copied := io.Discard
		if neededAgain {
			spool, err := os.CreateTemp("", "stampede-stream-")
			if err != nil {
				c.Result = invalid(log.path, err)
				break
			}
			defer spool.Close()
			copied, c.path, c.temporary = spool, spool.Name(), true
		}
		c.Result = checkStream(cmd, log.path, copied, o)
	}
	return c
}

func checkStream(cmd *cobra.Command, path string, copied io.Writer, o checker.Options) checker.Result {
	stream, err := openInput(cmd, path)
	if err != nil {
		return invalid(path, err)
	}
	defer stream.Close()
	// The first Ctrl-C is for the recorder at the pipe's other end, which then closes its log properly.
	_, stop := interrupt.Context(context.Background())
	defer stop()
	return checker.CheckStream(cmd.Context(), path, io.TeeReader(stream, copied), o)
}

func openInput(cmd *cobra.Command, path string) (io.ReadCloser, error) {
	if path == standardStream {
		return io.NopCloser(cmd.InOrStdin()), nil
	}
	return os.Open(path)
}

func invalid(log string, err error) checker.Result {
	return checker.Result{Log: log, Verdict: checker.Invalid, Reasons: []string{secret.Addresses(err.Error(), os.Args)}}
}
