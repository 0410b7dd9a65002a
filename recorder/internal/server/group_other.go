//go:build unix && !linux

package server

import "syscall"

func groupAttributes() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setpgid: true} }

func groupAlive(group int) bool { return groupExists(group) }
