// Package address is the table of the ways to reach a volume by its address. A
// new way is a package beside this one, and an entry in ways.
package address

import (
	"context"
	"errors"
	"time"

	"github.com/stampede/stampede/recorder/internal/device"
	"github.com/stampede/stampede/recorder/internal/device/fabric"
	"github.com/stampede/stampede/recorder/internal/device/file"
	"github.com/stampede/stampede/recorder/internal/device/nbd"
	"github.com/stampede/stampede/recorder/internal/device/vhost"
)

const (
	answerTimeout = time.Second
	// servedTimeout outlasts the kernel's search for a neighbour that does not exist.
	servedTimeout = 10 * time.Second
)

// way is one kind of address. Its methods are described at this package's functions.
type way interface {
	Takes(address string) bool
	Open(ctx context.Context, address string, o device.Options) (device.Device, error)
	Answers(ctx context.Context, address string) bool
	Served(ctx context.Context, address string) bool
	ClearRemains(address string) error
	Same(a, b string) bool
}

// The first way that takes an address has it. The last takes any.
var ways = []way{nbd.URIs{}, vhost.Sockets{}, fabric.Portals{}, file.Paths{}}

func wayTo(address string) way {
	i := 0
	for !ways[i].Takes(address) {
		i++
	}
	return ways[i]
}

// IsPath reports whether address names a block device or a file.
func IsPath(address string) bool { return wayTo(address) == file.Paths{} }

// Open makes one attempt to open a target. Another may succeed, unless the
// error is device.ErrUnusable or device.ErrProtocol.
func Open(ctx context.Context, address string, o device.Options) (device.Device, error) {
	return wayTo(address).Open(ctx, address, o)
}

// Answers reports whether the target can be read right now. A device that waits for
// its next server holds the read, and does not answer. A socket that accepts is only slow.
func Answers(ctx context.Context, address string) bool {
	brief, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	if wayTo(address).Answers(brief, address) {
		return true
	}
	if brief.Err() == nil || IsPath(address) {
		return false
	}
	again, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	return wayTo(address).Served(again, address)
}

// Served reports whether some process demonstrably serves the address: a socket
// that accepts, or a live ublk or NBD device. A plain file is never served. A timeout is an error.
func Served(ctx context.Context, address string) (bool, error) {
	ctx, cancel := context.WithTimeout(ctx, servedTimeout)
	defer cancel()
	served := wayTo(address).Served(ctx, address)
	if deadline, _ := ctx.Deadline(); !served && (ctx.Err() != nil || !time.Now().Before(deadline)) {
		return false, errors.New("it neither answered nor refused in time")
	}
	return served, nil
}

// ClearRemains removes the socket or the ublk device of a dead server, which would keep the next from starting.
func ClearRemains(address string) error { return wayTo(address).ClearRemains(address) }

// Same reports whether two addresses are spellings of one target.
func Same(a, b string) bool { return a == b || wayTo(a) == wayTo(b) && wayTo(a).Same(a, b) }
