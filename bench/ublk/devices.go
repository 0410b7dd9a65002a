//go:build linux

package main

import (
	"bytes"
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

// memory needs no lock, because each worker keeps to blocks of its own.
type memory []byte

func (m memory) ReadAt(p []byte, offsetBytes int64) (int, error) {
	return copy(p, m[offsetBytes:]), nil
}

func (m memory) WriteAt(p []byte, offsetBytes int64) (int, error) {
	return copy(m[offsetBytes:], p), nil
}

func serve() (*ublk.Device, error) {
	// Filled, like the loop device's file, so that no request pays for a page fault.
	return ublk.Serve(memory(bytes.Repeat([]byte{1}, deviceBytes)), ublk.Options{SizeBytes: deviceBytes})
}

// serveUntilEOF is the other end of startServer.
func serveUntilEOF() error {
	d, err := serve()
	if err != nil {
		return err
	}
	if *profile != "" {
		err = pprof.StartCPUProfile(os.Stderr)
		defer pprof.StopCPUProfile()
	}
	fmt.Println(d.Path())
	_, readErr := io.Copy(io.Discard, os.Stdin)
	return errors.Join(err, readErr, d.Close())
}

// startServer serves a device from a process of its own.
func startServer() (path string, stop func() error, err error) {
	cmd := exec.Command(os.Args[0], "-role=server", "-profile="+*profile)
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
	const backingPath, loopPath = "/dev/shm/backing", "/dev/loop0"
	if err := os.WriteFile(backingPath, make([]byte, deviceBytes), 0o600); err != nil {
		return "", err
	}
	backing, backingErr := os.OpenFile(backingPath, os.O_RDWR, 0)
	loop, loopErr := os.OpenFile(loopPath, os.O_RDWR, 0)
	if err := errors.Join(backingErr, loopErr); err != nil {
		return "", err
	}
	defer backing.Close()
	defer loop.Close()
	return loopPath, unix.IoctlLoopConfigure(int(loop.Fd()), &unix.LoopConfig{Fd: uint32(backing.Fd())})
}
