package server

import (
	"os"
	"syscall"
)

// Windows has no process groups that can be signalled, so a group is its first process.

func groupAttributes() *syscall.SysProcAttr { return nil }

func groupAlive(int) bool { return false }

func signalGroup(group int, _ syscall.Signal) {
	if p, err := os.FindProcess(group); err == nil {
		_ = p.Kill() // callers look at whether it ends
	}
}
