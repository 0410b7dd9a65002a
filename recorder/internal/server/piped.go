package server

import (
	"errors"
	"os"
	"time"
)

// Piped is a command whose standard input and output are the caller's.
type Piped struct {
	*Process
	Stdin, Stdout *os.File
}

// StartPiped starts a shell command, with args added to it as further words.
func StartPiped(line string, args ...string) (*Piped, error) {
	cmd := Command(line, args...)
	theirInput, input, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer theirInput.Close()
	output, theirOutput, err := os.Pipe()
	if err != nil {
		return nil, errors.Join(err, input.Close())
	}
	defer theirOutput.Close()
	cmd.Stdin, cmd.Stdout = theirInput, theirOutput
	job, err := startJob(cmd)
	if err != nil {
		return nil, errors.Join(err, input.Close(), output.Close())
	}
	return &Piped{follow(job), input, output}, nil
}

// Hangup ends the command's input, and kills whatever of it has not ended within the time.
func (p *Piped) Hangup(within time.Duration) {
	_ = p.Stdin.Close() // Nothing is buffered.
	if !p.AwaitEnd(within) {
		p.Kill()
	}
	_ = p.Stdout.Close() // It was only read.
}

// Exit says how the command's first process ended. It is the zero ExitError after a success, and while that runs.
func (p *Piped) Exit() ExitError { return p.State().Exit }
