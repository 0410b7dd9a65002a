package server

import (
	"bytes"
	"os"
	"strconv"
	"strings"
	"syscall"
)

// processID tells a process from a later one with the same pid.
type processID struct {
	pid        int
	startTicks string
}

type process struct {
	processID
	parent int
	name   string
	// dying says that it has exited or been killed, though some of its threads may be stuck in the kernel.
	dying bool
}

// readProcess reports false if the process has gone.
func readProcess(pid int) (process, bool) {
	// The fields of proc_pid_stat(5) that follow the program's name.
	const state, parent, start, pending = 0, 1, 19, 28
	stat, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/stat")
	f := strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:]))
	if len(f) <= pending {
		return process{}, false
	}
	p := process{processID: processID{pid, f[start]}}
	p.parent, _ = strconv.Atoi(f[parent])
	signals, _ := strconv.ParseUint(f[pending], 10, 64)
	p.dying = f[state] == "Z" || signals&(1<<(syscall.SIGKILL-1)) != 0
	p.name = string(stat[bytes.IndexByte(stat, '(')+1 : bytes.LastIndexByte(stat, ')')])
	return p, true
}

// descendants lists those of a process, parents first.
func descendants(root int) []process {
	children := map[int][]process{}
	entries, _ := os.ReadDir("/proc") // this program was started through it
	for _, entry := range entries {
		if pid, err := strconv.Atoi(entry.Name()); err == nil {
			if p, ok := readProcess(pid); ok {
				children[p.parent] = append(children[p.parent], p)
			}
		}
	}
	found := children[root]
	for i := 0; i < len(found); i++ {
		found = append(found, children[found[i].pid]...)
		delete(children, found[i].pid)
	}
	return found
}

// words are a process's arguments, joined.
func (id processID) words() string {
	words, _ := os.ReadFile("/proc/" + strconv.Itoa(id.pid) + "/cmdline") // one that has gone has none
	return string(words)
}

// signal pins the pid with a pidfd before it checks whose it is, so that no stranger is hit.
func (id processID) signal(signals ...syscall.Signal) {
	pinned, err := os.FindProcess(id.pid)
	if err != nil {
		return
	}
	if now, ok := readProcess(id.pid); ok && now.processID == id {
		for _, s := range signals {
			_ = pinned.Signal(s) // the recorder looks at whether it ends
		}
	}
	_ = pinned.Release() // it only closes the pidfd
}
