package guestinit

import (
	"bytes"
	"encoding/json"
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

	"github.com/stampede/stampede/recorder/guest/internal/wire"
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

// serveHost runs commands until the host goes away.
func serveHost() error {
	port, err := openPort(wire.PortName)
	if err != nil {
		return err
	}
	host := wire.NewSender(port)
	// Writing waits for the host to connect, whereas reading would find the end.
	if err := host.Send(wire.Alive, nil); err != nil {
		return err
	}
	go func() {
		for range time.Tick(wire.HeartbeatPeriod) {
			_ = host.Send(wire.Alive, nil)
		}
	}()
	var (
		running *command
		input   []byte
	)
	for {
		f, err := wire.Receive(port)
		switch {
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return err
		case f.Kind == wire.Interrupt && running != nil:
			_ = running.process.Signal(os.Interrupt) // It may have just ended.
		case f.Kind == wire.Stdin:
			input = append(input, f.Payload...)
		case f.Kind == wire.Start:
			running, err = startCommand(host, f.Payload, input)
			if input = nil; err != nil {
				_ = host.Send(wire.Stderr, fmt.Appendf(nil, "in the guest: %v\n", err))
				_ = host.Send(wire.Exit, []byte{exitFailed})
			}
		}
	}
}

// command is a running program. It ignores errors in sending to the host,
// because serveHost sees a lost host too, and powers off.
type command struct {
	host    *wire.Sender
	process *os.Process
	relays  sync.WaitGroup
	ended   atomic.Bool
}

func startCommand(host *wire.Sender, request, input []byte) (*command, error) {
	var spec wire.Command
	if err := json.Unmarshal(request, &spec); err != nil {
		return nil, err
	}
	c := &command{host: host}
	cmd := exec.Command(spec.Args[0], spec.Args[1:]...)
	cmd.Env = append(os.Environ(), spec.Env...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if len(input) > 0 {
		r, w, err := os.Pipe()
		if err != nil {
			return nil, err
		}
		defer r.Close()
		cmd.Stdin = r
		go func() {
			defer w.Close()
			_, _ = w.Write(input) // The command need not read it all.
		}()
	}
	for kind, stream := range map[wire.Kind]*io.Writer{wire.Stdout: &cmd.Stdout, wire.Stderr: &cmd.Stderr} {
		r, w, err := os.Pipe()
		if err != nil {
			return nil, err
		}
		defer w.Close()
		*stream = w
		c.relays.Go(func() { c.relay(kind, r) })
	}
	if spec.OnLink {
		link, err := openPort(wire.LinkName)
		if err != nil {
			return nil, err
		}
		defer link.Close()
		// Writing waits for the host to connect, so a program that speaks first never finds the end too soon.
		cmd.Stdin, cmd.Stdout = link, link
	}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	c.process = cmd.Process
	go c.finish()
	return c, nil
}

// relay stops at the pipe's end, or when the pipe stays empty after the command
// has ended: a process stuck in the kernel can hold it open for ever.
func (c *command) relay(kind wire.Kind, pipe *os.File) {
	defer pipe.Close()
	buffer := make([]byte, 64<<10)
	for {
		ended := c.ended.Load()
		_ = pipe.SetReadDeadline(time.Now().Add(time.Second))
		n, err := pipe.Read(buffer)
		if n > 0 {
			_ = c.host.Send(kind, buffer[:n])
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
	_ = c.host.Send(wire.Exit, []byte{byte(code)})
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
	_ = c.host.Send(wire.Stderr, []byte("in the guest: the command cannot exit, because one of its threads is stuck in the kernel\n"))
	return exitFailed
}

// exiting reports that the command's first thread has ended.
func (c *command) exiting() bool {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", c.process.Pid))
	return bytes.Contains(status, []byte("\nState:\tZ"))
}
