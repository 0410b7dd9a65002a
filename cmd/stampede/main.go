// Stampede tests whether a block device or a database loses data under
// concurrency. This program holds everything that needs no privilege; see
// `stampede help`.
package main

import (
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/spf13/cobra"

	"github.com/stampede/stampede/checker"
	"github.com/stampede/stampede/cmd/internal/version"
	"github.com/stampede/stampede/internal/secret"
)

// The groups of commands in the help.
const (
	groupTest = "test"
	groupLogs = "logs"
)

func main() { os.Exit(execute(rootCommand())) }

func rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "stampede",
		Short: "Find out whether a block device or a database loses data under concurrency",
		Long: `Stampede records what concurrent clients asked of a block device or a database and
what they got back, then decides whether a correct system could have given those answers.

Exit codes: 0 pass, 1 violation, 2 invalid input or set-up, 3 inconclusive.`,
		Example: `  stampede run --target mem --fault lost-write --ops 4000    see a finding, with no set-up
  stampede run --vm                                          a real ublk device, without root
  stampede run --target nbd://localhost/scratch --overwrite  your own server
  stampede check logs/ --html report/                        logs that were recorded elsewhere`,
		Version:           version.String(),
		SilenceErrors:     true,
		SilenceUsage:      true,
		PersistentPreRunE: refuseMisplacedPasswords,
	}
	cobra.EnableCommandSorting = false
	root.SetVersionTemplate("stampede {{.Version}}\n")
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error { return usageError(cmd, withoutValue(err)) })
	root.AddGroup(&cobra.Group{ID: groupTest, Title: "Test a system:"}, &cobra.Group{ID: groupLogs, Title: "Work with logs:"})
	root.AddCommand(runCommand(), sqlCommand(), huntCommand(), plansCommand(), replayCommand(), reduceCommand(), serveCommand(), checkCommand(), convertCommand(), shrinkCommand(), mergeCommand())
	groupFlags(root)
	refuseUnknownTopics(root)
	return root
}

// A verdictError ends the program with a verdict's exit code, after the reports have explained it.
type verdictError checker.Verdict

func (e verdictError) Error() string { return string(e) }

// exitCodes holds every verdict but a pass. Any other error counts as invalid.
var exitCodes = map[checker.Verdict]int{checker.Violation: 1, checker.Invalid: 2, checker.Inconclusive: 3}

func execute(root *cobra.Command) (exitCode int) {
	cmd, err := root.ExecuteC()
	if err == nil {
		return 0
	}
	if verdict, ok := errors.AsType[verdictError](err); ok {
		return exitCodes[checker.Verdict(verdict)]
	} else if code, ok := errors.AsType[bisectError](err); ok {
		return int(code)
	}
	complain(root, err)
	reportFailure(cmd, os.Args[1:], err)
	if slices.Contains(os.Args[1:], "--bisect") {
		// To git, 2 would blame the commit.
		return int(errBisectSkip)
	}
	return exitCodes[checker.Invalid]
}

func complain(cmd *cobra.Command, err error) {
	fmt.Fprintln(cmd.ErrOrStderr(), "stampede:", secret.Addresses(err.Error(), os.Args))
}

func usageError(cmd *cobra.Command, err error) error {
	return fmt.Errorf("%w\nSee `%s --help`", err, cmd.CommandPath())
}

// arguments accepts from least to most arguments, and otherwise says what is wanted.
func arguments(least, most int, wanted string) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if len(args) < least || len(args) > most {
			return usageError(cmd, fmt.Errorf("%s takes %s, but was given %d arguments", cmd.Name(), wanted, len(args)))
		}
		return nil
	}
}

// noArguments does not repeat what it refuses, which may be a part of a command or a DSN.
func noArguments(advice string) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if len(args) > 0 {
			return usageError(cmd, fmt.Errorf("%s takes only flags: %s", cmd.Name(), advice))
		}
		return nil
	}
}
