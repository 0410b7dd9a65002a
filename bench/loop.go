//go:build linux

package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
)

// loopDisk is a loop device over memory. Without root it is a temporary file.
type loopDisk struct {
	// Kind says which, for people.
	Path, Kind string
	file       string
}

// newLoopDisk makes a disk of zeros.
func newLoopDisk(sizeBytes int64) (*loopDisk, error) {
	root, folder := os.Geteuid() == 0, ""
	if root {
		folder = "/dev/shm"
	}
	f, err := os.CreateTemp(folder, "stampede-bench-")
	if err != nil {
		return nil, err
	}
	d := &loopDisk{Path: f.Name(), Kind: "a file (a loop device needs root)", file: f.Name()}
	if err := errors.Join(f.Truncate(sizeBytes), f.Close()); err != nil {
		return nil, errors.Join(err, d.Close())
	} else if !root {
		return d, nil
	}
	path, err := exec.Command("losetup", "--find", "--show", d.file).Output()
	if err != nil {
		return nil, errors.Join(fmt.Errorf("losetup: %w", err), d.Close())
	}
	d.Path, d.Kind = strings.TrimSpace(string(path)), "a loop device"
	return d, nil
}

// Close removes it.
func (d *loopDisk) Close() (err error) {
	if d.Path != d.file {
		err = exec.Command("losetup", "--detach", d.Path).Run()
	}
	return errors.Join(err, os.Remove(d.file))
}
