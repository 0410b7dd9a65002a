package action

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/stampede/stampede/formats"
	"github.com/stampede/stampede/recorder/internal/server"
)

// command runs one of the user's --during commands.
func (s *Service) command(index int, line string) *Action {
	executions := 0
	return &Action{
		Kind: formats.ActionCommand, Text: s.o.Shown(line), Index: index,
		Run: func(ctx context.Context, _ int) error {
			executions++
			_, err := s.output(ctx, line, fmt.Sprint("STAMPEDE_TURN=", executions))
			return err
		},
	}
}

// Snapshot runs the user's command, and gives keep the address that it printed.
func (s *Service) Snapshot(line string, keep func(address string) error) *Action {
	return &Action{
		Kind: formats.ActionSnapshot, Text: s.o.Shown(line),
		Run: func(ctx context.Context, number int) error {
			address, err := s.output(ctx, line, fmt.Sprint("STAMPEDE_SNAPSHOT=", number))
			if err != nil {
				return err
			} else if address == "" {
				return errors.New("the command printed nothing: its last line must be the snapshot's path or URI")
			}
			return keep(address)
		},
	}
}

// output lets a command end even if the run is stopping, since half a failover is worse than a whole one.
func (s *Service) output(ctx context.Context, line string, env ...string) (lastLine string, err error) {
	ctx, cancel := context.WithTimeoutCause(context.WithoutCancel(ctx), s.o.StartTimeout,
		fmt.Errorf("the command did not end within %v (--start-timeout)", s.o.StartTimeout))
	defer cancel()
	p, err := s.start(line, env...)
	if err != nil {
		return "", err
	}
	if !s.ownsAll() {
		defer p.Release()
	}
	// Commands run one at a time.
	s.background = append(slices.DeleteFunc(s.background, func(p *server.Process) bool { return !p.Alive() }), p)
	return p.Wait(ctx)
}

// run runs a command to its end, unless there is none.
func (s *Service) run(ctx context.Context, line string) (err error) {
	if line != "" {
		_, err = s.output(ctx, line)
	}
	return err
}

func (s *Service) start(line string, env ...string) (*server.Process, error) {
	return server.Start(s.host.Shell, line, slices.Concat(s.o.Environment(), env)...)
}
