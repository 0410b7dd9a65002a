package target

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/stampede/stampede/recorder/internal/agent"
	"github.com/stampede/stampede/recorder/internal/child"
	"github.com/stampede/stampede/recorder/internal/device"
	"github.com/stampede/stampede/recorder/internal/device/file"
	"github.com/stampede/stampede/recorder/internal/host"
	"github.com/stampede/stampede/recorder/internal/stamp"
	"github.com/stampede/stampede/recorder/internal/volume"
)

const (
	senderName = "stampede-ublk-client"
	// senderSilence allows for a recorder that is suspended. The pipes show the end of either process.
	senderSilence = 24 * time.Hour
)

func init() {
	child.Main(senderName, func(*child.Link) {
		_ = agent.Serve(context.Background(), os.Stdin, os.Stdout, ownDevices{}, nil) // the recorder sees its end
	})
}

// ownDevices opens without guards, since the recorder made the device.
type ownDevices struct{ host.Local }

func (ownDevices) Open(_ context.Context, path string, o device.Options, stamps *stamp.Source) (volume.Path, error) {
	d, err := file.OpenOwn(path, o.Depth)
	if err != nil {
		return nil, err
	}
	return volume.Local(d, stamps), nil
}

// openServed opens the backend's ublk device. It needs the lock.
func (l *Local) openServed(stamps *stamp.Source) (volume.Path, error) {
	if l.volumes == nil && l.inGuest {
		// A guest's init is never killed alone, and is an agent already.
		l.volumes = ownDevices{}
	} else if l.volumes == nil {
		s, err := startSender()
		if err != nil {
			return nil, err
		}
		l.volumes, l.closers = s, append(l.closers, s)
	}
	return l.volumes.Open(context.Background(), l.served.Path(), device.Options{Depth: l.Depth}, stamps)
}

// sender is an agent that sends the requests to a ublk device of this process. Since Linux 6.15
// they fail only once the server is gone, so a server that waited for one could never be killed.
type sender struct {
	*agent.Link
	process  *child.Process
	from, to *os.File
}

func startSender() (_ *sender, err error) {
	s := &sender{}
	var stdin, stdout *os.File
	if stdin, s.to, err = os.Pipe(); err == nil {
		s.from, stdout, err = os.Pipe()
	}
	if err == nil {
		s.process, err = child.Start(senderName, stdin, stdout, os.Stderr)
	}
	_, _ = stdin.Close(), stdout.Close() // they are the child's now, or nil
	if err == nil {
		s.Link, err = agent.Dial(context.Background(), s.from, s.to, agent.Config{Name: "for ublk", SilenceLimit: senderSilence, Tethered: true})
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("start the process that sends requests to the ublk device: %w", err), s.Close())
	}
	return s, nil
}

// Close waits for the process, which ends once the device has answered its requests or gone.
func (s *sender) Close() error {
	if s.Link != nil {
		s.Link.Close()
	}
	_, _ = s.to.Close(), s.from.Close() // nothing in them is wanted
	if s.process == nil {
		return nil
	}
	return s.process.Close()
}
