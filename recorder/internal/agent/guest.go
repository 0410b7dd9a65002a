package agent

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/stampede/stampede/recorder/internal/device"
	"github.com/stampede/stampede/recorder/internal/host"
	"github.com/stampede/stampede/recorder/internal/oops"
	"github.com/stampede/stampede/recorder/internal/stamp"
	"github.com/stampede/stampede/recorder/internal/volume"
)

// guestSilence is more than an emulated guest on a busy host keeps.
const guestSilence = time.Minute

// Guest is the host.Host of a virtual machine, whose init is the agent. It is off until Boot.
type Guest struct {
	Hypervisor host.Hypervisor

	mu    sync.Mutex
	boots int
	// machine and link are those of the last boot.
	machine host.Machine
	link    *Link
	// bootBytes of the console were printed before the guest was ready, and so are about nothing that a run did.
	bootBytes int
	// report is the first of a boot that has ended.
	report *oops.Report
}

// Boot switches on a guest that is off.
func (g *Guest) Boot(ctx context.Context, h host.Hardware) error {
	if g.Hypervisor == nil {
		return device.Unusable(errors.New("this run needs a guest, and this program has none: use `stampede run`, or in Go set Recorder.Hypervisor"))
	}
	machine, err := g.Hypervisor.Boot(ctx, h)
	if err != nil {
		return err
	}
	link, err := Dial(ctx, machine, machine, Config{Name: "in the guest", SilenceLimit: guestSilence, Tethered: true})
	if err != nil {
		return errors.Join(machine.Close(), machine.Explain(err))
	}
	report := g.Report()
	g.mu.Lock()
	defer g.mu.Unlock()
	g.machine, g.link, g.bootBytes, g.report = machine, link, len(machine.Console(0)), report
	g.boots++
	return nil
}

// Off cuts the power, if there is any.
func (g *Guest) Off() error {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.machine == nil {
		return nil
	}
	err := g.machine.Close()
	g.link.Close()
	return err
}

// Link is that of the last boot. A guest that is off stays so, which the error says with device.ErrUnusable.
func (g *Guest) Link() (*Link, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.link == nil {
		return nil, device.Unusable(device.Mark(errors.New("the guest has not booted"), volume.ErrLinkLost))
	} else if err := g.link.Err(); err != nil {
		return nil, device.Unusable(err)
	}
	return g.link, nil
}

// System names the guest's kernel, once it has booted.
func (g *Guest) System() string {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.link == nil {
		return ""
	}
	return g.link.system
}

// Report returns the first bug that the kernel has reported in any boot, as far as it has been printed, or nil.
func (g *Guest) Report() *oops.Report {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.report != nil || g.machine == nil {
		return g.report
	}
	text := g.machine.Console(g.bootBytes)
	report, innocentBytes := oops.Find(text)
	g.bootBytes += innocentBytes
	return report
}

// Explain adds the end of the console to an error.
func (g *Guest) Explain(err error) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.machine == nil {
		return err
	}
	return g.machine.Explain(err)
}

// Open opens an address of the guest's.
func (g *Guest) Open(ctx context.Context, address string, o device.Options, stamps *stamp.Source) (volume.Path, error) {
	link, err := g.Link()
	if err != nil {
		return nil, err
	}
	return link.Open(ctx, address, o, stamps)
}

// Ask asks about an address of the guest's.
func (g *Guest) Ask(ctx context.Context, q host.Question) (host.Answer, error) {
	link, err := g.Link()
	if err != nil {
		return host.Answer{}, err
	}
	return link.Ask(ctx, q)
}

// In has a guest carry out the procedure.
func (p Procedure[Arguments, Reply]) In(ctx context.Context, g *Guest, arguments Arguments) (reply Reply, err error) {
	link, err := g.Link()
	if err != nil {
		return reply, err
	}
	return p.Call(ctx, link, arguments)
}

func (g *Guest) bootVariable() string {
	g.mu.Lock()
	defer g.mu.Unlock()
	return fmt.Sprint("STAMPEDE_BOOT=", g.boots)
}
