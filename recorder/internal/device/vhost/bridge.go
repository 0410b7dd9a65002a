package vhost

import (
	"errors"
	"net"
	"os"
	"sync/atomic"
)

// Bridge stands between QEMU and a server for their set-up messages. Requests and data go through shared memory, past it.
//
// It asks the server for its queues on the very connection that QEMU then gets, since some
// take only one client in their life. And QEMU meets the next server only when the run says so.
type Bridge struct {
	// Listener is the socket on which QEMU is to accept.
	Listener *os.File
	// Offer is that of the server that was last dialled.
	Offer Offer

	socket string
	// door leads to Listener.
	door *os.File
	// server is the connection between Dial and Join.
	server *net.UnixConn
	joined atomic.Pointer[connection]
}

// Offer is what a server says of itself.
type Offer struct {
	Queues int
	// TakesOver says that it keeps track of the requests in flight, for its successor.
	TakesOver bool
}

type connection struct{ lost atomic.Bool }

// Joined reports whether a server may be looking at the guest's queues. It may be called at any time.
func (b *Bridge) Joined() bool {
	c := b.joined.Load()
	return c != nil && !c.lost.Load()
}

// Close comes after QEMU's end.
func (b *Bridge) Close() error {
	err := errors.Join(b.Listener.Close(), b.door.Close())
	if b.server != nil {
		err = errors.Join(err, b.server.Close())
	}
	return err
}
