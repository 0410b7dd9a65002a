// Package recordflags gives both programs the same flags for recording.
package recordflags

import (
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"golang.org/x/term"

	"github.com/stampede/stampede/recorder"
)

// Flags holds the values of one command's recording flags.
type Flags struct {
	// Output is the log's path, "-" for standard output, or empty.
	Output string

	command *cobra.Command
	// set holds the flags that Args passes on.
	set     *pflag.FlagSet
	options recorder.Options
	file    string
}

// Bind gives cmd all the flags for recording.
func Bind(cmd *cobra.Command) *Flags {
	return bind(cmd, (*Flags).output, (*Flags).target, (*Flags).workload, (*Flags).disk)
}

// BindTarget gives cmd the flags for a replay, which takes its workload from a log.
func BindTarget(cmd *cobra.Command) *Flags {
	return bind(cmd, (*Flags).output, (*Flags).target, (*Flags).reset, (*Flags).disk)
}

// BindServe gives cmd the flags for serving the built-in disk.
func BindServe(cmd *cobra.Command) *Flags {
	f := bind(cmd, (*Flags).disk, func(f *Flags) {
		f.set.StringVar(&f.options.Target, "target", "", "where to serve: ublk (the default) or an NBD `URI`")
	})
	f.BindFile()
	return f
}

// BindFile adds the one flag that only serving has.
func (f *Flags) BindFile() {
	f.command.Flags().StringVar(&f.file, "file", "", "when serving, keep durable data in this `FILE`, so that a restart after SIGKILL recovers it")
}

func bind(cmd *cobra.Command, groups ...func(*Flags)) *Flags {
	f := &Flags{command: cmd, set: pflag.NewFlagSet("", pflag.ContinueOnError)}
	f.set.SortFlags, cmd.Flags().SortFlags = false, false
	for _, group := range groups {
		group(f)
	}
	cmd.Flags().AddFlagSet(f.set)
	for name, choices := range map[string][]string{
		"workload": {"basic", "mixed"}, "contract": {"linearizable", "regular"}, "fault": faultNames(), "snapshot-holds": {"flushed", "acknowledged"},
		"skip": {"zero", "discard", "flush", "fua", "extents"}, "storage-faults": {"power", "delay", "errors", "full", "names"},
	} {
		if f.set.Lookup(name) != nil {
			cobra.CheckErr(cmd.RegisterFlagCompletionFunc(name, cobra.FixedCompletions(choices, cobra.ShellCompDirectiveNoFileComp)))
		}
	}
	cmd.PreRun = func(cmd *cobra.Command, _ []string) {
		if strings.EqualFold(f.options.Fault, "list") {
			cmd.RunE = listFaults
		}
	}
	return f
}

func listFaults(cmd *cobra.Command, _ []string) error {
	_, err := io.WriteString(cmd.OutOrStdout(), recorder.FaultHelp())
	return err
}

func faultNames() (names []string) {
	for line := range strings.Lines(recorder.FaultHelp()) {
		names = append(names, strings.Fields(line)[0])
	}
	return names
}

func (f *Flags) output() {
	f.command.Flags().StringVarP(&f.Output, "output", "o", "", "write the log to this new `FILE` (NAME.arrows.zst), or - for standard output")
}

func (f *Flags) target() {
	o := &f.options
	f.set.StringVar(&o.Target, "target", "", "what to test: ublk (the default) or mem for the built-in disk, a block device, a file, an NBD URI or vhost-user:SOCKET")
	f.set.BoolVar(&o.Overwrite, "overwrite", false, "allow the data on your target to be destroyed")
	f.set.Var((*Size)(&o.OffsetBytes), "offset", "touch nothing before this offset, such as 1GiB")
	f.set.Var((*extent)(&o.LengthBytes), "length", "touch no more than this from the offset (default: all the rest)")
	f.set.StringVar((*string)(&o.Contract), "contract", "", "linearizable (the default for the built-in disk) or regular (for your target)")
	f.set.Var((*text)(&o.Base), "base", "the volume starts as this raw image: a `FILE`, or zeros")
	f.set.Var((*list)(&o.Skip), "skip", "leave out any of zero,discard,flush,fua,extents")
	f.set.StringArrayVar(&o.Also, "also", nil, "another `TARGET` that is the same volume; may be repeated")
	f.set.StringArrayVar(&o.Via, "via", nil, "reach the target through \"`COMMAND` stampede-record --agent\", such as 'ssh host1'; one for each host")
	f.set.Var((*count)(&o.Connections), "connections", "most NBD connections, where the server allows several (default 4)")
	f.set.BoolVar(&o.SimpleReplies, "simple-replies", false, "do not ask an NBD server for structured replies")
	f.set.Var((*period)(&o.IOTimeout), "io-timeout", "end the run when a request hangs for this long (default 30s)")
	BindServer(f.set, Server{
		Command: &o.Server, CrashCommand: &o.CrashCommand, RecoverCommand: &o.RecoverCommand, AllowServed: &o.AllowServed,
		During: &o.During, Storage: &o.Storage, StorageFaults: &o.StorageFaults, StartTimeout: &o.StartTimeout,
	})
	f.set.Var((*text)(&o.SnapshotCommand), "snapshot-cmd", "take a snapshot under load with this `COMMAND`, whose last line is the copy's path or URI")
	f.set.StringVar((*string)(&o.SnapshotHolds), "snapshot-holds", "", "the `WRITES` that a snapshot must hold: flushed (the default) or acknowledged")
}

// BindReset adds the flag that only a replay has.
func (f *Flags) BindReset() {
	f.reset()
	f.command.Flags().AddFlagSet(f.set)
}

func (f *Flags) reset() {
	f.set.Var((*text)(&f.options.ResetCommand), "reset-cmd", "before each replay, make the volume fresh with this `COMMAND`")
}

func (f *Flags) workload() {
	o := &f.options
	f.set.StringVar(&o.Workload, "workload", "", "basic (the default for the built-in disk) or mixed (for your target, and with any action or base)")
	f.set.Var((*bigCount)(&o.Ops), "ops", "operations to send (default: $UBLK_LINZ_OPS, or 200 for basic)")
	f.set.Var((*period)(&o.Duration), "duration", "time to run, in place of --ops (default for mixed: 10s)")
	f.set.Var((*count)(&o.Workers), "workers", "most requests in flight (default: $UBLK_LINZ_WORKERS, or 4 for basic; for mixed 16, with spells of up to 256)")
	f.set.Var((*bigCount)(&o.Blocks), "blocks", "use only this many blocks of 4 KiB (default for basic: 64)")
	f.set.Var((*period)(&o.Idle), "idle", "pause once for this long, in place of the pauses that mixed chooses")
	BindOutages(f.set, &o.Crashes, &o.Restarts)
	f.set.Var((*count)(&o.Snapshots), "snapshots", "take so many snapshots (default with --snapshot-cmd: 5); the built-in disk takes its own")
	f.set.BoolVar(&o.Act, "migrate", false, "migrate the built-in disk again and again under load")
}

func (f *Flags) disk() {
	o := &f.options
	f.set.Uint64Var(&o.Seed, "seed", 0, "seed `N` of the workload and the fault (default: random)")
	f.set.StringVar(&o.Fault, "fault", "", "give the built-in disk the fault `NAME`[:KEY=VALUE,...]; --fault list shows them")
	f.set.Var((*extent)(&o.SizeBytes), "size", "size of the built-in disk, which is sparse (default 256GiB; for basic, its blocks; with --base, the image's)")
	f.set.Var((*Size)(&o.SectorBytes), "sector", "sector size of the built-in disk (default 512)")
	f.set.BoolVar(&o.WriteCache, "write-cache", false, "give the built-in disk a volatile write cache")
}

// applyEnvironment sets the flags that have a default in the environment.
func (f *Flags) applyEnvironment() error {
	for _, name := range []string{"ops", "workers"} {
		variable := "UBLK_LINZ_" + strings.ToUpper(name)
		value := strings.TrimSpace(os.Getenv(variable))
		if flag := f.set.Lookup(name); value == "" || flag == nil || flag.Changed || name == "ops" && f.set.Changed("duration") {
			continue
		}
		if err := f.set.Set(name, value); err != nil {
			return fmt.Errorf("%s: %w", variable, err)
		}
	}
	return nil
}

// Options returns what the parsed flags and the environment ask for.
func (f *Flags) Options() (recorder.Options, error) {
	err := f.applyEnvironment()
	o := f.options
	o.Command = append([]string{filepath.Base(os.Args[0])}, os.Args[1:]...)
	if f.Output != "-" {
		o.LogPath = f.Output
	}
	if term.IsTerminal(int(os.Stderr.Fd())) {
		o.Progress = os.Stderr
	}
	return o, err
}

// Args returns the flags that were set, without -o, for a stampede-record that
// runs elsewhere. After Options they include those from the environment.
func (f *Flags) Args() (args []string) {
	f.set.VisitAll(func(flag *pflag.Flag) {
		if !flag.Changed {
			return
		}
		values := []string{flag.Value.String()}
		if repeated, ok := flag.Value.(pflag.SliceValue); ok {
			values = repeated.GetSlice()
		}
		for _, value := range values {
			args = append(args, "--"+flag.Name+"="+value)
		}
	})
	return args
}

// Serve serves the built-in disk until ctx is cancelled, and prints its address once it is ready.
func (f *Flags) Serve(ctx context.Context, stdout io.Writer) error {
	o, err := f.Options()
	if err != nil {
		return err
	}
	return recorder.Serve(ctx, o, f.file, func(address string) { fmt.Fprintln(stdout, address) })
}
