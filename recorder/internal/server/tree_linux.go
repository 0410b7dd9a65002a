package server

import (
	"errors"
	"fmt"
	"os/exec"
	"slices"
	"sync"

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

	mu     sync.Mutex
	others []ExitError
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
	go t.follow()
	return t, nil
}

// follow takes the supervisor's reports until it ends.
func (t *tree) follow() {
	const maxOthers = 8
	for report := (ending{}); t.supervisor.Receive(&report) == nil; {
		if report.First {
			t.exit = report.Exit
			close(t.exited)
			continue
		}
		t.mu.Lock()
		if len(t.others) < maxOthers && !slices.Contains(t.others, report.Exit) {
			t.others = append(t.others, report.Exit)
		}
		t.mu.Unlock()
	}
	if !closed(t.exited) {
		t.exit.Lost = true
		close(t.exited)
	}
	_ = t.supervisor.Close() // a supervisor that was killed has been reported above
	close(t.gone)
}

func (t *tree) otherExits() []ExitError {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.Clone(t.others)
}

func (t *tree) running() (names []string) {
	for _, p := range descendants(t.supervisor.Pid()) {
		names = append(names, fmt.Sprintf("%s (%d)", shorten([]byte(p.name)), p.pid))
	}
	return names
}

func asError(failure string) error {
	if failure == "" {
		return nil
	}
	return errors.New(failure)
}

func (t *tree) send(o Order) {
	_ = t.supervisor.Send(o) // it fails only if no process is left
}
