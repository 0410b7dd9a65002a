// Package server runs a user's commands.
//
// On Linux each runs under a supervising process, which holds all that it starts,
// also daemons, reaps them, and kills them if the recorder dies. Elsewhere a
// command is its process group.
package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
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

// exit is the end of a command's first process: exited is closed then, with waitErr set.
type exit struct {
	exited  chan struct{}
	waitErr error
}

// ExitError is the end of a command that did not succeed, by a Signal or else with a Status.
type ExitError struct {
	Status int
	Signal syscall.Signal
}

func (e ExitError) Error() string {
	if e.Signal != 0 {
		return "signal: " + e.Signal.String()
	}
	return fmt.Sprint("exit status ", e.Status)
}

func exitError(status syscall.WaitStatus) error {
	switch {
	case status.Signaled():
		return ExitError{Signal: status.Signal()}
	case status.ExitStatus() != 0:
		return ExitError{Status: status.ExitStatus()}
	}
	return nil
}

func closed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

// Process is a command together with all that it starts.
type Process struct {
	*tree
	output tail
	// drained is closed when no process holds the command's output any more.
	drained <-chan struct{}
	unwatch context.CancelFunc
}

// Start starts a shell command.
func Start(command string) (*Process, error) {
	cmd, err := Command(command)
	if err != nil {
		return nil, err
	}
	return new(Process).start(cmd, nil, nil)
}

// start sends standard output to stdout, or if that is nil to the same pipe as standard error.
func (p *Process) start(cmd *exec.Cmd, env []string, stdout *os.File) (*Process, error) {
	stderr, err := newPipe(&p.output)
	if err != nil {
		return nil, err
	}
	defer stderr.w.Close()
	p.drained, p.unwatch = stderr.drained, func() {}
	cmd.Env, cmd.Stdout, cmd.Stderr = append(os.Environ(), env...), cmp.Or(stdout, stderr.w), stderr.w
	if p.tree, err = startTree(cmd); err != nil {
		return nil, fmt.Errorf("start the command: %w", err)
	}
	return p, nil
}

// Run runs a shell command to its end. It cannot be cancelled, since half a
// failover is worse than a whole one. What it starts in the background stays.
func Run(command string, timeout time.Duration) error {
	ctx, cancel := context.WithTimeoutCause(context.Background(), timeout,
		fmt.Errorf("the command did not end within %v (--start-timeout)", timeout))
	defer cancel()
	p, err := Start(command)
	if err != nil {
		return err
	}
	if err := p.wait(ctx); err != nil {
		return p.Explain(err)
	}
	return nil
}

// Output runs a shell command to its end, with env added to its environment, and
// returns the last line of its standard output that is not blank, trimmed. What it
// starts in the background stays. If ctx ends first, all is killed, and the error wraps ctx's cause.
func Output(ctx context.Context, line string, env ...string) (lastLine string, err error) {
	cmd, err := Command(line)
	if err != nil {
		return "", err
	}
	p, last := &Process{}, &lineKeeper{}
	stdout, err := newPipe(io.MultiWriter(&p.output, last))
	if err != nil {
		return "", err
	}
	defer stdout.w.Close()
	if _, err := p.start(cmd, env, stdout.w); err != nil {
		return "", err
	}
	err = p.wait(ctx)
	stdout.catchUp()
	if err != nil {
		return "", p.Explain(err)
	}
	return last.String(), nil
}

// wait waits for the command's first process, and lets the others go.
func (p *Process) wait(ctx context.Context) error {
	select {
	case <-p.exited:
		p.release()
		if p.waitErr != nil {
			return fmt.Errorf("the command failed: %w", p.waitErr)
		}
		return nil
	case <-ctx.Done():
		p.Kill()
		return context.Cause(ctx)
	}
}

// Alive reports whether any of the processes still runs. A zombie does not.
func (p *Process) Alive() bool { return p.alive() }

// Ended describes a server that is no longer Alive.
func (p *Process) Ended() error {
	if p.waitErr == nil {
		return p.Explain(errors.New("the server ended with exit status 0; if it hands its work to a service, run it in the foreground instead"))
	}
	return p.Explain(fmt.Errorf("the server ended with %w", p.waitErr))
}

// Watch calls onEnd if the server ends before Unwatch, or any signal of ours.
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

// Kill sends SIGKILL to every process, and reports whether the server is known to be dead.
func (p *Process) Kill() bool {
	p.Unwatch()
	p.kill()
	return p.AwaitEnd(deathTimeout)
}

// Signal asks the server to end with SIGTERM, and does not wait. A second call sends nothing more.
func (p *Process) Signal() {
	p.Unwatch()
	p.terminate()
}

// Terminate is Signal and then AwaitEnd. It does not kill.
func (p *Process) Terminate(timeout time.Duration) bool {
	p.Signal()
	return p.AwaitEnd(timeout)
}

// Stop asks the server to end, and kills it if it does not.
func (p *Process) Stop() {
	if !p.Terminate(deathTimeout) {
		p.Kill()
	}
}

// AwaitEnd reports whether the server is known to be dead within the timeout.
// A process that is out of reach shows by still holding the output.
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
