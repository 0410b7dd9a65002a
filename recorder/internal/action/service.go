package action

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/stampede/stampede/recorder/internal/server"
)

const (
	retryEvery = 10 * time.Millisecond
	// probeTimeout bounds the look at whether the target answers.
	probeTimeout = time.Second
)

// Front is the target as its clients find it. Any of the functions may be nil.
type Front struct {
	// Name is for messages, and holds no password.
	Name string
	// Served names an address that some process demonstrably serves, or is empty.
	Served func(ctx context.Context) string
	// Answers reports whether the target can be read.
	Answers func(ctx context.Context) bool
	// ClearRemains removes what a dead server leaves that would keep the next from starting.
	ClearRemains func() error
	// Hopeless reports whether an error of connecting will not pass by waiting.
	Hopeless func(error) bool
}

// Service is the life of the user's server, and of the storage under it. It
// never connects by itself. A run without a server has one too, which only
// runs commands and waits.
type Service struct {
	o       Options
	front   Front
	process atomic.Pointer[server.Process]
	store   store
}

// NewService touches nothing yet.
func NewService(o Options, f Front) *Service {
	faults, _ := o.faults() // Check has reported any error.
	// Errors are spared until a Runner begins.
	return &Service{o: o, front: f, store: store{folder: o.Storage, faults: faults, sectorBytes: minSectorBytes, spares: 1, dealt: map[string]int64{}}}
}

// Start mounts the storage and starts the server, if there is one, and tries connect until it succeeds.
func (s *Service) Start(ctx context.Context, connect func(context.Context) error) error {
	if s.o.Server != "" && !s.o.AllowServed && s.front.Served != nil {
		probe, cancel := context.WithTimeout(ctx, probeTimeout)
		defer cancel()
		if address := s.front.Served(probe); address != "" {
			return fmt.Errorf("%s is already served, before --server has started, so the run would overwrite another server's disk: "+
				"stop that server, or add --allow-served if it is a front end to yours", address)
		}
	}
	if err := s.store.open(s.o); err != nil {
		return err
	}
	return s.await(ctx, connect, nil)
}

// DiesWithin returns the error of a server that ends within the time.
func (s *Service) DiesWithin(limit time.Duration) error {
	if p := s.process.Load(); p != nil && p.AwaitEnd(limit) {
		return p.Ended()
	}
	return nil
}

// await tries connect until it succeeds, and starts the server once if it is
// not running. If a command of the user's took the target away, atWork says
// whether it still runs: until it ends no server is started, and time does not count.
func (s *Service) await(ctx context.Context, connect func(context.Context) error, atWork func() bool) error {
	started := false
	var last error
	for deadline := time.Now().Add(s.o.Timeout); time.Now().Before(deadline); time.Sleep(retryEvery) {
		waiting := atWork != nil && atWork()
		if waiting {
			deadline = time.Now().Add(s.o.Timeout)
		}
		// A command may have put a server of its own in the place of ours.
		if !started && !waiting && s.down() && (atWork == nil || !s.served(ctx)) {
			if err := s.startServer(); err != nil {
				return err
			}
			started = true
		}
		attempt, cancel := context.WithDeadline(ctx, deadline)
		// Even a refusal may pass: a new device is busy while the kernel scans it,
		// and a crashed one until the last request on its old descriptor returns.
		err := connect(attempt)
		timedOut := attempt.Err() != nil
		cancel()
		switch {
		case err == nil:
			return nil
		case ctx.Err() != nil:
			return context.Cause(ctx)
		case s.front.Hopeless != nil && s.front.Hopeless(err):
			return err
		case started && s.down():
			return fmt.Errorf("%s never opened: %w", s.front.Name, s.process.Load().Ended())
		case last == nil || !timedOut:
			last = err
		}
	}
	return s.Explain(fmt.Errorf("%s did not open within %v (--start-timeout): %w", s.front.Name, s.o.Timeout, last))
}

// down reports whether the run has a server to run, and it is not running.
func (s *Service) down() bool {
	p := s.process.Load()
	return s.o.Server != "" && (p == nil || !p.Alive())
}

func (s *Service) startServer() error {
	if err := s.clearRemains(); err != nil {
		return err
	}
	s.store.serverStarts()
	p, err := server.Start(s.o.Server)
	if err == nil {
		s.process.Store(p)
	}
	return err
}

func (s *Service) clearRemains() error {
	if s.front.ClearRemains == nil {
		return nil
	}
	return s.front.ClearRemains()
}

// served reports whether something other than a front end serves the target.
func (s *Service) served(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	return !s.o.AllowServed && s.front.Served != nil && s.front.Served(ctx) != ""
}

// answers reports whether something other than a front end answers for the target.
func (s *Service) answers() bool {
	ctx, cancel := context.WithTimeout(context.Background(), probeTimeout)
	defer cancel()
	return !s.o.AllowServed && s.front.Answers != nil && s.front.Answers(ctx)
}

// Explain adds the server's last output to an error that lacks it.
func (s *Service) Explain(err error) error {
	if p := s.process.Load(); p != nil {
		return p.Explain(err)
	}
	return err
}

// Close stops the server, if the run started one, and takes the storage away.
func (s *Service) Close() error {
	p := s.process.Load()
	if p == nil {
		return s.store.close()
	}
	p.Stop()
	return errors.Join(s.clearRemains(), s.store.close())
}
