package file

import (
	"context"
	"os"

	"github.com/stampede/stampede/recorder/internal/device"
	"github.com/stampede/stampede/ublk"
)

// Paths is the way to reach a block device or a file, as package address uses it.
type Paths struct{}

// Takes takes anything for a path.
func (Paths) Takes(string) bool { return true }

// Open is the package's Open.
func (Paths) Open(_ context.Context, path string, o device.Options) (device.Device, error) {
	return Open(path, o)
}

// Answers reports whether the start of the target can be read.
func (Paths) Answers(ctx context.Context, path string) bool {
	// A device that waits for its next server holds the read until then.
	answered := make(chan bool, 1)
	go func() { answered <- readable(path) }()
	select {
	case ok := <-answered:
		return ok
	case <-ctx.Done():
		return false
	}
}

// Served reports whether path is a device that a live process serves.
func (p Paths) Served(ctx context.Context, path string) bool {
	return needsServer(path) && p.Answers(ctx, path)
}

// ClearRemains removes a dead server's ublk device.
func (Paths) ClearRemains(path string) error {
	_, err := ublk.RemoveDead(path)
	return err
}

// Same reports whether two paths lead to one file or device.
func (Paths) Same(a, b string) bool {
	statA, errA := os.Stat(a)
	statB, errB := os.Stat(b)
	return errA == nil && errB == nil && (os.SameFile(statA, statB) || sameDevice(statA, statB))
}
