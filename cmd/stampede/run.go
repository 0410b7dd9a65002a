package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/stampede/stampede/spec"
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
		Example: `  stampede run --plan linux/raid5
  stampede run --vm
  stampede run --target mem --fault lost-write --ops 4000
  stampede run --target nbd://localhost/scratch --overwrite --duration 10m -o soak.arrows.zst
  stampede run --target 'nbd+unix:///?socket=nbd.sock' --overwrite --server './my-server nbd.sock' --crashes 10
  stampede run --vm --copy ./my-server --server ./my-server --target /dev/ublkb0 --overwrite`,
		Args: noArguments("give a plan after --plan, and a command as one quoted word"),
	}
	bindLive(cmd, spec.Record, func(ctx context.Context, l *live, _ []string) error { return l.once(ctx, l.Record) })
	return cmd
}
