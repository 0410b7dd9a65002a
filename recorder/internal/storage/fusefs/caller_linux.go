package fusefs

import (
	"bytes"
	"os"
	"strconv"
	"strings"

	"github.com/stampede/stampede/recorder/internal/child"
)

// role is what a process is to the run.
type role int

const (
	// The server's calls get faults, and its changes may be lost.
	roleServer role = iota
	// A --during command that is still running gets no faults, but shares the server's power.
	roleCommand
	// Any process that the run did not start gets no faults, and loses nothing.
	roleStranger
)

// caller is a process. An open file stays its opener's, also when a kernel thread uses it, as for a loop device.
type caller struct {
	stranger bool
	// command is the supervisor of the --during command that it belongs to, or 0.
	command int
}

// callerOf follows a thread's ancestors up to the recorder, which is the parent of this process.
func callerOf(thread uint32) caller {
	var c caller
	recorder := os.Getppid()
	if isThreadOf(int(thread), recorder) {
		return c
	}
	for pid := int(thread); pid != recorder; {
		name, parent := readProcess(pid)
		if parent == 0 {
			return caller{stranger: true}
		}
		if name == child.CommandTitle {
			c.command = pid
		}
		pid = parent
	}
	return c
}

// role may change, since what a command leaves running has taken the server's place.
func (c caller) role() role {
	if c.stranger {
		return roleStranger
	}
	if c.command != 0 {
		if name, _ := readProcess(c.command); name == child.CommandTitle {
			return roleCommand
		}
	}
	return roleServer
}

// readProcess gives the parent 0 to one that has none, has gone, or is in another namespace.
func readProcess(pid int) (name string, parent int) {
	stat, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/stat")
	start, end := bytes.IndexByte(stat, '('), bytes.LastIndexByte(stat, ')')
	fields := strings.Fields(string(stat[end+1:]))
	if start < 0 || len(fields) < 2 {
		return "", 0
	}
	parent, _ = strconv.Atoi(fields[1])
	return string(stat[start+1 : end]), parent
}

func isThreadOf(thread, pid int) bool {
	_, err := os.Stat("/proc/" + strconv.Itoa(pid) + "/task/" + strconv.Itoa(thread))
	return err == nil
}
