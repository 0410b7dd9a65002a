package action

import (
	"context"
	"errors"
	"fmt"

	"github.com/stampede/stampede/formats"
)

// restart stops the server cleanly. Some servers wait for their clients after
// SIGTERM, so it is only awaited once the connections are closed.
func (s *Service) restart() *Action {
	return &Action{
		Kind: formats.ActionRestart,
		Text: "SIGTERM to the server",
		Run: func(context.Context, int) error {
			s.expect(formats.EndedByStop)
			s.process.Load().Signal()
			return nil
		},
		Drains: true,
		Settle: func() (bool, error) {
			if !s.process.Load().AwaitEnd(s.o.StartTimeout) {
				return false, fmt.Errorf("the server had not exited %v after SIGTERM (--start-timeout); a wrapper must pass the signal on, or exec the server", s.o.StartTimeout)
			}
			// What it had not stored is no further finding.
			if s.noteEnd() != formats.EndedByStop {
				return false, errors.New("the server died while it was being stopped")
			}
			return !s.o.AllowServed, s.checkSilent("after the server has exited, so nothing was restarted; give")
		},
		Recover: func() error { return nil },
	}
}
