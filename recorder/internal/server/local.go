package server

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"sync/atomic"
	"time"
)

// drainTimeout is how long the output of an ended process may take to arrive.
const drainTimeout = 200 * time.Millisecond

// Local is the Shell of the machine that this process runs on.
type Local struct{}

// Start starts a shell line.
func (Local) Start(line string, env []string) (Job, error) {
	cmd := Command(line)
	cmd.Env = append(os.Environ(), env...)
	return startJob(cmd)
}

type localJob struct {
	*tree
	output transcript
	pipes  []*pipe
	// caughtUp is closed when all that the first process wrote has been read, with lastLine set.
	caughtUp chan struct{}
	lastLine []byte
	released atomic.Bool
}

// startJob keeps the command's standard output too, unless that has a place already.
func startJob(cmd *exec.Cmd) (Job, error) {
	j := &localJob{caughtUp: make(chan struct{})}
	err := j.capture(&cmd.Stderr)
	if err == nil && cmd.Stdout == nil {
		err = j.capture(&cmd.Stdout)
	}
	if err == nil {
		j.tree, err = startTree(cmd)
	}
	if err != nil {
		j.catchUp()
		return nil, fmt.Errorf("start the command: %w", err)
	}
	go func() {
		<-j.exited
		j.catchUp()
	}()
	return j, nil
}

func (j *localJob) capture(output *io.Writer) error {
	p, err := newPipe(&j.output)
	if err == nil {
		*output, j.pipes = p.w, append(j.pipes, p)
	}
	return err
}

func (j *localJob) catchUp() {
	// Standard output is the last.
	for _, p := range j.pipes {
		j.lastLine = p.catchUp()
	}
	close(j.caughtUp)
}

func (j *localJob) Send(o Order) {
	if o == Release {
		j.released.Store(true)
	}
	j.send(o)
}

func (j *localJob) Await(ctx context.Context, stage Stage) (s State, err error) {
	for _, reached := range []<-chan struct{}{j.caughtUp, j.gone}[:stage] {
		select {
		case <-reached:
		case <-ctx.Done():
			return s, context.Cause(ctx)
		}
	}
	if stage == Gone {
		s.Escaped = !j.drained()
	}
	if closed(j.caughtUp) {
		s.Exit, s.LastLine = j.exit, j.lastLine
	}
	if j.released.Load() && !closed(j.gone) {
		s.Running = j.running()
	}
	s.Output, s.Excerpt = j.output.lines()
	s.Others = j.otherExits()
	return s, nil
}

func (j *localJob) drained() bool {
	for _, p := range j.pipes {
		select {
		case <-p.drained:
		case <-time.After(drainTimeout):
			return closed(p.drained)
		}
	}
	return true
}
