package main

import (
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/stampede/stampede/spec"
)

// groupFlags lists each command's flags in the order of their binding, and a long list under headings.
func groupFlags(root *cobra.Command) {
	for _, cmd := range root.Commands() {
		cmd.Flags().SortFlags = false
	}
	cobra.AddTemplateFunc("grouped", groupedUsages)
	root.SetUsageTemplate(strings.Replace(root.UsageTemplate(), ".LocalFlags.FlagUsages", "grouped .LocalFlags", 1))
}

// refuseUnknownTopics makes help on a command that does not exist a usage error.
func refuseUnknownTopics(root *cobra.Command) {
	root.InitDefaultHelpCmd()
	for _, cmd := range root.Commands() {
		if cmd.Name() == "help" {
			cmd.Args = func(_ *cobra.Command, topic []string) error {
				_, _, err := root.Find(topic)
				return err
			}
		}
	}
}

func groupedUsages(flags *pflag.FlagSet) string {
	const shortList = 12
	var all []*pflag.Flag
	flags.VisitAll(func(f *pflag.Flag) {
		if f.Name != "help" {
			all = append(all, f)
		}
	})
	if len(all) <= shortList {
		return flags.FlagUsages()
	}
	var text strings.Builder
	group, heading := &pflag.FlagSet{}, ""
	for _, f := range all {
		if own := f.Annotations[spec.Heading]; own != nil && own[0] != heading {
			text.WriteString(group.FlagUsages() + "\n" + own[0] + ":\n")
			group, heading = &pflag.FlagSet{}, own[0]
		}
		group.AddFlag(f)
	}
	return text.String() + group.FlagUsages()
}
