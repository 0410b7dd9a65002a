package main

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/stampede/stampede/checker"
	"github.com/stampede/stampede/formats"
	"github.com/stampede/stampede/session"
)

func shrinkCommand() *cobra.Command {
	var (
		judge        session.Session
		output, rule string
	)
	cmd := &cobra.Command{
		Use:     "shrink LOG|- -o FILE",
		GroupID: groupLogs,
		Short:   "Cut a failing log down to the few operations that prove the violation",
		Long: `Write the witness of a violation as a log of its own, which breaks the same rule.

The exit code is 0 once it is written, and 2 if the log shows no violation.`,
		Example: `  stampede shrink soak.arrows.zst -o witness.jsonl
  stampede shrink soak.arrows.zst --rule torn -o torn.arrows.zst`,
		Args: arguments(1, 1, "one log"),
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := probeOutput(cmd, output); err != nil {
				return err
			}
			options := judge.CheckOptions()
			c := checkInput(cmd, input{path: args[0]}, options, false)
			if c.Verdict != checker.Violation {
				return errors.Join(checker.WriteText(cmd.ErrOrStderr(), c.Result), errors.New("there is no violation to shrink"))
			}
			f, err := pickFinding(c.Findings, rule)
			if err != nil {
				return err
			}
			witness, err := checker.Shrink(cmd.Context(), c.Result, f, options)
			if err != nil {
				return err
			}
			log, err := formats.NewLogReader(bytes.NewReader(witness))
			if err != nil {
				return err
			}
			defer log.Close()
			if err := writeLog(cmd, output, log); err != nil {
				return err
			}
			fmt.Fprintf(cmd.ErrOrStderr(), "Wrote the %d of %d operations that break the rule %q.\n", len(f.Witness), c.Ops, f.Rule)
			return nil
		},
	}
	bindOutput(cmd, &output)
	bindChecking(cmd, &judge)
	cmd.Flags().StringVar(&rule, "rule", "", "the `NAME` of the finding to shrink (default the first)")
	return cmd
}

func pickFinding(findings []checker.Finding, rule string) (checker.Finding, error) {
	var rules []string
	for _, f := range findings {
		if rule == "" || strings.EqualFold(f.Rule, rule) {
			return f, nil
		}
		rules = append(rules, f.Rule)
	}
	return checker.Finding{}, fmt.Errorf("the log does not break the rule %q: choose from %s", rule, strings.Join(slices.Compact(rules), ", "))
}
