// Package guest boots a throwaway Linux machine in QEMU, for an ordinary user.
//
// The guest sees the host's files read-only, under a writable layer in its own
// memory, and starts in the same folder with the same environment. It has every
// module of its kernel, and no disk or network that it was not given. Its init is
// stampede-record. Everything has a deadline, and the error of a guest that
// failed ends with its console.
package guest

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/stampede/stampede/recorder/guest/internal/inside"
	"github.com/stampede/stampede/recorder/internal/agent"
	"github.com/stampede/stampede/recorder/internal/host"
)

// Options describe a guest. The zero value works.
type Options struct {
	// Init is a static Linux build of stampede-record, or of another program that calls
	// package guestinit. Its architecture, amd64 or arm64, becomes the guest's.
	// By default it is looked for beside the running program, then on PATH.
	Init string
	// Kernel is an image, a build tree, a .deb, a folder that holds an unpacked one, or a
	// version that apt offers. By default an installed kernel is used if it will do, or else
	// the distribution's is downloaded into the user's cache. "download" always takes that one.
	Kernel string
	// Accel is "kvm", "tcg" (emulation) or "auto", the default, which tries KVM
	// under a deadline and remembers if it failed.
	Accel string
	// Files are copied to another place in the guest, each given as SOURCE:DESTINATION.
	Files []string
	// Notices is told about downloads, falling back to emulation and repeated boots.
	Notices io.Writer
}

// Command is a program to run in a guest.
type Command struct {
	// Args starts with the program. Init is on PATH under its own name.
	Args []string
	// Env holds NAME=VALUE pairs, which are added to the host's.
	Env []string
	// Stdout and Stderr get the output as it is made. Nil discards it.
	Stdout, Stderr io.Writer
}

const (
	// silenceTimeout is how long a guest may miss its heartbeat.
	silenceTimeout = 60 * time.Second
	// interruptTimeout leaves a recorder time to give up on hung I/O.
	interruptTimeout = 90 * time.Second
	// exitKilled is the exit code after SIGKILL.
	exitKilled = 128 + 9
)

// Guest is a running guest in which programs are run one by one, as a test that needs root does.
type Guest struct {
	// turn is held by the one command that runs.
	turn    sync.Mutex
	machine host.Machine
	link    *agent.Link
}

// Boot starts a guest and waits until it is ready. Cancelling ctx afterwards
// has no effect. The guest ends with Close, or with this process.
func Boot(ctx context.Context, o Options) (*Guest, error) {
	m, err := New(o).Boot(ctx, host.Hardware{Modules: []string{"loop", "fuse"}})
	if err != nil {
		return nil, err
	}
	link, err := agent.Dial(ctx, m, m, agent.Config{Name: "in the guest", SilenceLimit: silenceTimeout})
	if err != nil {
		return nil, errors.Join(err, m.Close())
	}
	return &Guest{machine: m, link: link}, nil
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
	g.turn.Lock()
	defer g.turn.Unlock()
	calls, giveUp := context.WithCancelCause(context.Background())
	defer giveUp(nil)
	if _, err := inside.Start.Call(calls, g.link, inside.Program{Args: c.Args, Env: c.Env}); err != nil {
		return 0, g.fail(c, err)
	}
	ctx, interrupt := context.WithCancel(ctx)
	defer interrupt()
	defer context.AfterFunc(ctx, func() {
		time.AfterFunc(interruptTimeout, func() { giveUp(fmt.Errorf("it still ran %v after it was interrupted", interruptTimeout)) })
		_, _ = inside.Interrupt.Call(calls, g.link, agent.None{}) // Collect sees a lost guest too.
	})()

	var writeErr error
	deliver := func(to io.Writer, text []byte) {
		if to == nil || len(text) == 0 || writeErr != nil {
			return
		}
		if _, err := to.Write(text); err != nil {
			writeErr = fmt.Errorf("save the guest's output: %w", err)
			interrupt()
		}
	}
	for {
		out, err := inside.Collect.Call(calls, g.link, agent.None{})
		if err != nil {
			return 0, g.fail(c, err)
		}
		deliver(c.Stdout, out.Stdout)
		deliver(c.Stderr, out.Stderr)
		if out.ExitCode == exitKilled {
			// Only the console says that the kernel did it, for lack of memory.
			deliver(c.Stderr, fmt.Appendln(nil, g.machine.Explain(fmt.Errorf("%s was killed in the guest", c.Args[0]))))
		}
		if out.Exited {
			return out.ExitCode, writeErr
		}
	}
}

func (g *Guest) fail(c Command, err error) error {
	_ = g.Close() // It only kills.
	return g.machine.Explain(fmt.Errorf("run %s: %w", c.Args[0], err))
}

// Close ends the guest at once. It may be called twice, and during Run.
func (g *Guest) Close() error {
	g.link.Close()
	return g.machine.Close()
}
