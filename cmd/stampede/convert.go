package main

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/stampede/stampede/checker"
	"github.com/stampede/stampede/formats"
)

func convertCommand() *cobra.Command {
	var (
		options checker.Options
		output  string
	)
	cmd := &cobra.Command{
		Use:     "convert LOG|- -o FILE",
		GroupID: groupLogs,
		Short:   "Turn a log or a Jepsen history into JSON Lines or compressed Arrow",
		Long: `Turn a log or a Jepsen history into JSON Lines or compressed Arrow, without loss.

A log that is cut off is converted as far as it goes, stays cut off, and gives exit code 3.`,
		Example: `  stampede convert run.arrows.zst -o - | less
  stampede convert history.edn --model cas-register -o history.arrows.zst`,
		Args: arguments(1, 1, "one log"),
		RunE: func(cmd *cobra.Command, args []string) error {
			in, err := openInput(cmd, args[0])
			if err != nil {
				return err
			}
			defer in.Close()
			log, err := formats.NewReader(in, readOptions(options))
			if err != nil {
				return fmt.Errorf("%s: %w", args[0], err)
			}
			defer log.Close()
			err = writeLog(cmd, output, log)
			if keys := formats.IgnoredKeys(log); len(keys) > 0 {
				complain(cmd, fmt.Errorf("%s: these keys were ignored, and are not in the copy: %q", args[0], keys))
			}
			if errors.Is(err, formats.ErrCut) {
				complain(cmd, fmt.Errorf("%s: %w, and so is its copy", args[0], err))
				return verdictError(checker.Inconclusive)
			} else if err != nil {
				return fmt.Errorf("convert %s: %w", args[0], err)
			}
			return nil
		},
	}
	bindOutput(cmd, &output)
	bindReading(cmd, &options)
	return cmd
}
