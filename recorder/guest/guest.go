// Package guest runs programs as root in a throwaway QEMU guest that has the
// ublk driver, for an ordinary user of a machine that may not.
//
// The guest has no disk, no network and no shell. It holds stampede-record,
// which is also its init, and the files that it was given. Everything has a
// deadline, and the error of a guest that failed ends with its console.
package guest

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/stampede/stampede/recorder/guest/internal/wire"
)

// errNoQEMU is wrapped by the error of Boot when QEMU is not installed.
var errNoQEMU = errors.New("QEMU is not installed")

// Options describe a guest. The zero value works.
type Options struct {
	// Init is a Linux build of stampede-record, or of another program that calls
	// package guestinit. Its architecture, amd64 or arm64, becomes the guest's.
	// By default it is looked for beside the running program, then on PATH.
	Init string
	// Kernel is a kernel image, or a folder that holds an unpacked kernel
	// package. By default an installed kernel with ublk is used, or else one is
	// downloaded with apt into the user's cache. "download" always takes that one.
	Kernel string
	// Accel is "kvm", "tcg" (emulation) or "auto", the default, which tries KVM
	// under a deadline and remembers if it failed.
	Accel string
	// Files are copied in, each given as SOURCE or SOURCE:DESTINATION. Without a
	// destination a path means in the guest what it means here. Folders are
	// copied whole, and a program brings its shared libraries.
	Files []string
	// Notices is told about downloads, falling back to emulation and repeated boots.
	Notices io.Writer
}

// Command is a program to run in a guest.
type Command struct {
	// Args starts with the program. Init is on PATH under its own name.
	Args []string
	// Env holds NAME=VALUE pairs. Nothing is inherited from the host.
	Env []string
	// Stdin is read to its end, into the guest's memory, before the program starts. Nil is empty.
	Stdin io.Reader
	// Stdout and Stderr get the output as it is made. Nil discards it.
	Stdout, Stderr io.Writer
}

const (
	// silenceTimeout is how long a guest may miss its heartbeat.
	silenceTimeout = 60 * time.Second
	// interruptTimeout leaves the recorder time to give up on hung I/O.
	interruptTimeout = 90 * time.Second
	// exitKilled is the exit code after SIGKILL.
	exitKilled = 128 + 9
)

// Guest is a running guest.
type Guest struct {
	// turn is held by the one command that runs.
	turn    sync.Mutex
	machine *machine
}

// Boot starts a guest and waits until it is ready. Cancelling ctx afterwards
// has no effect. The guest ends with Close, or with this process.
func Boot(ctx context.Context, o Options) (*Guest, error) { return boot(ctx, o, nil) }

func boot(ctx context.Context, o Options, d *disk) (*Guest, error) {
	if o.Notices == nil {
		o.Notices = io.Discard
	}
	accel, err := parseAccel(o.Accel)
	if err != nil {
		return nil, err
	}
	init, arch, err := findInit(o.Init)
	if err != nil {
		return nil, err
	}
	qemu, err := arch.findQEMU()
	if err != nil {
		return nil, err
	}
	var root rootFS
	if err := root.addProgramAndFiles(ctx, init, o.Files); err != nil {
		return nil, err
	}
	k, err := findKernel(ctx, o.Kernel, arch, o.Notices)
	if err == nil && d != nil && (o.Kernel == "" || strings.EqualFold(o.Kernel, "download")) && forgetKernelWithoutDisk(k, arch) {
		k, err = cachedKernel(ctx, arch, o.Notices)
	}
	if err != nil {
		return nil, err
	}
	root.addModules(k.modules)

	scratch, err := os.MkdirTemp("", "stampede-guest-")
	if err != nil {
		return nil, err
	}
	// QEMU has read the initramfs by the time the guest answers.
	defer func() { _ = os.RemoveAll(scratch) }()
	spec := machineSpec{disk: d, qemu: qemu, arch: arch, kernel: k.image, initramfs: filepath.Join(scratch, "initramfs")}
	if spec.initramfsBytes, err = root.write(spec.initramfs); err != nil {
		return nil, fmt.Errorf("build the guest's initramfs: %w", err)
	}
	m, err := bootAccelerated(ctx, spec, accel, o.Notices)
	if err != nil {
		return nil, err
	}
	return &Guest{machine: m}, nil
}

// Run runs one command, after any that is running, and returns its exit code:
// 128 plus the signal's number if it was killed. Processes that it leaves behind
// are killed; files stay. An error means that the guest or a writer failed.
//
// Cancelling ctx sends the command SIGINT. Run still delivers all of its output
// and its exit code, so a recorder's log ends properly.
func (g *Guest) Run(ctx context.Context, c Command) (exitCode int, err error) {
	if len(c.Args) == 0 {
		return 0, errors.New("no program was named to run in the guest")
	}
	return g.run(ctx, c, wire.Command{Args: c.Args, Env: c.Env})
}

func (g *Guest) run(ctx context.Context, c Command, program wire.Command) (exitCode int, err error) {
	c.Args = program.Args
	request, err := json.Marshal(program)
	if err != nil {
		return 0, err
	}
	var input []byte
	if c.Stdin != nil {
		if input, err = io.ReadAll(c.Stdin); err != nil {
			return 0, fmt.Errorf("read the input of %s: %w", c.Args[0], err)
		}
	}
	g.turn.Lock()
	defer g.turn.Unlock()
	m := g.machine
	// A guest that has stopped reading must still run into the deadlines below.
	started := make(chan struct{})
	go func(started chan<- struct{}) {
		defer close(started)
		for part := range slices.Chunk(input, wire.MaxPayloadBytes) {
			m.send(wire.Stdin, part)
		}
		m.send(wire.Start, request)
	}(started)

	outputs := map[wire.Kind]io.Writer{wire.Stdout: c.Stdout, wire.Stderr: c.Stderr}
	ctx, interrupt := context.WithCancel(ctx)
	defer interrupt()
	var (
		cancelled <-chan struct{}
		overdue   <-chan time.Time
		writeErr  error
	)
	for {
		select {
		case <-started:
			started, cancelled = nil, ctx.Done()
		case <-cancelled:
			m.send(wire.Interrupt, nil)
			cancelled, overdue = nil, time.After(interruptTimeout)
		case <-overdue:
			return 0, m.fail(fmt.Errorf("%s was still running %v after it was interrupted", c.Args[0], interruptTimeout))
		case <-time.After(silenceTimeout):
			return 0, m.fail(fmt.Errorf("the guest has been silent for %v", silenceTimeout))
		case f, ok := <-m.frames:
			if !ok {
				return 0, m.fail(fmt.Errorf("the guest stopped while it ran %s", c.Args[0]))
			}
			if f.Kind == wire.Exit {
				exitCode = int(f.Payload[0])
				// Only the console says that the kernel did it, for lack of memory.
				if exitCode == exitKilled && c.Stderr != nil {
					fmt.Fprintf(c.Stderr, "%s was killed in the guest.%s\n", c.Args[0], m.console.tail())
				}
				return exitCode, writeErr
			}
			if w := outputs[f.Kind]; w != nil {
				if _, err := w.Write(f.Payload); err != nil {
					writeErr = fmt.Errorf("save the guest's output: %w", err)
					delete(outputs, f.Kind)
					interrupt()
				}
			}
		}
	}
}

// Close ends the guest at once. It may be called twice, and during Run.
func (g *Guest) Close() error {
	g.machine.kill()
	return nil
}
