package server

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"time"
)

// drainTimeout is how long the output of an ended process may take to arrive.
const drainTimeout = 200 * time.Millisecond

// Local is the Shell of the machine that this process runs on.
type Local struct{}

// Start starts a shell line.
func (Local) Start(line string, env []string) (Job, error) {
	cmd, err := Command(line)
	if err != nil {
		return nil, err
	}
	cmd.Env = append(os.Environ(), env...)
	return startJob(cmd)
}

type localJob struct {
	*tree
	output tail
	pipes  []*pipe
	// caughtUp is closed when all that the first process wrote has been read, with lastLine set.
	caughtUp chan struct{}
	lastLine []byte
}

// startJob keeps the command's standard output too, unless that has a place already.
func startJob(cmd *exec.Cmd) (Job, error) {
	j, last := &localJob{caughtUp: make(chan struct{})}, &lineKeeper{}
	capture := func(stream *io.Writer, to io.Writer) error {
		p, err := newPipe(to)
		if err == nil {
			*stream, j.pipes = p.w, append(j.pipes, p)
		}
		return err
	}
	err := capture(&cmd.Stderr, &j.output)
	if err == nil && cmd.Stdout == nil {
		err = capture(&cmd.Stdout, io.MultiWriter(&j.output, last))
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
		j.lastLine = []byte(last.String())
		close(j.caughtUp)
	}()
	return j, nil
}

func (j *localJob) catchUp() {
	for _, p := range j.pipes {
		p.catchUp()
	}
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
	s.Output = j.output.lines()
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
