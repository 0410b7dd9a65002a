package server

import (
	"context"
	"errors"
	"fmt"
	"time"
)

// deathTimeout is how long processes get to end after a signal.
const deathTimeout = 5 * time.Second

// Process is the recorder's view of a Job, wherever that runs.
type Process struct {
	job Job
	// gone is closed when no process is left, with last set.
	gone chan struct{}
	last State
}

// Start starts a shell line.
func Start(shell Shell, line string, env ...string) (*Process, error) {
	job, err := shell.Start(line, env)
	if err != nil {
		return nil, err
	}
	return follow(job), nil
}

func follow(job Job) *Process {
	p := &Process{job: job, gone: make(chan struct{})}
	go func() {
		defer close(p.gone)
		var err error
		if p.last, err = job.Await(context.Background(), Gone); err != nil {
			p.last.Exit.Lost = true
		}
	}()
	return p
}

// Wait waits for the command's first process, and returns the last line of its standard output. What it
// starts in the background stays. If ctx ends first, all is killed, and the error wraps ctx's cause.
func (p *Process) Wait(ctx context.Context) (lastLine string, err error) {
	state, err := p.job.Await(ctx, Exited)
	if err != nil {
		p.Kill()
		return "", p.Explain(err)
	}
	if state.Exit != (ExitError{}) {
		return "", &outputError{fmt.Errorf("the command failed: %w", state.Exit), state.Output}
	}
	return string(state.LastLine), nil
}

// Alive reports whether any of the processes still runs. A zombie does not.
func (p *Process) Alive() bool { return !closed(p.gone) }

// State is what is known now. Of a machine that does not answer, that is nothing.
func (p *Process) State() State {
	if !p.Alive() {
		return p.last
	}
	ctx, cancel := context.WithTimeout(context.Background(), deathTimeout)
	defer cancel()
	state, _ := p.job.Await(ctx, Started)
	return state
}

// Ended describes a server that is no longer Alive.
func (p *Process) Ended() error {
	if exit := p.State().Exit; exit != (ExitError{}) {
		return p.Explain(fmt.Errorf("the server ended with %w", exit))
	}
	return p.Explain(errors.New("the server ended with exit status 0; if it hands its work to a service, run it in the foreground instead"))
}

// Kill sends SIGKILL to every process, and reports whether the server is known to be dead.
func (p *Process) Kill() bool {
	p.job.Send(Kill)
	return p.AwaitEnd(deathTimeout)
}

// Signal asks the server to end with SIGTERM, and does not wait. A second call sends nothing more.
func (p *Process) Signal() { p.job.Send(Terminate) }

// Release lets the processes outlive the recorder.
func (p *Process) Release() { p.job.Send(Release) }

// Stop asks the server to end, and kills it if it does not.
func (p *Process) Stop() {
	p.Signal()
	if !p.AwaitEnd(deathTimeout) {
		p.Kill()
	}
}

// AwaitEnd reports whether the server is known to be dead within the timeout.
func (p *Process) AwaitEnd(timeout time.Duration) bool {
	select {
	case <-p.gone:
	case <-time.After(timeout):
	}
	return !p.Alive() && !p.last.Escaped
}

// Explain adds the command's last output to an error, unless it has some already.
func (p *Process) Explain(err error) error {
	if _, has := errors.AsType[*outputError](err); has {
		return err
	}
	p.AwaitEnd(drainTimeout)
	return &outputError{err, p.State().Output}
}
