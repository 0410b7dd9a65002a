package target

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/stampede/stampede/recorder/internal/action"
	"github.com/stampede/stampede/recorder/internal/device"
	"github.com/stampede/stampede/recorder/internal/device/address"
	"github.com/stampede/stampede/recorder/internal/journal"
	"github.com/stampede/stampede/recorder/internal/stamp"
	"github.com/stampede/stampede/recorder/internal/volume"
)

// External is a volume outside this process: a block device, a file or an NBD export.
type External struct {
	// Routes has the first path first.
	Routes  []Route
	Options device.Options
	Stamps  *stamp.Source
	// Timeout bounds one attempt to open a snapshot.
	Timeout time.Duration

	mu sync.Mutex
	// files has what each local path named when it was opened.
	files map[string]fs.FileInfo
	// snapshots has their addresses, in order.
	snapshots []string
}

// Open makes one attempt to open every path.
func (x *External) Open(ctx context.Context) ([]volume.Path, error) {
	var paths []volume.Path
	files := map[string]fs.FileInfo{}
	for i, r := range x.Routes {
		path, err := r.open(ctx, x.Options, x.Stamps)
		if err != nil {
			if len(x.Routes) > 1 {
				err = fmt.Errorf("path %d, %s: %w", i, r, err)
			}
			return nil, errors.Join(err, volume.CloseAll(paths))
		}
		paths = append(paths, path)
		if info := r.File(); info != nil {
			files[r.Address] = info
		}
	}
	x.mu.Lock()
	defer x.mu.Unlock()
	x.files = files
	return paths, nil
}

// Replaced reports whether another file has been moved to a path that is open.
func (x *External) Replaced() bool {
	x.mu.Lock()
	defer x.mu.Unlock()
	for path, opened := range x.files {
		if now, err := os.Stat(path); err != nil || !os.SameFile(opened, now) {
			return true
		}
	}
	return false
}

// Front lets the server's Service look at the first path's address, which is
// the one that --server serves, and clear what a dead server left at any.
func (x *External) Front() action.Front {
	first := x.Routes[0]
	local := slices.DeleteFunc(slices.Clone(x.Routes), func(r Route) bool { return r.Via != "" })
	return action.Front{
		Name: first.String(),
		Served: func(ctx context.Context) string {
			if first.Via == "" && address.Served(ctx, first.Address) {
				return journal.Redact(first.Address)
			}
			return ""
		},
		Answers: func(ctx context.Context) bool { return first.Via == "" && address.Answers(ctx, first.Address) },
		ClearRemains: func() (err error) {
			for _, r := range local {
				err = errors.Join(err, address.ClearRemains(r.Address))
			}
			return err
		},
		Hopeless: func(err error) bool { return errors.Is(err, device.ErrUnusable) || errors.Is(err, device.ErrProtocol) },
	}
}
