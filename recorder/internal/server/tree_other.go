//go:build !linux

package server

import (
	"os/exec"
	"syscall"
)

// tree is a command's process group, since only Linux can hold what leaves it.
type tree struct {
	exit
	group int
}

func startTree(cmd *exec.Cmd) (*tree, error) {
	cmd.SysProcAttr = groupAttributes()
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	t := &tree{exit: exit{exited: make(chan struct{})}, group: cmd.Process.Pid}
	go func() {
		if t.waitErr = cmd.Wait(); cmd.ProcessState != nil {
			status, _ := cmd.ProcessState.Sys().(syscall.WaitStatus)
			t.waitErr = exitError(status)
		}
		close(t.exited)
	}()
	return t, nil
}

func (t *tree) alive() bool { return !closed(t.exited) || groupAlive(t.group) }

func (t *tree) terminate() { t.signal(syscall.SIGTERM) }

func (t *tree) kill() { t.signal(syscall.SIGKILL) }

func (t *tree) release() {}

func (t *tree) signal(s syscall.Signal) {
	// The number of a group that has ended may be somebody else's by now.
	if t.alive() {
		signalGroup(t.group, s)
	}
}
