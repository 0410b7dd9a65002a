package main

import (
	"context"
	"io"

	"github.com/spf13/cobra"

	"github.com/stampede/stampede/cmd/internal/recordflags"
	"github.com/stampede/stampede/recorder"
)

func runCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "run",
		GroupID: groupTest,
		Short:   "Drive a block device with concurrent clients, and check it as it goes",
		Long: `Drive a block device, a file or an NBD server with concurrent clients, and check the log
while it is recorded. The run stops soon after the first violation. Ctrl-C ends it properly.

The default target is the built-in disk behind a real ublk device, which needs root and the
ublk driver, or --vm. Any other target is overwritten, and needs --overwrite to say so.`,
		Example: `  stampede run --vm
  stampede run --target mem --fault lost-write --ops 4000
  stampede run --target nbd://localhost/scratch --overwrite --duration 10m -o soak.arrows.zst
  stampede run --target 'nbd+unix:///?socket=nbd.sock' --overwrite --server './my-server nbd.sock' --crashes 10
  stampede run --vm --copy ./my-server --server ./my-server --target /dev/ublkb0 --overwrite`,
		Args: arguments(0, 0, "only flags, such as --target"),
	}
	var (
		live liveFlags
		vm   vmFlags
	)
	recording := recordflags.Bind(cmd)
	live.bindBlock(cmd)
	vm.bind(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		o, err := recording.Options()
		if err != nil {
			return err
		}
		live.output = recording.Output
		o.Outputs = live.outputs()
		if vm.prepare(cmd, &o); vm.wanted(cmd) {
			return live.recordAndCheck(cmd, vm.recorder(cmd, recording.Args()))
		}
		return live.recordAndCheck(cmd, func(ctx context.Context, log io.Writer) error { return recorder.Record(ctx, log, o) })
	}
	return cmd
}
