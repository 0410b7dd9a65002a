package target

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"time"

	"github.com/stampede/stampede/recorder/internal/device"
	"github.com/stampede/stampede/recorder/internal/device/address"
	"github.com/stampede/stampede/recorder/internal/device/nbd"
	"github.com/stampede/stampede/recorder/internal/server"
)

const (
	retryEvery = 10 * time.Millisecond
	// probeTimeout bounds the look at whether a killed server still answers.
	probeTimeout = time.Second
	// startGrace is time enough for a mistyped command to fail.
	startGrace = 200 * time.Millisecond
)

// External is a block device, a file or an NBD export, perhaps with a server that the run starts.
type External struct {
	// Address is a path or an NBD URI.
	Address     string
	Connections int
	// Log is the file that the run writes, if it is one.
	Log                                         fs.FileInfo
	ServerCommand, CrashCommand, RecoverCommand string
	// Timeout bounds each command, and each wait for the target.
	Timeout time.Duration
	// OnExit is told if the server ends of its own accord.
	OnExit func(error)

	server  *server.Process
	crashed bool
}

// Open runs what is needed to bring the target up, and waits for it.
func (x *External) Open(ctx context.Context) (device.Device, error) {
	if x.ServerCommand == "" && !x.crashed {
		return x.connect(ctx)
	}
	if x.crashed && x.RecoverCommand != "" {
		if err := server.Run(x.RecoverCommand, x.Timeout); err != nil {
			return nil, err
		}
	}
	if x.ServerCommand != "" && (x.server == nil || !x.server.Alive()) {
		err := x.clearRemains()
		if err != nil {
			return nil, err
		}
		if x.server, err = server.Start(x.ServerCommand); err != nil {
			return nil, err
		}
	}
	d, err := x.await(ctx)
	// A path may open whether or not the server has started.
	if err == nil && !x.crashed && !nbd.IsURI(x.Address) && x.server.AwaitEnd(startGrace) {
		return nil, errors.Join(x.server.Ended(), d.Close())
	}
	if err == nil && x.server != nil {
		x.server.Watch(x.OnExit)
	}
	return d, err
}

func (x *External) connect(ctx context.Context) (device.Device, error) {
	return address.Open(ctx, x.Address, device.Options{Connections: x.Connections, Log: x.Log})
}

func (x *External) await(ctx context.Context) (device.Device, error) {
	ctx, cancel := context.WithTimeout(ctx, x.Timeout)
	defer cancel()
	var last error
	for ; ctx.Err() == nil; time.Sleep(retryEvery) {
		// Even a refusal may pass: a new device is busy while the kernel scans it,
		// and a crashed one until the last request on its old descriptor returns.
		d, err := x.connect(ctx)
		switch {
		case err == nil || errors.Is(err, device.ErrUnusable):
			return d, err
		case x.server != nil && !x.server.Alive():
			return nil, fmt.Errorf("%s never opened: %w", x.Address, x.server.Ended())
		case last == nil || ctx.Err() == nil:
			last = err
		}
	}
	if errors.Is(ctx.Err(), context.Canceled) {
		return nil, context.Cause(ctx)
	}
	return nil, x.Explain(fmt.Errorf("%s did not open within %v (--start-timeout): %w", x.Address, x.Timeout, last))
}

// clearRemains removes the socket or the ublk device of a dead server, which would keep the next from starting.
func (x *External) clearRemains() error {
	return address.ClearRemains(x.Address)
}

// Crash runs the user's command, or else kills the server.
func (x *External) Crash() (fenced bool, err error) {
	x.crashed = true
	if x.server != nil {
		x.server.Unwatch()
	}
	if x.CrashCommand != "" {
		if err := server.Run(x.CrashCommand, x.Timeout); err != nil {
			return false, err
		}
		return x.server != nil && x.server.AwaitEnd(probeTimeout), nil
	}
	if fenced = x.server.Kill(); address.Answers(context.Background(), x.Address) {
		return false, fmt.Errorf("%s still answers after SIGKILL to the server's process group, so nothing crashed; "+
			"keep the server in the foreground, or give --crash-cmd", x.Address)
	}
	return fenced, nil
}

// Explain adds the server's last output to an error that lacks it.
func (x *External) Explain(err error) error {
	if x.server == nil {
		return err
	}
	return x.server.Explain(err)
}

// Close stops the server, if the run started one.
func (x *External) Close() error {
	if x.server == nil {
		return nil
	}
	x.server.Stop()
	return x.clearRemains()
}
