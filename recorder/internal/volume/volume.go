// Package volume is a device as the log sees it: what goes in is a stamp, and
// what comes out is the list of what each block held. No payload passes above
// this line, so a Path may as well end on another host.
package volume

import (
	"errors"

	"github.com/stampede/stampede/formats"
	"github.com/stampede/stampede/recorder/internal/device"
)

// MaxClients bounds the client numbers of a Path.
const MaxClients = device.MaxWorkers

// ErrLinkLost is wrapped by the error of a command whose path ends on another host that is out of reach. It may yet be at work there.
var ErrLinkLost = errors.New("the link was lost")

// Command is a Read, Write, Zero, Discard, Flush or Extents.
type Command struct {
	OffsetBytes, LengthBytes int64
	// BlockBytes is the unit of what is Seen.
	BlockBytes int64
	// Stamp is a Write's, and 0 for a Write of zeros.
	Stamp uint64
	// Segments is the number of pieces in which to pass the buffer, where the device can.
	Segments int
	Op       formats.Op
	Flags    formats.Flags
}

// Path is one open way to a volume. A command takes several steps, so that
// the interval in the log need hold nothing but Do. Each client has one
// command at a time, and different clients may call at once.
type Path interface {
	Info() device.Info
	// Prepare makes a command ready. Release must follow, whether or not it is sent.
	Prepare(client int, c Command)
	// Do sends the prepared command and waits for it. Its errors are those of device.Device.
	Do(client int) error
	// Seen is what a successful Read or Extents found. It is valid until the client's next Prepare.
	Seen(client int) []formats.Run
	Release(client int)
	// Close may be called twice, and while commands are in flight.
	Close() error
}

// CloseAll closes every path.
func CloseAll(paths []Path) (err error) {
	for _, p := range paths {
		err = errors.Join(err, p.Close())
	}
	return err
}
