package target

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/stampede/stampede/internal/secret"
	"github.com/stampede/stampede/recorder/internal/device"
	"github.com/stampede/stampede/recorder/internal/drive"
	"github.com/stampede/stampede/recorder/internal/host"
	"github.com/stampede/stampede/recorder/internal/volume"
)

const (
	// appearWithin is time enough for a server that a snapshot's command has started, or for udev.
	appearWithin = 2 * time.Second
	retryEvery   = 20 * time.Millisecond
)

// KeepSnapshot remembers the address that the next snapshot's command printed.
// One that is not new would read as a snapshot that changed.
func (x *External) KeepSnapshot(printed string) error {
	x.mu.Lock()
	defer x.mu.Unlock()
	var unsure error
	same := func(other string) bool {
		answer, err := x.ask(context.Background(), Route{x.Routes[0].Via, printed}, host.Same, other)
		unsure = cmp.Or(unsure, err)
		return printed == other || answer.Yes
	}
	if slices.ContainsFunc(x.Routes, func(r Route) bool { return same(r.Address) }) {
		return drive.SetupError{Err: fmt.Errorf("it printed %.200q, which is the target itself: its last line must name the copy", secret.Address(printed))}
	}
	if earlier := slices.IndexFunc(x.snapshots, same); earlier >= 0 {
		return drive.SetupError{Err: fmt.Errorf("it printed %.200q, which is snapshot %d: put $STAMPEDE_SNAPSHOT in the name, so that each has its own",
			secret.Address(printed), earlier+1)}
	}
	if unsure != nil {
		return fmt.Errorf("cannot tell whether %.200q is a new copy: %w", secret.Address(printed), unsure)
	}
	x.snapshots = append(x.snapshots, printed)
	return nil
}

// OpenSnapshot opens a snapshot for reading, from the host of the first path.
func (x *External) OpenSnapshot(ctx context.Context, number int) (volume.Path, error) {
	x.mu.Lock()
	r := Route{x.Routes[0].Via, x.snapshots[number-1]}
	x.mu.Unlock()
	o := x.Options
	o.ReadOnly, o.ShareKey = true, 0
	for deadline := time.Now().Add(appearWithin); ; time.Sleep(retryEvery) {
		attempt, cancel := context.WithTimeout(ctx, x.Timeout)
		path, err := x.open(attempt, r, o)
		cancel()
		switch {
		case err == nil:
			return path, nil
		case ctx.Err() != nil:
			return nil, context.Cause(ctx)
		case errors.Is(err, device.ErrUnusable) || time.Now().After(deadline):
			return nil, fmt.Errorf("open %.200q: %w", r, err)
		}
	}
}
