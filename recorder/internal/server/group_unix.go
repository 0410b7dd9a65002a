//go:build unix

package server

import (
	"errors"
	"syscall"
)

func signalGroup(group int, s syscall.Signal) {
	_ = syscall.Kill(-group, s) // callers look at whether the group ends
}

func groupExists(group int) bool { return !errors.Is(syscall.Kill(-group, 0), syscall.ESRCH) }
