//go:build !linux

package server

import (
	"fmt"
	"os/exec"
	"syscall"
	"time"
)

const pollEvery = 10 * time.Millisecond

// tree is a command's process group, since only Linux can hold what leaves it.
type tree struct {
	group int
	// exited is closed at the end of the first process, with exit set, and gone at that of the group.
	exited, gone chan struct{}
	exit         ExitError
}

func startTree(cmd *exec.Cmd) (*tree, error) {
	cmd.SysProcAttr = groupAttributes()
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	t := &tree{group: cmd.Process.Pid, exited: make(chan struct{}), gone: make(chan struct{}), exit: ExitError{Lost: true}}
	go func() {
		_ = cmd.Wait() // the state has the outcome
		if cmd.ProcessState != nil {
			status, _ := cmd.ProcessState.Sys().(syscall.WaitStatus)
			t.exit = exitOf(status)
		}
		close(t.exited)
		for groupAlive(t.group) {
			time.Sleep(pollEvery)
		}
		close(t.gone)
	}()
	return t, nil
}

func (t *tree) otherExits() []ExitError { return nil }

func (t *tree) running() []string { return []string{fmt.Sprint("process group ", t.group)} }

func (t *tree) send(o Order) {
	switch {
	case closed(t.gone): // the group's number may be somebody else's by now
	case o == Terminate:
		signalGroup(t.group, syscall.SIGTERM)
	case o == Kill:
		signalGroup(t.group, syscall.SIGKILL)
	}
}
