package server

import (
	"bytes"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
)

// The server does not outlive a recorder that is killed.
func groupAttributes() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
}

// groupAlive does not count zombies, which stay for ever in a container whose init reaps none.
func groupAlive(group int) bool {
	if !groupExists(group) {
		return false
	}
	// The fields of proc_pid_stat(5) that follow the program's name.
	const state, processGroup, threads = 0, 2, 17
	paths, _ := filepath.Glob("/proc/[0-9]*/stat")
	for _, path := range paths {
		stat, _ := os.ReadFile(path) // the process may have gone meanwhile
		f := strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:]))
		if len(f) > threads && f[processGroup] == strconv.Itoa(group) && (f[state] != "Z" || f[threads] != "1") {
			return true
		}
	}
	return false
}
