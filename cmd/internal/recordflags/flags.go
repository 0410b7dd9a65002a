// Package recordflags gives the commands of both programs the flags of a spec.Run.
package recordflags

import (
	"context"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"golang.org/x/term"

	"github.com/stampede/stampede/recorder"
	"github.com/stampede/stampede/spec"
)

// Bind gives cmd the flags of a use, with their completions and --fault list.
func Bind(cmd *cobra.Command, r *spec.Run, use spec.Use) {
	set := pflag.NewFlagSet("", pflag.ContinueOnError)
	set.SortFlags, cmd.Flags().SortFlags = false, false
	r.Bind(set, use)
	cmd.Flags().AddFlagSet(set)
	set.VisitAll(func(f *pflag.Flag) {
		choices := f.Annotations[spec.Choices]
		if f.Name == "fault" {
			for line := range strings.Lines(recorder.FaultHelp()) {
				choices = append(choices, strings.Fields(line)[0])
			}
		}
		if len(choices) > 0 {
			cobra.CheckErr(cmd.RegisterFlagCompletionFunc(f.Name, cobra.FixedCompletions(choices, cobra.ShellCompDirectiveNoFileComp)))
		}
	})
	cmd.PreRun = func(cmd *cobra.Command, _ []string) {
		if strings.EqualFold(r.Fault, "list") {
			cmd.RunE = listFaults
		}
	}
}

func listFaults(cmd *cobra.Command, _ []string) error {
	_, err := io.WriteString(cmd.OutOrStdout(), recorder.FaultHelp())
	return err
}

// ApplyEnvironment gives a block run the defaults that the environment has.
func ApplyEnvironment(flags *pflag.FlagSet, r *spec.Run) error {
	for name, unset := range map[string]bool{"ops": r.Ops == 0 && r.Duration == 0, "workers": r.Workers == 0} {
		variable := "UBLK_LINZ_" + strings.ToUpper(name)
		if value := strings.TrimSpace(os.Getenv(variable)); value != "" && unset {
			if err := flags.Set(name, value); err != nil {
				return fmt.Errorf("%s: %w", variable, err)
			}
		}
	}
	return nil
}

// Progress is standard error if that is a terminal, and otherwise nil.
func Progress() io.Writer {
	if term.IsTerminal(int(os.Stderr.Fd())) {
		return os.Stderr
	}
	return nil
}

// BindServe gives cmd the one flag that only serving has. What it returns serves
// the built-in disk until ctx is cancelled, and prints its address once it is ready.
func BindServe(cmd *cobra.Command, r *spec.Run) func(ctx context.Context) error {
	file := cmd.Flags().String("file", "", "when serving, keep durable data in this `FILE`, so that a restart after SIGKILL recovers it")
	return func(ctx context.Context) error {
		return recorder.Serve(ctx, *r, *file, func(address string) { fmt.Fprintln(cmd.OutOrStdout(), address) })
	}
}
