package guestinit

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/stampede/stampede/recorder/guest/internal/inside"
	"github.com/stampede/stampede/recorder/internal/agent"
)

const (
	// exitFailed is the code of a command that could not start or end. It is
	// the code that Stampede's programs give to set-up errors.
	exitFailed = 2
	// exitSignalled plus its number stands for a fatal signal, as in a shell.
	exitSignalled = 128

	// stuckAfter is how long an exiting command may wait for hung I/O.
	stuckAfter = 10 * time.Second
)

// handlePrograms is the far end of guest.Guest.Run, which makes one call at a time but for Interrupt.
func handlePrograms(h agent.Handlers) {
	var running atomic.Pointer[command]
	inside.Start.Handle(h, func(_ context.Context, p inside.Program) (agent.None, error) {
		c := &command{output: make(chan inside.Output, 16)}
		if err := c.start(p); err != nil {
			c.output <- inside.Output{Stderr: fmt.Appendf(nil, "in the guest: %v\n", err), Exited: true, ExitCode: exitFailed}
		}
		running.Store(c)
		return agent.None{}, nil
	})
	inside.Collect.Handle(h, func(context.Context, agent.None) (inside.Output, error) { return <-running.Load().output, nil })
	inside.Interrupt.Handle(h, func(context.Context, agent.None) (agent.None, error) {
		if p := running.Load().process; p != nil {
			_ = p.Signal(os.Interrupt) // It may have just ended.
		}
		return agent.None{}, nil
	})
}

// command is a running program.
type command struct {
	output  chan inside.Output
	process *os.Process
	relays  sync.WaitGroup
	ended   atomic.Bool
}

func asStdout(text []byte) inside.Output { return inside.Output{Stdout: text} }
func asStderr(text []byte) inside.Output { return inside.Output{Stderr: text} }

func (c *command) start(p inside.Program) error {
	cmd := exec.Command(p.Args[0], p.Args[1:]...)
	cmd.Env = append(os.Environ(), p.Env...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	for stream, as := range map[*io.Writer]func([]byte) inside.Output{&cmd.Stdout: asStdout, &cmd.Stderr: asStderr} {
		r, w, err := os.Pipe()
		if err != nil {
			return err
		}
		defer w.Close()
		*stream = w
		c.relays.Go(func() { c.relay(r, as) })
	}
	if err := cmd.Start(); err != nil {
		return err
	}
	c.process = cmd.Process
	go c.finish()
	return nil
}

// relay stops at the pipe's end, or when the pipe stays empty after the command
// has ended: a process stuck in the kernel can hold it open for ever.
func (c *command) relay(pipe *os.File, as func([]byte) inside.Output) {
	defer pipe.Close()
	buffer := make([]byte, 64<<10)
	for {
		ended := c.ended.Load()
		_ = pipe.SetReadDeadline(time.Now().Add(time.Second))
		n, err := pipe.Read(buffer)
		if n > 0 {
			c.output <- as(bytes.Clone(buffer[:n]))
		}
		if err != nil && (ended || !errors.Is(err, os.ErrDeadlineExceeded)) {
			return
		}
	}
}

func (c *command) finish() {
	code := c.wait()
	// The next command gets a guest without this one's children.
	_ = unix.Kill(-1, unix.SIGKILL)
	c.ended.Store(true)
	c.relays.Wait()
	c.output <- inside.Output{Exited: true, ExitCode: code}
}

// wait returns the command's exit code. It reaps every orphan on the way, as an
// init must: a supervisor cannot tell a zombie in a process group from a server.
func (c *command) wait() int {
	childEnded := make(chan os.Signal, 1)
	signal.Notify(childEnded, unix.SIGCHLD)
	defer signal.Stop(childEnded)
	for lastSeenRunning := time.Now(); time.Since(lastSeenRunning) < stuckAfter; {
		var status unix.WaitStatus
		switch pid, _ := unix.Wait4(-1, &status, unix.WNOHANG, nil); {
		case pid == c.process.Pid && status.Signaled():
			return exitSignalled + int(status.Signal())
		case pid == c.process.Pid:
			return status.ExitStatus()
		case pid > 0:
			continue
		}
		select {
		case <-childEnded:
		case <-time.After(time.Second):
		}
		if !c.exiting() {
			lastSeenRunning = time.Now()
		}
	}
	c.output <- asStderr([]byte("in the guest: the command cannot exit, because one of its threads is stuck in the kernel\n"))
	return exitFailed
}

// exiting reports that the command's first thread has ended.
func (c *command) exiting() bool {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", c.process.Pid))
	return bytes.Contains(status, []byte("\nState:\tZ"))
}
