package action

import (
	"context"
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
			s.process.Load().Signal()
			return nil
		},
		Drains: true,
		Settle: func() (bool, error) {
			switch {
			case !s.process.Load().AwaitEnd(s.o.Timeout):
				return false, fmt.Errorf("the server had not exited %v after SIGTERM (--start-timeout)", s.o.Timeout)
			case s.answers():
				return false, fmt.Errorf("%s still answers after the server has exited, so nothing was restarted; "+
					"give --allow-served if a front end answers for it", s.front.Name)
			}
			return !s.o.AllowServed, nil
		},
		Recover: func() error { return nil },
	}
}
