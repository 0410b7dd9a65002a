//go:build unix && !linux

package server

import (
	"errors"
	"syscall"
)

func groupAttributes() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setpgid: true} }

func groupAlive(group int) bool { return !errors.Is(syscall.Kill(-group, 0), syscall.ESRCH) }

func signalGroup(group int, s syscall.Signal) {
	_ = syscall.Kill(-group, s) // callers look at whether the group ends
}
