package target

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/stampede/stampede/recorder/internal/agent"
	"github.com/stampede/stampede/recorder/internal/device"
	"github.com/stampede/stampede/recorder/internal/device/vhost"
	"github.com/stampede/stampede/recorder/internal/host"
	"github.com/stampede/stampede/recorder/internal/volume"
)

func (x *External) openVhost(ctx context.Context, r Route, o device.Options) (volume.Path, error) {
	socket, _ := vhost.Socket(r.Address)
	if _, err := os.Stat(socket); err != nil {
		return nil, fmt.Errorf("the vhost-user server's socket: %w", err)
	}
	g := &agent.Guest{Hypervisor: x.Hypervisor}
	err := g.Boot(ctx, host.Hardware{VhostUser: socket, Modules: []string{"virtio_blk"}, Disks: []string{"/sys/block/vda"}})
	if errors.Is(err, fs.ErrNotExist) {
		return nil, err
	} else if err != nil {
		return nil, device.Unusable(err)
	}
	path, err := g.Open(ctx, "/dev/vda", o, x.Stamps)
	if err != nil {
		return nil, errors.Join(device.Unusable(err), g.Off())
	}
	return guestPath{path, g}, nil
}

type guestPath struct {
	volume.Path
	guest *agent.Guest
}

func (p guestPath) Close() error { return p.guest.Off() }
