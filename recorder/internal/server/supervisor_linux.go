package server

import (
	"errors"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/stampede/stampede/recorder/internal/child"
)

const (
	supervisorName = "stampede-supervisor"
	// rescanEvery paces the search for processes that are due a signal.
	rescanEvery = 10 * time.Millisecond
)

func init() { child.Main(supervisorName, supervise) }

// program is what a supervisor runs. It does not travel as arguments, where the
// user's `pkill -f` would match it, nor as strings, which JSON would force into UTF-8.
type program struct {
	Path      []byte
	Args, Env [][]byte
}

func toBytes(texts []string) (all [][]byte) {
	for _, text := range texts {
		all = append(all, []byte(text))
	}
	return all
}

func toStrings(all [][]byte) (texts []string) {
	for _, b := range all {
		texts = append(texts, string(b))
	}
	return texts
}

// ending is a supervisor's report of the first process's end, or of another's failure.
type ending struct {
	First bool
	Exit  ExitError
}

// supervisor is the parent of a command and, as a subreaper, of all that the
// command orphans. So its descendants are exactly the command's processes.
type supervisor struct {
	link *child.Link
	// group is the command's pid and process group.
	group  int
	reaped bool
	// unsignalled ran when the order to terminate came, and have had no SIGTERM yet.
	unsignalled map[processID]bool
	killing     bool
	// words may name the mount points of the command: its arguments and environment, and the arguments of what was killed.
	words []string
}

// supervise replies with the failure or "" when the command has started, and then with endings.
func supervise(link *child.Link) {
	var p program
	if link.Receive(&p) != nil {
		return
	}
	deaths := make(chan os.Signal, 1)
	signal.Notify(deaths, syscall.SIGCHLD)
	s, olderMounts := supervisor{link: link, words: toStrings(slices.Concat(p.Args, p.Env))}, fuseMounts()
	if err := s.start(p); err != nil {
		s.reply(err.Error())
		return
	}
	s.reply("")
	orders := make(chan Order)
	go func() {
		defer close(orders)
		for o := Order(0); link.Receive(&o) == nil; {
			orders <- o
		}
	}()
	recorder, looks := os.Getppid(), time.Tick(time.Second)
	for released := false; s.reap(); {
		var rescan <-chan time.Time
		if s.signal() {
			rescan = time.After(rescanEvery)
		}
		select {
		case <-deaths:
		case <-rescan:
		case <-looks:
			// A recorder that was killed keeps its end of the link for as long as it waits on this command's device.
			if p, _ := readProcess(recorder); p.dying && !released && !s.killing {
				s.beginKilling()
			}
		case o, open := <-orders:
			switch {
			case !open && released:
				return
			case !open:
				orders = nil
				s.beginKilling()
			case o == Kill:
				s.beginKilling()
			case o == Release:
				released = true
			case s.unsignalled == nil:
				s.unsignalled = map[processID]bool{}
				for _, p := range descendants(os.Getpid()) {
					s.unsignalled[p.processID] = true
				}
			}
		}
	}
	removeDeadMounts(olderMounts, s.words)
}

func (s *supervisor) beginKilling() {
	s.killing = true
	for _, p := range descendants(os.Getpid()) {
		s.words = append(s.words, p.words())
	}
}

func (s *supervisor) reply(failure string) {
	_ = s.link.Send(failure) // the recorder's end shows on the receiving side
}

func (s *supervisor) start(p program) error {
	err := unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
	if err != nil {
		return fmt.Errorf("become a subreaper: %w", err)
	}
	if slices.ContainsFunc(toStrings(p.Env), func(v string) bool { return strings.HasPrefix(v, "STAMPEDE_TURN=") }) {
		setTitle(child.CommandTitle)
	}
	// Pdeathsig follows the calling thread, which during init is the main one.
	s.group, err = syscall.ForkExec(string(p.Path), toStrings(p.Args), &syscall.ProcAttr{
		Env: toStrings(p.Env), Files: []uintptr{0, 1, 2},
		Sys: &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL},
	})
	if err != nil {
		return fmt.Errorf("%s: %w", p.Path, err)
	}
	return nil
}

func setTitle(title string) {
	_ = os.WriteFile("/proc/self/comm", []byte(title), 0) // a process may always name itself
}

// reap collects the children that have ended, and reports whether any is left.
func (s *supervisor) reap() bool {
	for {
		var status syscall.WaitStatus
		pid, err := syscall.Wait4(-1, &status, syscall.WNOHANG|syscall.WALL, nil)
		switch {
		case errors.Is(err, syscall.ECHILD):
			return false
		case pid == 0:
			return true
		case pid == s.group && !s.reaped:
			s.reaped = true
			setTitle(supervisorName)
			_ = s.link.Send(ending{true, exitOf(status)}) // the recorder's end shows on the receiving side
		case err == nil && !s.killing && !exitOf(status).Requested():
			_ = s.link.Send(ending{false, exitOf(status)})
		}
	}
}

// signal sends the signals that are due, and reports whether more may become so.
//
// SIGTERM goes to the first process alone, since a server or its wrapper stops the
// others in an order of its own. Once it has ended, those without a parent follow.
func (s *supervisor) signal() bool {
	if s.killing {
		if !s.reaped { // so the group's number is still ours
			_ = syscall.Kill(-s.group, syscall.SIGKILL) // the recorder looks at whether they end
		}
		for _, p := range descendants(os.Getpid()) {
			p.signal(syscall.SIGKILL)
		}
		return true
	}
	if len(s.unsignalled) == 0 {
		return false
	}
	for _, p := range descendants(os.Getpid()) {
		if s.unsignalled[p.processID] && p.parent == os.Getpid() && (s.reaped || p.pid == s.group) {
			delete(s.unsignalled, p.processID)
			p.signal(syscall.SIGTERM, syscall.SIGCONT)
		}
	}
	return true
}
