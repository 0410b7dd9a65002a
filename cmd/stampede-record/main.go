// Command stampede-record drives a block device and writes the log that
// `stampede check` decides. It is the one program that may need root, and it
// doubles as the init of the guest.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/stampede/stampede/cmd/internal/interrupt"
	"github.com/stampede/stampede/cmd/internal/recordflags"
	"github.com/stampede/stampede/cmd/internal/version"
	"github.com/stampede/stampede/formats"
	"github.com/stampede/stampede/recorder"
	"github.com/stampede/stampede/recorder/guest/guestinit"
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
	// A reader of the log that goes away must not kill the program before it has removed its device.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)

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
	flags := recordflags.Bind(cmd)
	replay := cmd.Flags().String("replay", "", "send the operations of this `LOG` again, in place of a workload; - is standard input")
	serve := cmd.Flags().Bool("serve", false, "record nothing: serve the built-in disk on --target, ublk or an NBD URI, until stopped")
	agent := cmd.Flags().Bool("agent", false, "be the far end of --via: send what the recorder on standard input and output asks for")
	flags.BindReset()
	flags.BindFile()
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
			return flags.Serve(cmd.Context(), cmd.OutOrStdout())
		}
		return record(cmd.Context(), flags, *replay)
	}
	return cmd
}

func record(ctx context.Context, flags *recordflags.Flags, replayPath string) error {
	o, err := flags.Options()
	if err != nil {
		return err
	}
	if flags.Output == "" {
		return errors.New("name the log with -o, as in -o run.arrows.zst; --help has examples")
	}
	log, err := recordflags.CreateLog(flags.Output)
	if err != nil {
		return err
	}
	if replayPath == "" {
		return errors.Join(recorder.Record(ctx, log, o), log.Close())
	}
	var old formats.Reader
	if replayPath == "-" {
		old, err = formats.NewReader(os.Stdin, formats.ReadOptions{})
	} else {
		old, err = formats.Open(replayPath, formats.ReadOptions{})
	}
	if err == nil {
		defer old.Close()
		err = recorder.Replay(ctx, log, old, o)
	}
	return errors.Join(err, log.Close())
}
