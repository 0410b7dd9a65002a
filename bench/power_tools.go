//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"github.com/stampede/stampede/checker"
	"github.com/stampede/stampede/formats"
	"github.com/stampede/stampede/spec"
)

// trial is one run against one fault.
type trial struct {
	fault  fault
	volume volume
	dir    string
	seed   uint32
}

func (t trial) command(ctx context.Context, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, args[0], args[1:]...)
	cmd.Dir = t.dir
	// An interrupt lets stampede stop the server that it started.
	cmd.Cancel = func() error { return cmd.Process.Signal(os.Interrupt) }
	return cmd
}

func (t trial) serverArgs() []string {
	args := []string{"stampede-record", "--serve", "--target", uri, "--size", "16GiB", "--seed", fmt.Sprint(t.seed)}
	if t.fault.needsCrashes() {
		args = append(args, "--write-cache", "--file", "medium")
	}
	return append(args, t.faultArgs()...)
}

func (t trial) faultArgs() []string {
	if t.fault == correctCrashed || t.fault == correctActing {
		return nil
	}
	return []string{"--fault", string(t.fault)}
}

// workload is Stampede with one of its workloads.
func workload(name string) tool {
	return func(ctx context.Context, t trial) (bool, error) {
		run := spec.Run{Workload: name, Seed: uint64(t.seed), Contract: formats.Regular}
		flags := pflag.NewFlagSet("", pflag.ContinueOnError)
		run.Bind(flags, spec.Record)
		needs := t.fault.needs()
		if i := slices.Index(needs, "FILE"); i >= 0 {
			needs[i] = t.volume.base
		}
		if t.fault.inProcess() {
			run.Target, run.SizeBytes, run.Duration = spec.TargetMem, t.volume.sizeBytes, longRunTime
			needs = append(needs, t.faultArgs()...)
		} else {
			run.Target, run.Server, run.Duration = uri, "'"+strings.Join(t.serverArgs(), "' '")+"'", runTime
		}
		if strings.HasPrefix(string(t.fault), "dedup-") {
			run.Duration = longRunTime
		}
		if t.fault.idle() {
			run.Idle = idlePause
		}
		if err := flags.Parse(needs); err != nil {
			return false, err
		}
		r, err := record(ctx, t.dir, run)
		return r.Verdict == checker.Violation, err
	}
}

// volume is the built-in disk for the faults that are tested in process.
type volume struct {
	sizeBytes int64
	// base is the path of an image of random bytes.
	base string
}

// newVolume fills a base of up to 1 GiB in dir.
func newVolume(dir string, sizeBytes int64) (volume, error) {
	v := volume{sizeBytes, filepath.Join(dir, "base.img")}
	f, err := os.Create(v.base)
	if err != nil {
		return v, err
	}
	_, err = io.CopyN(f, rand.NewChaCha8([32]byte{}), min(sizeBytes, 1<<30))
	return v, errors.Join(err, f.Close())
}
