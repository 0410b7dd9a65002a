package main

import (
	"bufio"
	"bytes"
	"context"
	_ "embed"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"time"
)

// Everything runs in the trial's folder, so its files have short, fixed names.
const uri = "nbd+unix:///?socket=socket"

var (
	//go:embed verify.fio
	verifyJobs string
	//go:embed crash.fio
	crashJob string
)

// trial is one run against one fault.
type trial struct {
	fault fault
	dir   string
	seed  uint32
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
	if t.fault != correctCrashed {
		args = append(args, "--fault", string(t.fault))
	}
	if t.fault.needsCrashes() {
		args = append(args, "--write-cache", "--file", "medium")
	}
	return args
}

func stampede(workload string) tool {
	return func(ctx context.Context, t trial) (bool, error) {
		args := []string{
			"stampede", "run", "--target", uri, "--overwrite", "--server", "'" + strings.Join(t.serverArgs(), "' '") + "'",
			"--workload", workload, "--duration", runTime.String(), "--seed", fmt.Sprint(t.seed), "-o", "run.arrows.zst",
		}
		if t.fault.needsCrashes() {
			args = append(args, "--crashes", fmt.Sprint(crashes))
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

// errCaught ends a sequence of fio runs early.
var errCaught = errors.New("fio found wrong data")

func fio(ctx context.Context, t trial) (bool, error) {
	var err error
	switch {
	case t.fault.needsCrashes():
		err = t.fioAcrossCrashes(ctx)
	case t.fault.idle():
		err = t.serve(ctx, func() error {
			if err := t.runFio(ctx, verifyJobs, runTime/2); err != nil {
				return err
			}
			time.Sleep(idlePause)
			t.seed++
			return t.runFio(ctx, verifyJobs, runTime/2)
		})
	default:
		err = t.serve(ctx, func() error { return t.runFio(ctx, verifyJobs, runTime) })
	}
	if errors.Is(err, errCaught) {
		return true, nil
	}
	return false, err
}

func (t trial) fioAcrossCrashes(ctx context.Context) error {
	// A round that is cut short leaves blocks unwritten, which fio then reports as wrong.
	const roundLimit = time.Hour
	for range crashes {
		t.seed++
		for _, phase := range []string{"--do_verify=0", "--verify_only"} {
			if err := t.serve(ctx, func() error { return t.runFio(ctx, crashJob, roundLimit, phase) }); err != nil {
				return err
			}
		}
	}
	return nil
}

// serve runs a server for as long as use takes, and then kills it.
func (t trial) serve(ctx context.Context, use func() error) error {
	server := t.command(ctx, t.serverArgs()...)
	server.Stderr = os.Stderr
	ready, err := server.StdoutPipe()
	if err != nil {
		return err
	}
	if err := server.Start(); err != nil {
		return err
	}
	defer func() {
		_ = server.Process.Kill()
		_ = server.Wait() // it reports the kill
	}()
	if _, err := bufio.NewReader(ready).ReadString('\n'); err != nil {
		return fmt.Errorf("the server did not start: %w", err)
	}
	return use()
}

func (t trial) runFio(ctx context.Context, jobs string, limit time.Duration, options ...string) error {
	cmd := t.command(ctx, "fio", fmt.Sprintf("--runtime=%dms", limit.Milliseconds()))
	cmd.Args = append(append(cmd.Args, options...), "-")
	cmd.Stdin = strings.NewReader(jobs)
	cmd.Env = append(os.Environ(), "URI="+uri, fmt.Sprint("SEED=", t.seed))
	out, err := cmd.CombinedOutput()
	switch {
	case bytes.Contains(out, []byte("err=84")): // EILSEQ is fio's verdict on wrong data
		return errCaught
	case err != nil && !t.fault.is("write-error"):
		return fmt.Errorf("fio: %w\n%s", err, out)
	}
	return ctx.Err()
}
