package target

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/stampede/stampede/internal/secret"
	"github.com/stampede/stampede/recorder/internal/action"
	"github.com/stampede/stampede/recorder/internal/agent"
	"github.com/stampede/stampede/recorder/internal/device"
	"github.com/stampede/stampede/recorder/internal/device/address"
	"github.com/stampede/stampede/recorder/internal/host"
	"github.com/stampede/stampede/recorder/internal/stamp"
	"github.com/stampede/stampede/recorder/internal/volume"
	"github.com/stampede/stampede/spec"
)

// External is a volume outside this process, reached from this host or through agents.
type External struct {
	// Routes has the first path first.
	Routes  []Route
	Options device.Options
	Stamps  *stamp.Source
	// Timeout bounds the start of an agent, and one attempt to open a snapshot.
	Timeout time.Duration
	// Link describes those to agents.
	Link agent.Config
	// Host is that of the routes without a command: this machine, or a guest.
	Host host.Host
	// Hypervisor boots the initiators. It is nil if there can be none.
	Hypervisor host.Hypervisor

	// agents has the *agent.Via of each command, and initiators the *initiator of each address that needs one.
	agents, initiators sync.Map

	mu sync.Mutex
	// files has what each path named when it was opened.
	files map[Route]host.Answer
	// snapshots has their addresses, in order.
	snapshots []string
}

func (x *External) agent(command string) *agent.Via {
	config := x.Link
	config.Name = fmt.Sprintf("via %.200q", secret.Program(command))
	v, _ := x.agents.LoadOrStore(command, &agent.Via{Command: command, Config: config, Timeout: x.Timeout})
	return v.(*agent.Via)
}

func (x *External) host(r Route) host.Host {
	if r.Via == "" {
		return x.Host
	}
	return x.agent(r.Via)
}

// ask fails if the host is out of reach or cannot tell, which no guard may take for a no.
func (x *External) ask(ctx context.Context, r Route, topic host.Topic, other string) (host.Answer, error) {
	ctx, cancel := context.WithTimeout(ctx, x.Timeout)
	defer cancel()
	return x.host(r).Ask(ctx, host.Question{Topic: topic, Address: r.Address, Other: other})
}

// Connect starts the agents that are not running, side by side.
func (x *External) Connect(ctx context.Context) error {
	var starting sync.WaitGroup
	errs := make([]error, len(x.Routes))
	for i, r := range x.Routes {
		if r.Via != "" && r.Address == x.Routes[0].Address {
			starting.Go(func() { errs[i] = x.agent(r.Via).Connect(ctx) })
		}
	}
	starting.Wait()
	return errors.Join(errs...)
}

func (x *External) open(ctx context.Context, r Route, o device.Options) (volume.Path, error) {
	if _, here := x.host(r).(host.Local); !here || x.Hypervisor == nil || !spec.NeedsInitiator(r.Address) {
		return x.host(r).Open(ctx, r.Address, o, x.Stamps)
	}
	stored, _ := x.initiators.LoadOrStore(r.Address, &initiator{Guest: agent.Guest{Hypervisor: x.Hypervisor}, address: r.Address})
	i := stored.(*initiator)
	path, err := i.open(ctx, o, x.Stamps)
	if err != nil || !o.ReadOnly {
		return path, err
	}
	return snapshotPath{path, sync.OnceValue(func() error {
		x.initiators.Delete(r.Address)
		return i.Close()
	})}, nil
}

// Open makes one attempt to open every path.
func (x *External) Open(ctx context.Context) ([]volume.Path, error) {
	if err := x.Connect(ctx); err != nil {
		return nil, err
	}
	var paths []volume.Path
	files := map[Route]host.Answer{}
	for i, r := range x.Routes {
		path, err := x.open(ctx, r, x.Options)
		if err != nil {
			if len(x.Routes) > 1 {
				err = fmt.Errorf("path %d, %s: %w", i+1, r, err)
			}
			return nil, errors.Join(err, volume.CloseAll(paths))
		}
		paths = append(paths, path)
		if address.IsPath(r.Address) {
			answer, err := x.ask(ctx, r, host.Identity, "")
			if err != nil {
				return nil, errors.Join(err, volume.CloseAll(paths))
			}
			files[r] = answer
		}
	}
	x.mu.Lock()
	defer x.mu.Unlock()
	x.files = files
	return paths, nil
}

// Replaced reports whether another file may have been moved to a path that is open, or the file there resized.
func (x *External) Replaced() bool {
	x.mu.Lock()
	defer x.mu.Unlock()
	for r, opened := range x.files {
		if now, err := x.ask(context.Background(), r, host.Identity, ""); err != nil || now.File != opened.File || now.SizeBytes != opened.SizeBytes {
			return true
		}
	}
	return false
}

// Front lets the server's Service look at the first path's address, which is
// the one that --server serves, and clear what a dead server left at any.
func (x *External) Front() action.Front {
	first := x.Routes[0]
	return action.Front{
		Name: first.String(),
		Served: func(ctx context.Context) (bool, error) {
			answer, err := x.ask(ctx, first, host.Served, "")
			return answer.Yes, err
		},
		Answers: func(ctx context.Context) (bool, error) {
			answer, err := x.ask(ctx, first, host.Answers, "")
			// The agent's machine may have gone with the server.
			if errors.Is(err, volume.ErrLinkLost) {
				return false, nil
			}
			return answer.Yes, err
		},
		ClearRemains: func() (err error) {
			for _, r := range x.Routes {
				if _, failure := x.ask(context.Background(), r, host.ClearRemains, ""); !errors.Is(failure, volume.ErrLinkLost) {
					err = errors.Join(err, failure)
				}
			}
			return err
		},
		Fatal: func(err error) bool { return errors.Is(err, device.ErrUnusable) || errors.Is(err, device.ErrProtocol) },
	}
}

// Guests lists those of the initiators.
func (x *External) Guests() (guests []*agent.Guest) {
	for _, i := range x.initiators.Range {
		guests = append(guests, &i.(*initiator).Guest)
	}
	return guests
}

// Close ends the agents and the initiators.
func (x *External) Close() (err error) {
	for _, i := range x.initiators.Range {
		err = errors.Join(err, i.(*initiator).Close())
	}
	var ending sync.WaitGroup
	for _, v := range x.agents.Range {
		ending.Go(v.(*agent.Via).Close)
	}
	ending.Wait()
	return err
}
