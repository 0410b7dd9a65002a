package main

import (
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/stampede/stampede/checker"
	"github.com/stampede/stampede/formats"
	"github.com/stampede/stampede/internal/logfile"
	"github.com/stampede/stampede/internal/replaylog"
	"github.com/stampede/stampede/spec"
)

// A givenFlag is one flag of a command line, under its long name.
type givenFlag struct {
	name, value string
	isSwitch    bool
}

// givenFlags lists the flags of args that one of sets knows, and sets none of them.
func givenFlags(args []string, sets ...*pflag.FlagSet) (given []givenFlag) {
	known := pflag.NewFlagSet("", pflag.ContinueOnError)
	known.ParseErrorsAllowlist.UnknownFlags, known.Usage = true, func() {}
	for _, set := range sets {
		known.AddFlagSet(set)
	}
	// The flags before an error are still worth having.
	_ = known.ParseAll(args, func(f *pflag.Flag, value string) error {
		given = append(given, givenFlag{f.Name, value, f.NoOptDefVal != ""})
		return nil
	})
	return given
}

// notRepeated are the flags that say what becomes of one run, and not what it does.
var notRepeated = []string{"output", "json", "verbose", "html", "junit", "keep", "keep-all", "allow-inconclusive", "repeat", "time", "program", "bundle", "bisect", "seed", "help"}

// flagsFor spells out those of given that a command takes.
func flagsFor(command *pflag.FlagSet, given []givenFlag) (words []string) {
	for _, f := range given {
		switch {
		case command.Lookup(f.name) == nil || slices.Contains(notRepeated, f.name):
		case f.isSwitch && f.value == "true":
			words = append(words, "--"+f.name)
		case f.isSwitch:
			words = append(words, "--"+f.name+"="+f.value)
		default:
			words = append(words, "--"+f.name, f.value)
		}
	}
	return words
}

// rerunCommands are the command lines that take a block log further. They are
// only ever shown. line is the one that made the log. log is where the whole log lies, or empty if that is not known.
func rerunCommands(root *cobra.Command, c checked, line []string, log string) (commands []checker.Command) {
	h := c.Header
	if h.Model != formats.ModelBlock || h.RunID == "" {
		return nil
	}
	flags := map[string]*pflag.FlagSet{}
	for _, cmd := range root.Commands() {
		flags[cmd.Name()] = cmd.Flags()
	}
	given := recordingFlags(c, line, flags["run"], flags["replay"])
	add := func(purpose, command string, log []string, more ...string) {
		words := slices.Concat([]string{"stampede", command}, log, flagsFor(flags[command], given))
		if h.Seed != 0 {
			words = append(words, "--seed", strconv.FormatUint(h.Seed, 10))
		}
		commands = append(commands, checker.Command{Purpose: purpose, Words: append(words, more...)})
	}
	if strings.HasPrefix(log, "-") {
		log = "." + string(filepath.Separator) + log
	}
	if log != "" && h.Settings.Witness == "" && len(given) > 0 {
		if c.Verdict != checker.Violation {
			add("Send the same requests again", "replay", []string{log})
		} else {
			// A race need not come back at the first try.
			purpose := "Send the same requests again, and count the failures"
			if s := h.Settings; (spec.Run{Target: h.Target}).External() && s.ResetCommand == "" && !s.Guest {
				purpose += "; the volume is used now, so add a --reset-cmd that makes it fresh"
			}
			add(purpose, "replay", []string{log}, "--repeat", "5")
			if recipe, _ := replaylog.RecipeOf(h); recipe.From == "" {
				add("Cut the run down to a few requests that still fail", "reduce", []string{log}, "-o", "small"+logfile.Suffix)
			}
		}
	}
	replayed := h.Workload == spec.Replayed || h.Settings.ReducedFrom != ""
	if len(h.Command) > 0 && !replayed {
		add("Record a new run with the same seed", "run", nil)
	}
	return commands
}

// recordingFlags are those that made a log, and those that its check needs.
func recordingFlags(c checked, line []string, known ...*pflag.FlagSet) []givenFlag {
	h := c.Header
	given := givenFlags(line, known...)
	add := func(name, value string, isSwitch bool) {
		if value != "" && value != "false" && !slices.ContainsFunc(given, func(f givenFlag) bool { return f.name == name }) {
			given = append(given, givenFlag{name, value, isSwitch})
		}
	}
	if h.Settings.Plan == "" {
		// A guest's target must not be looked for on the host.
		add("vm", strconv.FormatBool(h.Settings.Guest), true)
		if builtIn := h.Target == spec.TargetMem || h.Target == spec.TargetUblk; builtIn || len(h.Command) > 0 {
			add("target", h.Target, false)
			add("fault", h.Fault, false)
		}
	}
	if c.commandLine == nil {
		add("contract", string(c.options.Contract), false)
		add("allow-unstable", strconv.FormatBool(c.options.AllowUnstable), true)
		add("allow-unzeroed", strconv.FormatBool(c.options.AllowUnzeroed), true)
	}
	return given
}
