//go:build linux

package main

// `stampede check` is timed as a whole process that reads its log from disk.

import (
	"cmp"
	"context"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"
	"time"
)

func checkerBenchmark(flags *flag.FlagSet) runner {
	soakOps := flags.Int("soak", 100_000_000, "the operations in the longest log")
	mixedFor := flags.Duration("mixed", 5*time.Second, "how long to record the mixed workload")
	keep := flags.String("keep", "", "leave the logs in this `folder`")
	peer := flags.String("peer", "", "run only this peer, on the log of -log")
	log := flags.String("log", "", "the `file` for -peer")
	return func(_ context.Context, dir string) error {
		if *peer != "" {
			return runPeer(*peer, *log)
		}
		b := &checkerBench{dir: cmp.Or(*keep, dir)}
		b.million()
		b.actions()
		b.soak(*soakOps)
		b.mixed(*mixedFor)
		b.repeated()
		return b.err
	}
}

// cost is the median of some runs of one command.
type cost struct {
	time time.Duration
	mib  float64
}

func (c cost) String() string { return fmt.Sprintf("%7.3f s %6.0f MiB", c.time.Seconds(), c.mib) }

func (c cost) over(other cost) float64 { return c.time.Seconds() / other.time.Seconds() }

// checkerBench keeps the first error, after which it does nothing.
type checkerBench struct {
	dir string
	err error
}

func (b *checkerBench) log(name string, h blockHistory) string {
	path := filepath.Join(b.dir, name+".arrows.zst")
	if b.err == nil {
		b.err = h.write(path)
	}
	return path
}

// measure takes turns between the commands, so that a busy moment does not fall on one of them.
// Each must succeed, and one that prints only a duration is taken at its word.
func (b *checkerBench) measure(rounds int, commands ...[]string) []cost {
	runs := make([][]cost, len(commands))
	for i := 0; i < rounds*len(commands) && b.err == nil; i++ {
		args := commands[i%len(commands)]
		cmd := exec.Command(args[0], args[1:]...)
		cmd.Stderr = os.Stderr
		start := time.Now()
		out, err := cmd.Output()
		if err != nil {
			b.err = fmt.Errorf("%s: %w\n%s", cmd, err, out)
			break
		}
		elapsed := time.Since(start)
		stated, _ := time.ParseDuration(string(out))
		peakKiB := cmd.ProcessState.SysUsage().(*syscall.Rusage).Maxrss
		runs[i%len(commands)] = append(runs[i%len(commands)], cost{cmp.Or(stated, elapsed), float64(peakKiB) / 1024})
	}
	medians := make([]cost, len(commands))
	for i := 0; i < len(commands) && b.err == nil; i++ {
		slices.SortFunc(runs[i], func(x, y cost) int { return cmp.Compare(x.time, y.time) })
		medians[i] = runs[i][rounds/2]
	}
	return medians
}

func (b *checkerBench) printf(format string, args ...any) {
	if b.err == nil {
		fmt.Printf(format+"\n", args...)
	}
}

func checkCommand(log string, flags ...string) []string {
	return append([]string{"stampede", "check", log}, flags...)
}

func asPeer(name, log string) []string {
	return []string{os.Args[0], "checker", "-peer", name, "-log", log}
}

func (b *checkerBench) million() {
	spread := b.log("spread", blockHistory{ops: 1_000_000, blocks: 64, clients: 32})
	hot := b.log("hot", blockHistory{ops: 1_000_000, blocks: 1, clients: 64, unknownEvery: 100})
	ours := b.measure(9, checkCommand(spread), asPeer(decodeOnly, spread), checkCommand(hot))
	theirs := b.measure(3, asPeer(partitioned, spread), asPeer(pooled, spread))
	b.printf("1M operations, 64 blocks, 32 clients")
	b.printf("  stampede check               %v", ours[0])
	b.printf("  porcupine, Model.Partition   %v  ours is %.1f times as fast (goal 20), in 1/%.0f of the memory (goal 1/10)",
		theirs[0], theirs[0].over(ours[0]), theirs[0].mib/ours[0].mib)
	b.printf("  porcupine, a block at a time %v  ours is %.1f times as fast", theirs[1], theirs[1].over(ours[0]))
	b.printf("  decoding only                %v  ours takes %.1f times as long (goal 1.4)", ours[1], ours[0].over(ours[1]))
	b.printf("1M operations, 1 block, 64 clients, 1%% unknown writes")
	b.printf("  stampede check               %v  %.1f times as long as 64 blocks (goal 2 at most)", ours[2], ours[2].over(ours[0]))
}

func (b *checkerBench) actions() {
	still := blockHistory{ops: 10_000_000, blocks: 4096, clients: 32}
	busy := still
	busy.actions, busy.snapshots = 1000, 20
	costs := b.measure(3, checkCommand(b.log("still", still)), checkCommand(b.log("busy", busy)))
	b.printf("10M operations, 4,096 blocks, 32 clients")
	b.printf("  no action                    %v", costs[0])
	b.printf("  1,000 actions, 20 snapshots  %v  %.1f times as long (goal 2 at most, in 256 MiB)", costs[1], costs[1].over(costs[0]))
}

func (b *checkerBench) soak(soakOps int) {
	tenth := b.log("tenth", blockHistory{ops: soakOps / 10, blocks: 64, clients: 32})
	whole := b.log("whole", blockHistory{ops: soakOps, blocks: 64, clients: 32})
	short := b.measure(5, checkCommand(tenth, "--jobs", "2"), append([]string{"env", "GOMAXPROCS=1"}, checkCommand(tenth, "--jobs", "1")...))
	long := b.measure(1, checkCommand(whole, "--jobs", "2"))[0]
	b.printf("Long logs, 64 blocks, 32 clients")
	b.printf("  %9d operations, 1 core  %v", soakOps/10, short[1])
	b.printf("  %9d operations, 2 cores %v  %.2f times as fast (goal 1.6)", soakOps/10, short[0], short[1].over(short[0]))
	b.printf("  %9d operations, 2 cores %v  %.1f times as long (goal 12 at most, in 512 MiB)", soakOps, long, long.over(short[0]))
}

func (b *checkerBench) mixed(mixedFor time.Duration) {
	log := filepath.Join(b.dir, "mixed.arrows.zst")
	recording := b.measure(1, []string{
		"stampede-record", "-o", log, "--target", "mem", "--workload", "mixed", "--workers", "32", "--duration", mixedFor.String(),
	})[0]
	checks := b.measure(3, checkCommand(log, "--contract", "linearizable"), checkCommand(log, "--contract", "regular"))
	b.printf("The mixed workload on the built-in disk in process, 32 workers")
	b.printf("  recording                    %v", recording)
	for i, contract := range []string{"linearizable", "regular"} {
		b.printf("  checking as %-16s %v  %.1f times as fast (goal 1)", contract, checks[i], recording.over(checks[i]))
	}
}

func (b *checkerBench) repeated() {
	record := func(name string, flags ...string) []string {
		log := filepath.Join(b.dir, name+".arrows.zst")
		b.measure(1, append([]string{"stampede-record", "-o", log, "--target", "mem", "--workload", "mixed", "--workers", "32", "--ops", "100000", "--seed", "1"}, flags...))
		return checkCommand(log)
	}
	costs := b.measure(5, record("unique", "--skip", "duplicates,compressible"), record("repeated"))
	b.printf("100,000 operations of the mixed workload")
	b.printf("  unique data                  %v", costs[0])
	b.printf("  repeated data among it       %v  %.1f times as long (goal 1.5 at most)", costs[1], costs[1].over(costs[0]))
}
