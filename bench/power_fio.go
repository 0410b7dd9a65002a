//go:build linux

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
	"path/filepath"
	"strings"
	"time"
)

var (
	//go:embed verify.fio
	verifyJobs string
	//go:embed crash.fio
	crashJob string
)

// errCaught ends a sequence of fio runs early.
var errCaught = errors.New("fio found wrong data")

// fio is one build of the peer.
type fio struct {
	path, version string
	// A build without the NBD engine reaches the server through nbdfuse.
	speaksNBD bool
}

func findFio(path string) (fio, error) {
	version, err := exec.Command(path, "--version").Output()
	if err != nil {
		return fio{}, fmt.Errorf("%s --version: %w", path, err)
	}
	engines, err := exec.Command(path, "--enghelp").Output()
	return fio{path, strings.TrimSpace(string(version)), bytes.Contains(engines, []byte("\tnbd\n"))}, err
}

func (f fio) run(ctx context.Context, t trial) (bool, error) {
	var err error
	switch {
	case t.fault.needsCrashes():
		err = f.acrossCrashes(ctx, t)
	case t.fault.idle():
		err = f.serve(ctx, t, func() error {
			if err := f.jobs(ctx, t, verifyJobs, runTime/2); err != nil {
				return err
			}
			time.Sleep(idlePause)
			t.seed++
			return f.jobs(ctx, t, verifyJobs, runTime/2)
		})
	default:
		err = f.serve(ctx, t, func() error { return f.jobs(ctx, t, verifyJobs, runTime) })
	}
	if errors.Is(err, errCaught) {
		return true, nil
	}
	return false, err
}

func (f fio) acrossCrashes(ctx context.Context, t trial) error {
	// A round that is cut short leaves blocks unwritten, which fio then reports as wrong.
	const roundLimit = time.Hour
	for range crashes {
		t.seed++
		for _, phase := range []string{"--do_verify=0", "--verify_only"} {
			if err := f.serve(ctx, t, func() error { return f.jobs(ctx, t, crashJob, roundLimit, phase) }); err != nil {
				return err
			}
		}
	}
	return nil
}

// serve runs a server for as long as use takes, and then kills it.
func (f fio) serve(ctx context.Context, t trial, use func() error) error {
	server := t.command(ctx, t.serverArgs()...)
	server.Stderr = os.Stderr
	ready, err := server.StdoutPipe()
	if err != nil {
		return err
	}
	if err := server.Start(); err != nil {
		return err
	}
	kill := func() {
		_ = server.Process.Kill()
		_ = server.Wait() // it reports the kill
	}
	if _, err = bufio.NewReader(ready).ReadString('\n'); err != nil {
		kill()
		return fmt.Errorf("the server did not start: %w", err)
	} else if f.speaksNBD {
		defer kill()
		return use()
	}
	unmount, err := mount(ctx, t)
	if err == nil {
		err = use()
	}
	// The kill comes first, since leaving in good order would flush.
	kill()
	unmount()
	return err
}

// mount shows the server's export as the file mount/nbd.
func mount(ctx context.Context, t trial) (unmount func(), err error) {
	ready := filepath.Join(t.dir, "mounted")
	fuse := t.command(ctx, "nbdfuse", "--pidfile", ready, "mount", uri)
	if err = os.MkdirAll(filepath.Join(t.dir, "mount"), 0o700); err == nil {
		err = fuse.Start()
	}
	if err != nil {
		return func() {}, err
	}
	unmount = func() {
		_ = t.command(context.WithoutCancel(ctx), "fusermount3", "-uz", "mount").Run() // it fails only if nothing is mounted
		_ = fuse.Process.Kill()
		_ = fuse.Wait()
	}
	for deadline := time.Now().Add(10 * time.Second); time.Now().Before(deadline); time.Sleep(time.Millisecond) {
		if os.Remove(ready) == nil {
			return unmount, nil
		}
	}
	return unmount, errors.New("nbdfuse did not mount the export: this fio has no NBD engine, and so needs FUSE")
}

func (f fio) jobs(ctx context.Context, t trial, jobs string, limit time.Duration, options ...string) error {
	engine := "ioengine=nbd\nuri=" + uri
	if !f.speaksNBD {
		engine = "ioengine=libaio\ndirect=1\nfilename=mount/nbd"
	}
	cmd := t.command(ctx, f.path, fmt.Sprintf("--runtime=%dms", limit.Milliseconds()))
	cmd.Args = append(append(cmd.Args, options...), "-")
	cmd.Stdin = strings.NewReader("[global]\n" + engine + "\n" + jobs)
	cmd.Env = append(os.Environ(), fmt.Sprint("SEED=", t.seed))
	out, err := cmd.CombinedOutput()
	// EILSEQ is fio's verdict on wrong data. It stops at any EIO, which is a catch unless the disk may fail requests.
	switch failed := bytes.Contains(out, []byte("err= 5")); {
	case bytes.Contains(out, []byte("err=84")), failed && !t.fault.harmless():
		return errCaught
	case err != nil && !t.fault.is("write-error"):
		return fmt.Errorf("fio: %w\n%s", err, out)
	}
	return ctx.Err()
}
