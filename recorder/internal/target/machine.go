package target

import (
	"context"
	"fmt"
	"time"

	"github.com/stampede/stampede/recorder/internal/agent"
	"github.com/stampede/stampede/recorder/internal/device"
	"github.com/stampede/stampede/recorder/internal/guestdisk"
	"github.com/stampede/stampede/recorder/internal/host"
	"github.com/stampede/stampede/recorder/internal/server"
	"github.com/stampede/stampede/recorder/internal/stamp"
	"github.com/stampede/stampede/recorder/internal/volume"
)

// Machine is the guest that a run's target and commands are in. It is an action.Power.
type Machine struct {
	*agent.Guest
	// Disks is nil if the guest has none.
	Disks *guestdisk.Set
	// Setup is a shell line or empty, Env is added to its environment, and Timeout bounds it.
	Setup   string
	Env     []string
	Timeout time.Duration

	installed bool
}

const (
	syncDisks agent.Procedure[agent.None, agent.None] = "disks.sync"
	inMemory  agent.Procedure[string, bool]           = "disks.in-memory"
)

// HandleDisks lets the recorder have all that this machine has written sent to its disks, and ask whether a path is a file on none.
func HandleDisks(h agent.Handlers, sync func() error, isInMemory func(path string) bool) {
	syncDisks.Handle(h, func(context.Context, agent.None) (agent.None, error) { return agent.None{}, sync() })
	inMemory.Handle(h, func(_ context.Context, path string) (bool, error) { return isInMemory(path), nil })
}

// Open refuses a file that a power cut would take with it, which would read as the target's fault.
func (m *Machine) Open(ctx context.Context, address string, o device.Options, stamps *stamp.Source) (volume.Path, error) {
	if m.Disks != nil && !o.ReadOnly {
		if lost, err := inMemory.In(ctx, m.Guest, address); err != nil {
			return nil, err
		} else if lost {
			return nil, device.Unusable(fmt.Errorf("%s is in the guest's memory, and on no --disk: have --setup build the target on $STAMPEDE_DISKS", address))
		}
	}
	return m.Guest.Open(ctx, address, o, stamps)
}

// On boots the guest and sets it up.
func (m *Machine) On(ctx context.Context) error {
	var hardware host.Hardware
	if m.Disks != nil {
		if err := m.Disks.Open(); err != nil {
			return err
		}
		hardware = host.Hardware{Arguments: m.Disks.Arguments(), Modules: m.Disks.Modules(), Disks: m.Disks.Devices()}
	}
	if err := m.Boot(ctx, hardware); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeoutCause(ctx, m.Timeout, fmt.Errorf("it did not end within %v (--start-timeout)", m.Timeout))
	defer cancel()
	if err := m.setUp(ctx); err != nil {
		return m.Explain(fmt.Errorf("--setup: %w", err))
	}
	return nil
}

func (m *Machine) setUp(ctx context.Context) error {
	if m.Setup == "" {
		return nil
	}
	p, err := server.Start(m.Guest, m.Setup, m.Env...)
	if err != nil {
		return err
	}
	// What it leaves in the background stays until the power goes.
	if _, err := p.Wait(ctx); err != nil || m.Disks == nil || m.installed {
		return err
	}
	// The first set-up stands for an installation long ago, of which no cut takes anything.
	m.installed = true
	if _, err := syncDisks.In(ctx, m.Guest, agent.None{}); err != nil {
		return err
	}
	return m.Disks.Sync()
}

// Close cuts the power.
func (m *Machine) Close() error { return m.Off() }
