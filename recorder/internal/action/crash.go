package action

import (
	"context"
	"errors"
	"time"

	"github.com/stampede/stampede/formats"
	"github.com/stampede/stampede/recorder/internal/fault"
)

// exitGrace is how long a server gets to end after a crash command that did not wait for it.
const exitGrace = time.Second

// crash runs the user's command, or else kills the server, or cuts the power.
func (s *Service) crash() *Action {
	if s.o.CrashCommand == "" || s.host.Power != nil || s.faults.CutsPower() {
		return s.kill(s.o.CrashCommand)
	}
	return &Action{
		Kind: Crash, Unproven: true,
		Run: func(ctx context.Context, _ int) error {
			s.expect(formats.EndedByCrash)
			return s.run(ctx, s.o.CrashCommand)
		},
		Settle: func() (bool, error) {
			p := s.process.Load()
			return p != nil && p.AwaitEnd(exitGrace) && !s.o.AllowServed, nil
		},
		Recover: func() error { return s.run(context.Background(), s.o.RecoverCommand) },
	}
}

// kill leaves nothing of the server, whatever the user's command does, which may be empty.
// It is a power cut for the sources that have those, and for a machine with a switch.
func (s *Service) kill(command string) *Action {
	dead := false
	return &Action{
		Kind:   Crash,
		Before: func() { _ = s.faults.Cut(fault.LeadUp) }, // the fence fails too, and is reported
		Run: func(ctx context.Context, _ int) error {
			s.expect(formats.EndedByCrash)
			if s.host.Power != nil {
				// A command cannot start on a machine whose disks have stopped.
				err := s.run(ctx, command)
				dead = true
				return errors.Join(err, s.faults.Cut(fault.Fence), s.powerOff())
			}
			err := errors.Join(s.faults.Cut(fault.Fence), s.run(ctx, command))
			dead = s.process.Load().Kill()
			s.noteEnd()
			return err
		},
		Settle: func() (bool, error) {
			if s.host.Power != nil {
				return dead, s.faults.Cut(fault.Drop)
			}
			if err := s.checkSilent("after SIGKILL to all of the server's processes, so nothing crashed; give --crash-cmd, or"); err != nil {
				return false, err
			}
			return dead && !s.o.AllowServed, s.faults.Cut(fault.Drop)
		},
		Recover: func() error {
			ctx := context.Background()
			if err := s.powerOn(ctx); err != nil {
				return err
			}
			return s.run(ctx, s.o.RecoverCommand)
		},
	}
}
