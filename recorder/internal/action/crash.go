package action

import (
	"context"
	"errors"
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
	if s.store.folder != "" && s.store.faults.Cut() {
		return s.commandAndCut()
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

// commandAndCut leaves nothing of the server, whatever the user's command does, since nothing outlives a power cut.
func (s *Service) commandAndCut() *Action {
	a := s.kill()
	kill := a.Run
	a.Run = func(ctx context.Context, number int) error {
		if err := s.store.fence(); err != nil {
			return err
		}
		return errors.Join(server.Run(s.o.CrashCommand, s.o.Timeout), kill(ctx, number))
	}
	a.Recover = s.runRecoverCommand
	return a
}

// kill is the crash that needs no command of the user's, and a power cut if the storage has those.
func (s *Service) kill() *Action {
	dead := false
	return &Action{
		Kind:   Crash,
		Before: s.store.falter,
		Run: func(context.Context, int) error {
			err := s.store.fence()
			dead = s.process.Load().Kill()
			return err
		},
		Settle: func() (bool, error) {
			if s.answers() {
				return false, fmt.Errorf("%s still answers after SIGKILL to all of the server's processes, so nothing crashed; "+
					"give --crash-cmd, or --allow-served if a front end answers for it", s.front.Name)
			}
			return dead && !s.o.AllowServed, s.store.cut()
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
