// Command stampede-record drives a block device and writes the log that
// `stampede check` decides. It is the one program that may need root, and it
// doubles as the init of the guest.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/stampede/stampede/cmd/internal/interrupt"
	"github.com/stampede/stampede/cmd/internal/recordflags"
	"github.com/stampede/stampede/cmd/internal/version"
	"github.com/stampede/stampede/formats"
	"github.com/stampede/stampede/internal/logfile"
	"github.com/stampede/stampede/recorder"
	"github.com/stampede/stampede/recorder/guest/guestinit"
	"github.com/stampede/stampede/spec"
)

const (
	exitUsage   = 2
	exitAborted = 3
)

func main() {
	if guestinit.IsInit() {
		guestinit.Main()
	}
	ctx, _ := interrupt.Context(context.Background())
	if err := newCommand().ExecuteContext(ctx); err != nil {
		fmt.Fprintln(os.Stderr, "stampede-record:", err)
		if errors.Is(err, recorder.ErrAborted) {
			os.Exit(exitAborted)
		}
		os.Exit(exitUsage)
	}
}

func newCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "stampede-record -o LOG",
		Short: "Drive a block device from many clients, and log what each asked and got",
		Long: `Drive a block device from many clients, and log what each asked and got.
It judges nothing: give the log to "stampede check", on any machine.

Exit status: 0 recorded, also after Ctrl-C; 2 wrong usage or set-up; 3 the
run ended early, and its log can still be checked.`,
		Example: `  stampede-record -o run.arrows.zst --target mem --fault lost-write --ops 4000
  sudo stampede-record -o run.arrows.zst --target /dev/ublkb0 --overwrite --duration 1m
  stampede-record -o - --target 'nbd+unix:///?socket=d.sock' --overwrite --crashes 10 \
      --server 'nbdkit -f -U d.sock file disk.img' | stampede check -
  stampede-record -o again.arrows.zst --replay run.arrows.zst --target mem
  stampede-record --serve --target 'nbd+unix:///?socket=d.sock' --fault rmw-race`,
		Args:          cobra.NoArgs,
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	cmd.CompletionOptions.DisableDefaultCmd = true
	var run spec.Run
	output := cmd.Flags().StringP("output", "o", "", "write the log to this new `FILE` (NAME.arrows.zst), or - for standard output")
	recordflags.Bind(cmd, &run, spec.Record)
	replay := cmd.Flags().String("replay", "", "send the operations of this `LOG` again, in place of a workload; - is standard input")
	serve := cmd.Flags().Bool("serve", false, "record nothing: serve the built-in disk on --target, ublk or an NBD URI, until stopped")
	agent := cmd.Flags().Bool("agent", false, "be the far end of --via: send what the recorder on standard input and output asks for")
	serveDisk := recordflags.BindServe(cmd, &run)
	// Any template of cobra's, even that of the version, keeps the linker from dropping unused methods: 2 MB.
	showVersion := cmd.Flags().BoolP("version", "v", false, "version for stampede-record")
	for _, name := range []string{"workload", "ops", "duration", "workers", "blocks", "idle", "crashes", "restarts", "snapshots", "migrate"} {
		cmd.MarkFlagsMutuallyExclusive("replay", name)
		cmd.MarkFlagsMutuallyExclusive("serve", name)
	}
	cmd.MarkFlagsMutuallyExclusive("serve", "output")
	cmd.MarkFlagsMutuallyExclusive("file", "output")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		switch {
		case *showVersion:
			_, err := fmt.Fprintln(cmd.OutOrStdout(), "stampede-record", version.String())
			return err
		case *agent && term.IsTerminal(int(os.Stdin.Fd())):
			return errors.New("--agent speaks to a recorder, and not through a terminal: give --via to `stampede run`, without ssh's -t")
		case *agent:
			return recorder.Agent(cmd.Context(), os.Stdin, os.Stdout)
		case *serve:
			return serveDisk(cmd.Context())
		case *output == "":
			return errors.New("name the log with -o, as in -o run.arrows.zst; --help has examples")
		case *replay == "":
			if err := recordflags.ApplyEnvironment(cmd.Flags(), &run); err != nil {
				return err
			}
		}
		return record(cmd.Context(), run, *replay, *output)
	}
	return cmd
}

func record(ctx context.Context, run spec.Run, replayPath, output string) (err error) {
	r, log := recorder.Recorder{Progress: recordflags.Progress()}, os.Stdout
	if output != "-" {
		if log, err = logfile.CreateRecording(output); err != nil {
			return err
		}
		defer func() { err = errors.Join(err, logfile.Close(log)) }()
		r.Outputs = []string{output}
	} else if term.IsTerminal(int(log.Fd())) {
		return errors.New("a log is not for a terminal: pipe it into `stampede check -`, or give -o a file")
	}
	if replayPath == "" {
		return r.Record(ctx, log, run)
	}
	input := os.Stdin
	if replayPath != "-" {
		if input, err = os.Open(replayPath); err != nil {
			return err
		}
		defer input.Close()
	}
	old, err := formats.NewReader(input, formats.ReadOptions{})
	if err != nil {
		return err
	}
	defer old.Close()
	r.Inputs = []string{input.Name()}
	return r.Replay(ctx, log, old, run)
}
