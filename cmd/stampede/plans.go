package main

import (
	"errors"
	"fmt"
	"text/tabwriter"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/stampede/stampede/internal/text"
	"github.com/stampede/stampede/spec"
	"github.com/stampede/stampede/spec/plan"
)

func plansCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "plans [NAME]",
		GroupID: groupTest,
		Short:   "List the shipped plans, or print one",
		Long: `List the shipped plans, or print one. A plan is a run in a TOML file: each key is a flag's
name, and [vary] lists the values that --set and a hunt choose from.`,
		Example: `  stampede plans
  stampede plans qemu/qcow2 > mine.toml
  stampede run --plan mine.toml`,
		Args:      arguments(0, 1, "at most one plan"),
		ValidArgs: plan.Names(),
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) == 1 {
				p, err := plan.Load(args[0])
				if err == nil {
					_, err = fmt.Fprint(cmd.OutOrStdout(), text.Lines(p.Text))
				}
				return err
			}
			table := tabwriter.NewWriter(cmd.OutOrStdout(), 0, 0, 2, ' ', 0)
			for _, name := range plan.Names() {
				p, err := plan.Load(name)
				if err != nil {
					return err
				}
				fmt.Fprintf(table, "%s\t%s\n", name, p.Summary)
			}
			return table.Flush()
		},
	}
}

// planFlags choose a plan, and its variables.
type planFlags struct {
	name string
	sets []string
}

func (f *planFlags) bind(cmd *cobra.Command) {
	cmd.Flags().StringVar(&f.name, "plan", "", "take the flags that are not given from this TOML file, or the shipped plan of this `NAME`")
	cmd.Flags().StringArrayVar(&f.sets, "set", nil, "choose one of the plan's variables, as `NAME=VALUE`; may be repeated")
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc("plan", cobra.FixedCompletions(plan.Names(), cobra.ShellCompDirectiveDefault)))
}

func (f *planFlags) apply(cmd *cobra.Command, r *spec.Run, use spec.Use) error {
	if !cmd.Flags().Changed("plan") {
		if len(f.sets) > 0 {
			return usageError(cmd, errors.New("--set needs --plan"))
		}
		return nil
	}
	p, err := plan.Load(f.name)
	if err != nil {
		return err
	} else if p.SQL() && use != spec.RecordSQL {
		return fmt.Errorf("plan %s is for a database: give it to `stampede sql`", f.name)
	} else if err := checkPlan(p, use == spec.RecordSQL); err != nil {
		return err
	}
	if err := p.CheckNeeds(); err != nil {
		return err
	}
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	cmd.Flags().VisitAll(func(flag *pflag.Flag) {
		// The plan's log is what a replay reads.
		if flag.Name != "output" || use != spec.Replay {
			flags.AddFlag(flag)
		}
	})
	return p.Apply(r, flags, f.sets)
}

// checkPlan holds a plan to the flags of all the commands that take it.
func checkPlan(p *plan.Plan, sql bool) error {
	if sql {
		return p.Check(sqlCommand().Flags())
	}
	flags := runCommand().Flags()
	flags.AddFlagSet(reduceCommand().Flags())
	return p.Check(flags)
}
