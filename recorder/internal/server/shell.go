package server

import (
	"os/exec"
	"runtime"
	"strings"
)

// Command returns an unstarted command for a shell line, with args added to it as further words.
func Command(line string, args ...string) *exec.Cmd {
	shell := "/bin/sh"
	if runtime.GOOS == "windows" {
		// Git for Windows has one.
		shell = "sh"
	}
	if len(args) == 0 {
		return exec.Command(shell, "-c", line)
	}
	return exec.Command(shell, append([]string{"-c", strings.TrimSpace(line) + ` "$@"`, shell}, args...)...)
}
