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
	"strings"
)

// Everything runs in the trial's folder, so its files have short, fixed names.
const uri = "nbd+unix:///?socket=socket"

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

// stampede runs one of the workloads with the program at path.
func stampede(path, workload string) tool {
	return func(ctx context.Context, t trial) (bool, error) {
		args := []string{path, "run", "--workload", workload, "--seed", fmt.Sprint(t.seed), "-o", "run.arrows.zst"}
		for _, flag := range t.fault.needs() {
			args = append(args, strings.ReplaceAll(flag, "FILE", t.volume.base))
		}
		if t.fault.inProcess() {
			args = append(args, "--target", "mem", "--size", fmt.Sprint(t.volume.sizeBytes), "--contract", "regular", "--duration", actionRunTime.String())
			args = append(args, t.faultArgs()...)
		} else {
			args = append(args, "--target", uri, "--overwrite", "--server", "'"+strings.Join(t.serverArgs(), "' '")+"'", "--duration", runTime.String())
		}
		if t.fault.idle() {
			args = append(args, "--idle", idlePause.String())
		}
		cmd := t.command(ctx, args...)
		out, err := cmd.CombinedOutput()
		const pass, violation, inconclusive = 0, 1, 3
		if exit := cmd.ProcessState.ExitCode(); exit == pass || exit == violation || exit == inconclusive {
			return exit == violation, ctx.Err()
		}
		return false, fmt.Errorf("%w (`make build` makes the programs)\n%s", err, out)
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
