// Package server runs a user's commands, here or through a Shell on another machine.
//
// On Linux each runs under a supervising process, which holds all that it starts,
// also daemons, reaps them, and kills them if the recorder dies. Elsewhere a
// command is its process group.
package server

import (
	"context"
	"fmt"
	"syscall"
)

// Shell starts commands on some machine. One for another machine passes each call on to Local there.
type Shell interface {
	// Start starts a shell line, with env added to that machine's environment.
	Start(line string, env []string) (Job, error)
}

// Job is a command together with all that it starts. It is safe for concurrent use.
type Job interface {
	// Send does not wait, and does nothing once the Job is Gone.
	Send(Order)
	// Await waits for a Stage. It fails only if ctx ends, or the machine is lost.
	Await(ctx context.Context, stage Stage) (State, error)
}

// Order is what a Job can be told.
type Order int

// The orders.
const (
	// Terminate sends SIGTERM to the first process, and once that has ended to those that it left. A second one sends nothing more.
	Terminate Order = iota
	// Kill is also what the recorder's own end means, unless Release came before.
	Kill
	// Release lets the processes outlive the recorder.
	Release
)

// Stage is a moment in a Job's life.
type Stage int

// The stages, in order.
const (
	// Started is reached at once.
	Started Stage = iota
	// Exited is the end of the first process.
	Exited
	// Gone is the end of the last.
	Gone
)

// State is what is known of a Job. It can travel as JSON.
type State struct {
	// Exit is how the first process ended. It is zero while that runs, and after a success.
	Exit ExitError
	// LastLine is the last line of standard output that is not blank, trimmed, as it was when the Job Exited.
	LastLine []byte
	// Output is the last lines of both streams, with nothing in them that would steer a terminal.
	Output []string
	// Excerpt is the lines around those that may report a death, however long ago.
	Excerpt []string
	// Others are the first few ways in which processes failed that their parents had left.
	Others []ExitError
	// Running has the program and the id of each process that is left of a Job after Release.
	Running []string
	// Escaped says of a Job that is Gone that a process out of reach still holds its output.
	Escaped bool
}

// ExitError is the end of a process that did not succeed, by a Signal or else with a Status.
type ExitError struct {
	Status int
	Signal syscall.Signal
	// Lost says that nobody saw the end, since the supervising process or its machine went away.
	Lost bool
}

func (e ExitError) Error() string {
	switch {
	case e.Lost:
		return "the loss of its supervising process"
	case e.Signal != 0:
		return "signal: " + e.Signal.String()
	}
	return fmt.Sprint("exit status ", e.Status)
}

func exitOf(status syscall.WaitStatus) ExitError {
	if status.Signaled() {
		return ExitError{Signal: status.Signal()}
	}
	return ExitError{Status: status.ExitStatus()}
}

func closed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}
