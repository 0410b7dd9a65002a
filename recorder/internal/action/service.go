package action

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/stampede/stampede/formats"
	"github.com/stampede/stampede/recorder/internal/fault"
	"github.com/stampede/stampede/recorder/internal/server"
	"github.com/stampede/stampede/recorder/internal/storage"
	"github.com/stampede/stampede/spec"
)

const retryEvery = 10 * time.Millisecond

// Front is the target as its clients find it. Any of the functions may be nil.
type Front struct {
	// Name is for messages, and holds no password.
	Name string
	// Served reports whether some process demonstrably serves the target, and Answers
	// whether it can be read. Either fails if it cannot tell: a timeout is never a no.
	Served, Answers func(ctx context.Context) (bool, error)
	// ClearRemains removes what a dead server leaves that would keep the next from starting.
	ClearRemains func() error
	// Fatal reports whether an error of connecting will not pass by waiting.
	Fatal func(error) bool
	// Mask hides what the server may print of the secrets of its clients.
	Mask func(string) string
}

// Host is where the commands run, and what the target stands on. The zero Host is this machine.
type Host struct {
	// Shell starts every command.
	Shell server.Shell
	// Outputs are the paths of the log and the reports, which the folder of --storage must not hold.
	Outputs []string
	// Power, if set, makes every crash a power cut of the whole machine, with or without a server.
	Power Power
	// Mount returns the source for the folder of --storage, not yet open.
	Mount func(storage.Options) fault.Source
	// Links makes the run's links. Targets are the addresses that the recorder connects to, which a link may have.
	Links   func(run spec.Run, targets []string) ([]fault.Source, error)
	Targets []string
	// Faults are the sources besides those and the folder of --storage.
	Faults []fault.Source
}

// Power is the switch of a machine.
type Power interface {
	// On boots the machine and sets it up. The Service calls it in Prepare, and after each Off.
	On(ctx context.Context) error
	// Off returns when nothing of the machine runs. Every Await of its jobs must then fail.
	Off() error
}

// Service is the life of the user's server, and of what it stands on. It
// never connects by itself. A run without a server has one too, which only
// runs commands and waits.
type Service struct {
	o      spec.Run
	front  Front
	host   Host
	faults *fault.Set
	// process is nil until the server starts, and while its machine is off.
	process atomic.Pointer[server.Process]
	// refusal is what Prepare returns of a run that cannot work.
	refusal error
	ends    ends
	masker  spec.Masker
	// background has the commands of which some process may be left.
	background []*server.Process
}

// NewService touches nothing yet.
func NewService(o spec.Run, f Front, h Host) *Service {
	if h.Shell == nil {
		h.Shell = server.Local{}
	}
	if h.Mount == nil {
		h.Mount = func(o storage.Options) fault.Source { return storage.NewSource(o) }
	}
	links, err := h.links(o, &f)
	sources := slices.Concat(h.Faults, links)
	if o.Storage != "" {
		faults, _ := storage.ParseFaults(o.StorageFaults, o.Crashes > 0) // Package spec has reported any error.
		sources = append(sources, h.Mount(storage.Options{Folder: o.Storage, Faults: faults, Seed: o.Seed, Outputs: h.Outputs}))
	}
	return &Service{o: o, front: f, host: h, masker: o.Masker(), refusal: err, faults: fault.NewSet(sources...)}
}

// Prepare comes first. It switches the machine on, and makes a fresh volume with the run's command, if it has one.
func (s *Service) Prepare(ctx context.Context) error {
	if s.refusal != nil {
		return s.refusal
	}
	if err := s.powerOn(ctx); err != nil {
		return err
	}
	// The reset would destroy another server's image.
	if s.o.ResetCommand != "" {
		if err := s.checkVacant(ctx); err != nil {
			return err
		}
	}
	if err := s.run(ctx, s.o.ResetCommand); err != nil {
		return fmt.Errorf("--reset-cmd: %w", err)
	}
	if s.o.Server != "" {
		return nil
	}
	return s.faults.Open()
}

func (s *Service) powerOn(ctx context.Context) error {
	if s.host.Power == nil {
		return nil
	}
	s.faults.ServerStarts()
	return s.host.Power.On(ctx)
}

func (s *Service) powerOff() error {
	s.noteEnd()
	s.process.Store(nil)
	return s.host.Power.Off()
}

// Start opens the sources of faults and starts the server, if there is one, and tries connect until it succeeds.
func (s *Service) Start(ctx context.Context, connect func(context.Context) error) error {
	if err := s.checkVacant(ctx); err != nil {
		return err
	}
	if err := s.faults.Open(); err != nil {
		return err
	}
	return s.await(ctx, connect, nil)
}

// checkVacant refuses a target that is, or may be, served before the run's own server has started.
func (s *Service) checkVacant(ctx context.Context) error {
	if s.o.Server == "" {
		return nil
	}
	switch served, err := s.probe(ctx, s.front.Served); {
	case err != nil:
		return fmt.Errorf("cannot tell whether another server has %s, whose disk the run would overwrite: %w; "+
			"add --allow-served if only your --server can answer there", s.front.Name, err)
	case served:
		return fmt.Errorf("%s is already served, before --server has started, so the run would overwrite another server's disk: "+
			"stop that server, or add --allow-served if it is a front end to yours", s.front.Name)
	}
	return nil
}

// Sync makes all that the server has written so far durable, as sync(1) would. It is for a recorder's own set-up.
func (s *Service) Sync() error { return s.faults.Sync() }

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
	for deadline := time.Now().Add(s.o.StartTimeout); time.Now().Before(deadline); time.Sleep(retryEvery) {
		waiting := atWork != nil && atWork()
		if waiting {
			deadline = time.Now().Add(s.o.StartTimeout)
		}
		// A command may have put a server of its own in the place of ours.
		if !started && !waiting && s.down() && (atWork == nil || s.vacant(ctx)) {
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
		case s.front.Fatal != nil && s.front.Fatal(err):
			return err
		case started && s.down():
			return fmt.Errorf("%s never opened: %w", s.front.Name, s.process.Load().Ended())
		case last == nil || !timedOut:
			last = err
		}
	}
	return s.Explain(fmt.Errorf("%s did not open within %v (--start-timeout): %w", s.front.Name, s.o.StartTimeout, last))
}

// down reports whether the run has a server to run, and it is not running.
func (s *Service) down() bool {
	p := s.process.Load()
	return s.o.Server != "" && (p == nil || !p.Alive())
}

func (s *Service) startServer() error {
	if old := s.process.Load(); old != nil && !s.endedAsExpected() {
		return old.Ended()
	}
	if err := s.clearRemains(); err != nil {
		return err
	}
	s.faults.ServerStarts()
	p, err := s.start(s.o.Server)
	if err == nil {
		s.ends.mu.Lock()
		defer s.ends.mu.Unlock()
		s.ends.life = life{}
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

// probe asks one of the Front's questions, about something other than a front end.
func (s *Service) probe(ctx context.Context, question func(context.Context) (bool, error)) (bool, error) {
	if s.o.AllowServed || question == nil {
		return false, nil
	}
	ctx, cancel := context.WithTimeout(ctx, s.o.StartTimeout)
	defer cancel()
	return question(ctx)
}

// vacant reports whether it is known that nothing serves the target.
func (s *Service) vacant(ctx context.Context) bool {
	served, err := s.probe(ctx, s.front.Served)
	return !served && err == nil
}

// checkSilent fails unless the target has stopped answering. when is the middle of the message.
func (s *Service) checkSilent(when string) error {
	switch answers, err := s.probe(context.Background(), s.front.Answers); {
	case err != nil:
		return fmt.Errorf("cannot tell whether %s went away with the server: %w", s.front.Name, err)
	case answers:
		return fmt.Errorf("%s still answers %s --allow-served if a front end answers for it", s.front.Name, when)
	}
	return nil
}

// Explain adds the server's last output to an error that lacks it.
func (s *Service) Explain(err error) error {
	if p := s.process.Load(); p != nil {
		return p.Explain(err)
	}
	return err
}

// Close stops the server and what the commands have left, and closes the sources of faults. The log must still be open.
func (s *Service) Close() (err error) {
	p := s.process.Load()
	if p != nil && p.Alive() {
		s.expect(formats.EndedByStop)
		p.Stop()
	}
	s.noteEnd()
	s.endBackground()
	if p != nil {
		err = s.clearRemains()
	}
	return errors.Join(err, s.faults.Close())
}

// Announce enters the sources of faults in a log's header.
func (s *Service) Announce(h *formats.Header) {
	h.Require(formats.FeatureDeaths)
	s.faults.Announce(h)
	// A server may drop its clients on an error.
	if h.Has(formats.FeatureStorage) {
		h.Require(formats.FeatureActions)
	}
}

// Vouches reports whether a block device that comes back can only be the run's own. named says that it has a name to compare.
func (s *Service) Vouches(named bool) bool { return s.host.Power != nil || s.o.Server != "" && !named }

// Plan holds the crashes, restarts and commands that the run asks for.
func (s *Service) Plan() Plan {
	var p Plan
	p.Spread(s.crash(), s.o.Crashes)
	p.Spread(s.restart(), s.o.Restarts)
	for i, line := range s.o.During {
		p.Repeated = append(p.Repeated, s.command(i, line))
	}
	return p
}
