package agent

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"time"

	"github.com/stampede/stampede/recorder/internal/device"
	"github.com/stampede/stampede/recorder/internal/stamp"
	"github.com/stampede/stampede/recorder/internal/volume"
)

// Guest reaches vhost-user servers, each through a guest that has it as its one disk.
//
// A guest lives for one opening. Few servers can take over the requests that
// their predecessor left in a guest's queues, and QEMU would send some twice.
type Guest struct {
	// Boot returns the link to the agent in a new guest. Closing that ends the guest.
	Boot   func(ctx context.Context, socket string) (io.ReadWriteCloser, error)
	Config Config
}

const (
	guestDisk = "/dev/vda"
	// diskWithin is how long an emulated kernel may take to find its disk.
	diskWithin = 20 * time.Second
)

// Open makes one attempt.
func (g Guest) Open(ctx context.Context, socket string, o device.Options, stamps *stamp.Source) (volume.Path, error) {
	// Connecting would tell more, but some servers take only one client in their life.
	if _, err := os.Stat(socket); err != nil {
		return nil, fmt.Errorf("the vhost-user server's socket: %w", err)
	}
	machine, err := g.Boot(ctx, socket)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, err
	} else if err != nil {
		return nil, device.Unusable(err)
	}
	link, err := Dial(ctx, machine, machine, g.Config)
	if err != nil {
		return nil, errors.Join(err, machine.Close())
	}
	attached := &guestPath{link: link, machine: machine}
	for deadline := time.Now().Add(diskWithin); ; time.Sleep(20 * time.Millisecond) {
		if attached.Path, err = link.Open(ctx, guestDisk, o, stamps); err == nil {
			return attached, nil
		} else if !errors.Is(err, fs.ErrNotExist) || time.Now().After(deadline) {
			return nil, errors.Join(device.Unusable(fmt.Errorf("in the guest, whose kernel needs VIRTIO_BLK: %w", err)), attached.Close())
		}
	}
}

type guestPath struct {
	volume.Path
	link    *Link
	machine io.Closer
}

// Close ends the guest, and with it the requests that a dead server has left waiting.
func (p *guestPath) Close() error {
	err := p.machine.Close()
	p.link.Close()
	return err
}
