//go:build linux

// Bench measures Stampede: its speed beside a peer in the same run, and how often it catches a bug.
//
//	go run ./bench NAME [flags]
//
// Run it from the root of the checkout, after `make build`. Without a name it lists the benchmarks.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"slices"

	"github.com/stampede/stampede/recorder/guest/guestinit"
)

// benchmark is one subcommand. It defines its flags, and returns what runs once they are parsed.
type benchmark struct {
	name, operands, summary string
	define                  func(*flag.FlagSet) runner
}

// runner is given an empty folder, which is kept if it fails.
type runner func(ctx context.Context, dir string) error

var benchmarks = []benchmark{
	{"races", "", "the races that mixed makes in a second, beside basic's", racesBenchmark},
	{"recorder", "", "the recorder's rate beside fio's, and its allocations, memory and log", recorderBenchmark},
	{"agent", "", "the rate through agents, beside the direct one", agentBenchmark},
	{"memory", "", "the recorder's memory with every action, in a short run and a long one", memoryBenchmark},
	{"guest", "", "a guest's power cut beside a cold boot, and its agent's rate beside fio's", guestBenchmark},
	{"hunt", "", "where a hunt's time goes", huntBenchmark},
	{"checker", "", "the checker on block logs, beside porcupine and beside decoding alone", checkerBenchmark},
	{"text", "", "the checker on long text histories, beside decoding alone", textBenchmark},
	{"etcd", "", "the checker on porcupine's Jepsen histories, beside porcupine", etcdBenchmark},
	{"ublk", "[PEER...]", "the ublk server beside the loop driver, in a guest", ublkBenchmark},
	{"sql", "", "the commit rate of `stampede sql`, beside pgbench's", sqlBenchmark},
	{"storage-speed", "", "nbdkit's rate under --storage, beside that on the bare folder", storageSpeedBenchmark},
	{"power", "[FAULT...]", "how often and how soon mixed, basic and fio catch each built-in fault", powerBenchmark},
	{"storage", "[SERVER...]", "what --storage catches, and whether it accuses a correct server", storageBenchmark},
	{"suspects", "[BUG...]", "how often a finding shows the request that caused it", suspectsBenchmark},
	{"reduce", "[BUG...]", "the way from a default run to a reproducer", reduceBenchmark},
}

func main() {
	if guestinit.IsInit() {
		guestinit.Main()
	}
	chosen := slices.IndexFunc(benchmarks, func(b benchmark) bool { return len(os.Args) > 1 && b.name == os.Args[1] })
	if chosen < 0 {
		fmt.Fprintln(os.Stderr, "Usage: go run ./bench NAME [flags]")
		for _, b := range benchmarks {
			fmt.Fprintf(os.Stderr, "  %-22s %s\n", b.name+" "+b.operands, b.summary)
		}
		os.Exit(2)
	}
	if err := benchmarks[chosen].run(os.Args[2:]); err != nil {
		fmt.Fprintf(os.Stderr, "bench %s: %v\n", os.Args[1], err)
		os.Exit(1)
	}
}

func (b benchmark) run(args []string) error {
	flags := flag.NewFlagSet(b.name, flag.ExitOnError)
	binDir := flags.String("bin", "bin", "the `folder` of stampede and stampede-record")
	run := b.define(flags)
	_ = flags.Parse(args) // it exits on an error
	if b.operands == "" && flags.NArg() > 0 {
		return fmt.Errorf("%q is not a flag", flags.Arg(0))
	}
	bin, err := filepath.Abs(*binDir)
	if err != nil {
		return err
	}
	if err := addToPath(bin); err != nil {
		return err
	}
	dir, err := os.MkdirTemp("", "stampede-bench-")
	if err != nil {
		return err
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	if err = run(ctx, dir); err == nil || ctx.Err() != nil {
		return errors.Join(ctx.Err(), os.RemoveAll(dir))
	}
	if notEmpty := os.Remove(dir); notEmpty != nil {
		return fmt.Errorf("%w\nIts files are in %s", err, dir)
	}
	return err
}

func addToPath(folder string) error {
	return os.Setenv("PATH", folder+string(os.PathListSeparator)+os.Getenv("PATH"))
}
