// Package server runs a user's commands, each in a process group of its own.
package server

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"runtime"
	"syscall"
	"time"
)

const (
	pollEvery  = time.Millisecond
	watchEvery = 100 * time.Millisecond
	// deathTimeout is how long processes get to end after a signal.
	deathTimeout = 5 * time.Second
	// drainTimeout is how long the output of an ended process may take to arrive.
	drainTimeout = 200 * time.Millisecond
)

// Process is a command together with all that it starts in its process group.
type Process struct {
	group  int
	output tail
	// exited is closed when the command itself has ended, with waitErr.
	exited  chan struct{}
	waitErr error
	// drained is closed when no process holds the command's output any more.
	drained chan struct{}
	unwatch context.CancelFunc
}

// Start starts a shell command.
func Start(command string) (*Process, error) {
	args, err := shellArgs(command)
	if err != nil {
		return nil, err
	}
	r, w, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer w.Close()
	p := &Process{exited: make(chan struct{}), drained: make(chan struct{}), unwatch: func() {}}
	go func() {
		defer close(p.drained)
		defer r.Close()
		_, _ = io.Copy(&p.output, r) // whatever the error, there is no more output
	}()
	cmd := exec.Command(args[0], args[1:]...)
	cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = w, w, groupAttributes()
	started := make(chan error)
	go func() {
		// Linux signals the child when the thread that started it ends.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		err := cmd.Start()
		started <- err
		if err == nil {
			p.waitErr = cmd.Wait()
			close(p.exited)
		}
	}()
	if err := <-started; err != nil {
		return nil, fmt.Errorf("start the command: %w", err)
	}
	p.group = cmd.Process.Pid
	return p, nil
}

// Run runs a shell command to its end. It cannot be cancelled, since half a
// failover is worse than a whole one. What it starts in the background stays.
func Run(command string, timeout time.Duration) error {
	p, err := Start(command)
	if err != nil {
		return err
	}
	select {
	case <-p.exited:
		if p.waitErr == nil {
			return nil
		}
		return p.Explain(fmt.Errorf("the command failed: %w", p.waitErr))
	case <-time.After(timeout):
		p.Kill()
		return p.Explain(fmt.Errorf("the command did not end within %v (--start-timeout)", timeout))
	}
}

// Alive reports whether any process of the group still runs.
func (p *Process) Alive() bool {
	select {
	case <-p.exited:
		return groupAlive(p.group)
	default:
		return true
	}
}

// Ended describes a server that is no longer Alive.
func (p *Process) Ended() error {
	if p.waitErr == nil {
		return p.Explain(errors.New("the server ended with exit status 0; if it detaches itself, make it stay in the foreground"))
	}
	return p.Explain(fmt.Errorf("the server ended with %w", p.waitErr))
}

// Watch calls onEnd if the group ends before Unwatch, Kill or Stop.
func (p *Process) Watch(onEnd func(error)) {
	ctx, cancel := context.WithCancel(context.Background())
	p.unwatch = cancel
	go func() {
		for ; ctx.Err() == nil; time.Sleep(watchEvery) {
			if !p.Alive() && ctx.Err() == nil {
				onEnd(p.Ended())
				return
			}
		}
	}()
}

// Unwatch says that the server's end is now expected.
func (p *Process) Unwatch() { p.unwatch() }

// Kill sends SIGKILL to the group, and reports whether the server is known to be dead.
func (p *Process) Kill() bool {
	p.signal(syscall.SIGKILL)
	return p.AwaitEnd(deathTimeout)
}

// Stop asks the group to end, and kills it if it does not.
func (p *Process) Stop() {
	p.signal(syscall.SIGTERM)
	if !p.AwaitEnd(deathTimeout) {
		p.Kill()
	}
}

func (p *Process) signal(s syscall.Signal) {
	p.Unwatch()
	// The number of a group that has ended may be somebody else's by now.
	if p.Alive() {
		signalGroup(p.group, s)
	}
}

// AwaitEnd reports whether the server is known to be dead within the timeout.
// A process that has left the group shows by still holding the output.
func (p *Process) AwaitEnd(timeout time.Duration) bool {
	for deadline := time.Now().Add(timeout); p.Alive(); time.Sleep(pollEvery) {
		if time.Now().After(deadline) {
			return false
		}
	}
	return p.awaitOutput()
}

func (p *Process) awaitOutput() bool {
	select {
	case <-p.drained:
		return true
	case <-time.After(drainTimeout):
		return false
	}
}

// Explain adds the command's last output to an error, unless it has some already.
func (p *Process) Explain(err error) error {
	if _, has := errors.AsType[*outputError](err); has {
		return err
	}
	p.awaitOutput()
	return &outputError{err, p.output.String()}
}
