//go:build linux

package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"runtime/pprof"

	"golang.org/x/sys/unix"

	"github.com/stampede/stampede/ublk"
)

const deviceBytes = 16 << 20

// newFile makes a file in memory. It is filled, so that no request pays for a page fault.
func newFile() (*os.File, error) {
	f, err := os.CreateTemp("/dev/shm", "backing")
	if err == nil {
		_, err = f.Write(make([]byte, deviceBytes))
	}
	return f, err
}

// serveUntilEOF is the other end of startServer.
func (b ublkBench) serveUntilEOF() error {
	f, err := newFile()
	if err != nil {
		return err
	}
	d, err := ublk.Serve(f, ublk.Options{SizeBytes: deviceBytes, Inline: b.inline})
	if err != nil {
		return err
	}
	if b.profile != "" {
		err = pprof.StartCPUProfile(os.Stderr)
		defer pprof.StopCPUProfile()
	}
	fmt.Println(d.Path())
	_, readErr := io.Copy(io.Discard, os.Stdin)
	return errors.Join(err, readErr, d.Close())
}

// startServer starts a program that prints the path of its device, and serves that until its input ends.
func startServer(args ...string) (path string, stop func() error, err error) {
	cmd := exec.Command(args[0], args[1:]...)
	cmd.Stderr = os.Stderr
	input, inputErr := cmd.StdinPipe()
	output, outputErr := cmd.StdoutPipe()
	if err := errors.Join(inputErr, outputErr, cmd.Start()); err != nil {
		return "", nil, err
	}
	_, err = fmt.Fscanln(output, &path)
	return path, func() error { return errors.Join(input.Close(), cmd.Wait()) }, err
}

// attachLoop puts a loop device on a file in memory. Both last as long as the guest.
func attachLoop() (path string, err error) {
	const loopPath = "/dev/loop0"
	backing, backingErr := newFile()
	loop, loopErr := os.OpenFile(loopPath, os.O_RDWR, 0)
	if err := errors.Join(backingErr, loopErr); err != nil {
		return "", err
	}
	defer backing.Close()
	defer loop.Close()
	return loopPath, unix.IoctlLoopConfigure(int(loop.Fd()), &unix.LoopConfig{Fd: uint32(backing.Fd())})
}
