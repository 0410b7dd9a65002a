package action

import (
	"context"
	"fmt"
	"time"

	"github.com/stampede/stampede/recorder/internal/server"
)

// exitGrace is how long a server gets to end after a crash command that did not wait for it.
const exitGrace = time.Second

// crash runs the user's command, or else kills the server.
func (s *Service) crash() *Action {
	if s.o.CrashCommand == "" {
		a := s.kill()
		a.Recover = s.runRecoverCommand
		return a
	}
	return &Action{
		Kind: Crash,
		Run:  func(context.Context, int) error { return server.Run(s.o.CrashCommand, s.o.Timeout) },
		Settle: func() (bool, error) {
			p := s.process.Load()
			return p != nil && p.AwaitEnd(exitGrace) && !s.o.AllowServed, nil
		},
		Recover: s.runRecoverCommand,
	}
}

// kill is the crash that needs no command of the user's.
func (s *Service) kill() *Action {
	dead := false
	return &Action{
		Kind: Crash,
		Run: func(context.Context, int) error {
			dead = s.process.Load().Kill()
			return nil
		},
		Settle: func() (bool, error) {
			if s.answers() {
				return false, fmt.Errorf("%s still answers after SIGKILL to all of the server's processes, so nothing crashed; "+
					"give --crash-cmd, or --allow-served if a front end answers for it", s.front.Name)
			}
			return dead && !s.o.AllowServed, nil
		},
		Recover: func() error { return nil },
	}
}

func (s *Service) runRecoverCommand() error {
	if s.o.RecoverCommand == "" {
		return nil
	}
	return server.Run(s.o.RecoverCommand, s.o.Timeout)
}
