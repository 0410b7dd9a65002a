package agent

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/stampede/stampede/formats"
	"github.com/stampede/stampede/recorder/internal/device"
	"github.com/stampede/stampede/recorder/internal/stamp"
	"github.com/stampede/stampede/recorder/internal/volume"
)

// stampsAhead is how many stamps an agent takes for issued beyond those that
// it has been told of. To name the writes in a torn block it must know which
// there can be, and another host may write while its read is under way.
const stampsAhead = 1 << 20

// closeWithin bounds the closing of a device on a link that is alive.
const closeWithin = 15 * time.Second

// path is a volume.Path that an agent has open.
type path struct {
	link    *Link
	handle  handle
	info    device.Info
	stamps  *stamp.Source
	clients [volume.MaxClients]*pathClient
	closing sync.Once
}

type pathClient struct {
	*call
	command command
	encoded []byte
	seen    []formats.Run
}

func (p *path) Info() device.Info { return p.info }

func (p *path) Prepare(client int, c volume.Command) {
	if p.clients[client] == nil {
		p.clients[client] = &pathClient{call: newCall()}
	}
	p.clients[client].command = command{Command: c, handle: p.handle, client: client}
}

func (p *path) Do(client int) error {
	c := p.clients[client]
	c.command.issued = p.stamps.Issued() + stampsAhead
	c.encoded = c.command.append(c.encoded[:0])
	err := p.link.roundTrip(c.call, frame{kind: kindCommand, body: c.encoded})
	if err != nil || !c.command.sees() {
		return err
	}
	if c.seen, err = parseRuns(c.seen[:0], c.body, c.command.LengthBytes/c.command.BlockBytes); err != nil {
		p.link.end(err)
		return p.link.Err()
	}
	if p.stamps.Issued() > c.command.issued && slices.ContainsFunc(c.seen, func(r formats.Run) bool { return r.Content == formats.Garbage }) {
		return errors.New("the read took so long that the agent may not have known every write in it")
	}
	return nil
}

func (p *path) Seen(client int) []formats.Run { return p.clients[client].seen }

func (p *path) Release(int) {}

// Close leaves the commands in flight to the agent, so that one which has
// returned cannot still take effect. A host that has been switched off sends
// nothing at all, and is not waited for long.
func (p *path) Close() (err error) {
	p.closing.Do(func() {
		if !p.link.config.Tethered {
			p.link.setSilenceLimit(minSilenceLimit)
			defer p.link.setSilenceLimit(p.link.config.SilenceLimit)
		}
		ctx, cancel := context.WithTimeout(context.Background(), closeWithin)
		defer cancel()
		// The agent closes all when its link ends.
		if _, err = ask[struct{}](ctx, p.link, jsonFrame(kindClose, 0, p.handle), nil); errors.Is(err, volume.ErrLinkLost) {
			err = nil
		}
	})
	return err
}
