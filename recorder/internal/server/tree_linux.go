package server

import (
	"errors"
	"os/exec"
	"syscall"

	"github.com/stampede/stampede/recorder/internal/child"
)

// tree is the recorder's end of a supervisor.
type tree struct {
	supervisor *child.Process
	// exited is closed at the end of the first process, with exit set.
	exited chan struct{}
	exit   ExitError
	// gone is closed when the supervisor has exited, which it does after its last descendant.
	gone chan struct{}
}

func startTree(cmd *exec.Cmd) (*tree, error) {
	if cmd.Err != nil {
		return nil, cmd.Err
	}
	supervisor, err := child.Start(supervisorName, cmd.Stdin, cmd.Stdout, cmd.Stderr)
	if err != nil {
		return nil, err
	}
	t := &tree{exited: make(chan struct{}), supervisor: supervisor, gone: make(chan struct{})}
	var failure string
	if err := supervisor.Call(program{[]byte(cmd.Path), toBytes(cmd.Args), toBytes(cmd.Environ())}, &failure); err != nil || failure != "" {
		return nil, errors.Join(err, asError(failure), supervisor.Close())
	}
	go func() {
		var status syscall.WaitStatus
		if err := supervisor.Receive(&status); err != nil {
			t.exit.Lost = true
		} else {
			t.exit = exitOf(status)
		}
		close(t.exited)
		_ = supervisor.Receive(&failure) // nothing more is sent: this waits for the supervisor's end
		_ = supervisor.Close()           // a supervisor that was killed has been reported above
		close(t.gone)
	}()
	return t, nil
}

func asError(failure string) error {
	if failure == "" {
		return nil
	}
	return errors.New(failure)
}

func (t *tree) Send(o Order) {
	_ = t.supervisor.Send(o) // it fails only if no process is left
}
