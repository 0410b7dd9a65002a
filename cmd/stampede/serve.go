package main

import (
	"github.com/spf13/cobra"

	"github.com/stampede/stampede/cmd/internal/interrupt"
	"github.com/stampede/stampede/cmd/internal/recordflags"
	"github.com/stampede/stampede/spec"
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
		Args: noArguments("give the address after --target"),
	}
	var r spec.Run
	recordflags.Bind(cmd, &r, spec.Serve)
	serve := recordflags.BindServe(cmd, &r)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		ctx, stop := interrupt.Context(cmd.Context())
		defer stop()
		return serve(ctx)
	}
	return cmd
}
