//go:build linux

package main

import (
	"bytes"
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"time"

	"github.com/stampede/stampede/formats"
	"github.com/stampede/stampede/recorder"
	"github.com/stampede/stampede/recorder/guest"
	"github.com/stampede/stampede/spec"
)

func guestBenchmark(flags *flag.FlagSet) runner {
	o := guest.Options{Notices: os.Stderr}
	flags.StringVar(&o.Kernel, "kernel", "", "the guest's kernel")
	flags.StringVar(&o.Accel, "accel", "tcg", "kvm or tcg")
	round := flags.Duration("round", 2*time.Second, "the length of one of the three rounds of requests")
	return func(ctx context.Context, _ string) (err error) {
		if o.Init, err = exec.LookPath("stampede-record"); err != nil {
			return err
		} else if err := powerCuts(ctx, o); err != nil {
			return err
		}
		return guestRate(ctx, o, *round)
	}
}

// recordInGuest returns the calls of a run, and the time at which its log begins.
func recordInGuest(ctx context.Context, v *guest.Hypervisor, run spec.Run) (calls []formats.Event, started time.Time, err error) {
	var log bytes.Buffer
	run.Overwrite, run.Workload = true, spec.Basic
	if err := (recorder.Recorder{Hypervisor: v}).Record(ctx, &log, run); err != nil {
		return nil, started, err
	}
	reader, err := formats.NewLogReader(&log)
	if err != nil {
		return nil, started, err
	}
	ops, err := formats.Pair(reader)
	for _, op := range ops {
		calls = append(calls, op.Call)
	}
	return calls, reader.Header().Started, errors.Join(err, reader.Close())
}

func powerCuts(ctx context.Context, o guest.Options) error {
	// A Hypervisor finds its kernel once, and so can boot without the cache from then on.
	v, run := guest.New(o), spec.Run{Target: "/dev/vda", Ops: 200}
	run.DiskBytes = []int64{16 << 20}
	firstRequest := func() (time.Duration, error) {
		began := time.Now()
		calls, started, err := recordInGuest(ctx, v, run)
		if err != nil {
			return 0, err
		}
		return started.Add(time.Duration(calls[0].TimeNs)).Sub(began), nil
	}
	var cold, warm, cuts []time.Duration
	for range rounds {
		withCut := run
		withCut.Crashes = 1
		calls, _, err := recordInGuest(ctx, v, withCut)
		if err != nil {
			return err
		}
		cut := slices.IndexFunc(calls, func(e formats.Event) bool { return e.Op == formats.Crash })
		back := slices.IndexFunc(calls, func(e formats.Event) bool { return e.Op == formats.Recover })
		saved, savedErr := firstRequest()
		cache := os.Getenv("XDG_CACHE_HOME")
		hideErr := os.Setenv("XDG_CACHE_HOME", os.DevNull)
		whole, wholeErr := firstRequest()
		if err := errors.Join(savedErr, hideErr, wholeErr, os.Setenv("XDG_CACHE_HOME", cache)); err != nil {
			return err
		}
		cold, warm, cuts = append(cold, whole), append(warm, saved), append(cuts, time.Duration(calls[back+1].TimeNs-calls[cut].TimeNs))
	}
	fmt.Printf("Time to the first request on a guest's disk, with %s: medians of %d alternating rounds\n", o.Accel, rounds)
	fmt.Printf("  from a cold boot   %5.2f s\n", median(cold).Seconds())
	fmt.Printf("  from a saved guest %5.2f s\n", median(warm).Seconds())
	fmt.Printf("  from a power cut   %5.2f s, ratio %.2f (goal 0.35)\n", median(cuts).Seconds(), median(cuts).Seconds()/median(cold).Seconds())
	return nil
}

// guestRate has a loop device over the guest's memory, since the slower a disk is, the less an agent's cost shows.
func guestRate(ctx context.Context, o guest.Options, round time.Duration) error {
	const device = "/dev/loop0"
	setup := "truncate -s " + strconv.Itoa(basicBytes) + " /dev/shm/disk && losetup " + device + " /dev/shm/disk"
	g, err := guest.Boot(ctx, o)
	if err != nil {
		return err
	}
	defer g.Close()
	inGuest := func(args ...string) ([]byte, error) {
		var out bytes.Buffer
		code, err := g.Run(ctx, guest.Command{Args: args, Stdout: &out, Stderr: os.Stderr})
		if err == nil && code != 0 {
			err = fmt.Errorf("exit code %d", code)
		}
		return out.Bytes(), err
	}
	if _, err := inGuest("sh", "-c", setup); err != nil {
		return err
	}
	fmt.Printf("basic through the agent, on a loop device in a guest, beside the best of fio in one: medians of %d alternating rounds of %v\n", rounds, round)
	for _, workers := range []int{16, 64} {
		err := besideFio(workers, func() (float64, error) { return fioRate(inGuest, round, device, workers) }, func(peer float64) (float64, error) {
			run := spec.Run{Target: device, Workers: workers, Ops: int64(peer * round.Seconds())}
			run.Setup = setup
			calls, _, err := recordInGuest(ctx, guest.New(o), run)
			if err != nil {
				return 0, err
			}
			return float64(len(calls)) / time.Duration(calls[len(calls)-1].TimeNs-calls[0].TimeNs).Seconds(), nil
		}, 0.8)
		if err != nil {
			return err
		}
	}
	return nil
}
