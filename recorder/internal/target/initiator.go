package target

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/stampede/stampede/recorder/internal/agent"
	"github.com/stampede/stampede/recorder/internal/device"
	"github.com/stampede/stampede/recorder/internal/device/fabric"
	"github.com/stampede/stampede/recorder/internal/device/vhost"
	"github.com/stampede/stampede/recorder/internal/host"
	"github.com/stampede/stampede/recorder/internal/stamp"
	"github.com/stampede/stampede/recorder/internal/volume"
)

// initiator is a guest that only speaks to one address of this host's, for which it takes a kernel.
// It stays up while the server crashes, so what it has in flight goes to the next one.
type initiator struct {
	agent.Guest
	address string
	up      bool
	// bridge is nil but for vhost-user. exposed counts the requests in flight that its server may have seen.
	bridge  *vhost.Bridge
	exposed atomic.Int64
	// offer is that of the server with which the guest booted.
	offer vhost.Offer
}

// attachFabric logs in if need be, and returns the path of the device once the target can be reached.
const attachFabric agent.Procedure[fabric.Target, string] = "fabric.attach"

// HandleFabric lets the recorder have this machine's kernel log in to a target.
func HandleFabric(h agent.Handlers, attach func(context.Context, fabric.Target) (string, error)) {
	attachFabric.Handle(h, attach)
}

// open makes one attempt.
func (i *initiator) open(ctx context.Context, o device.Options, stamps *stamp.Source) (volume.Path, error) {
	attach := i.attachFabric
	if (vhost.Sockets{}).Takes(i.address) {
		attach = i.attachVhost
	}
	node, err := attach(ctx)
	if err != nil {
		return nil, err
	}
	path, err := i.Open(ctx, node, o, stamps)
	if err != nil || i.bridge == nil {
		return path, err
	}
	return vhostPath{path, i}, nil
}

func (i *initiator) boot(ctx context.Context, h host.Hardware) error {
	if err := i.Boot(ctx, h); err != nil {
		return device.Unusable(err)
	}
	i.up = true
	return nil
}

func (i *initiator) attachFabric(ctx context.Context) (string, error) {
	t, err := fabric.Parse(i.address)
	if err == nil {
		err = t.RefuseAttached("/sys")
	}
	if err == nil {
		err = t.Reach(ctx)
	}
	if err == nil && !i.up {
		err = i.boot(ctx, host.Hardware{Portal: t.Portal, Modules: t.Modules()})
	}
	if err != nil {
		return "", err
	}
	return attachFabric.In(ctx, &i.Guest, t)
}

func (i *initiator) attachVhost(ctx context.Context) (node string, err error) {
	const disk = "vda"
	if i.bridge == nil {
		socket, _ := vhost.Socket(i.address)
		if i.bridge, err = vhost.NewBridge(socket); err != nil {
			return "", err
		}
	}
	if i.bridge.Joined() {
		return "/dev/" + disk, nil
	}
	if err := i.bridge.Dial(time.Now().Add(offerWithin)); err != nil {
		return "", err
	}
	// Without the server's record, QEMU takes the oldest requests for done, sends some twice and loses others.
	if i.up && i.bridge.Offer == i.offer && (i.offer.TakesOver || i.exposed.Load() == 0) {
		return "/dev/" + disk, i.bridge.Join()
	}
	if err := i.Off(); err != nil {
		return "", err
	}
	i.offer = i.bridge.Offer
	connect := func() error {
		if err := i.bridge.Dial(time.Now().Add(offerWithin)); err != nil {
			return err
		}
		return i.bridge.Join()
	}
	return "/dev/" + disk, i.boot(ctx, host.Hardware{
		VhostUser: &host.VhostUser{Listener: i.bridge.Listener, Queues: i.offer.Queues, Connect: connect},
		Modules:   []string{"virtio_blk"}, Disks: []string{"/sys/block/" + disk},
	})
}

// offerWithin bounds the first answers of a vhost-user server.
const offerWithin = 10 * time.Second

// Close ends the guest.
func (i *initiator) Close() error {
	if err := i.Off(); err != nil || i.bridge == nil {
		return err
	}
	return i.bridge.Close()
}

type vhostPath struct {
	volume.Path
	initiator *initiator
}

func (p vhostPath) Do(client int) error {
	if p.initiator.bridge.Joined() {
		p.initiator.exposed.Add(1)
		defer p.initiator.exposed.Add(-1)
	}
	return p.Path.Do(client)
}

// snapshotPath has a guest to itself, which ends with it.
type snapshotPath struct {
	volume.Path
	close func() error
}

func (p snapshotPath) Close() error { return p.close() }
