package main

import (
	"github.com/spf13/cobra"

	"github.com/stampede/stampede/cmd/internal/recordflags"
)

func serveCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "serve",
		GroupID: groupTest,
		Short:   "Serve the built-in disk, faulty or not, for other tools to test",
		Long: `Serve the built-in disk over NBD or ublk until Ctrl-C, and print its address once it is ready.
With --fault, this shows what another testing tool makes of a known bug.`,
		Example: `  stampede serve --target 'nbd+unix:///?socket=disk.sock' --fault torn-write
  sudo stampede serve --target ublk --size 1GiB`,
		Args: arguments(0, 0, "only flags, such as --target"),
	}
	serving := recordflags.BindServe(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		ctx, stop := untilInterrupt(cmd.Context())
		defer stop()
		return serving.Serve(ctx, cmd.OutOrStdout())
	}
	return cmd
}
