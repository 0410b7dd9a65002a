// Package vhost knows the addresses of vhost-user-blk servers. Only a virtual machine can speak to one.
package vhost

import (
	"context"
	"errors"
	"net"
	"os"
	"strings"

	"github.com/stampede/stampede/recorder/internal/device"
)

const scheme = "vhost-user:"

// Socket returns the socket that an address names, if it is a vhost-user address.
func Socket(address string) (path string, ok bool) {
	if len(address) < len(scheme) || !strings.EqualFold(address[:len(scheme)], scheme) {
		return "", false
	}
	return address[len(scheme):], true
}

func socketOf(address string) string {
	path, _ := Socket(address)
	return path
}

// Sockets is the host's view of such addresses, as package address uses it.
type Sockets struct{}

// Takes reports whether the address starts with vhost-user:.
func (Sockets) Takes(address string) bool {
	_, ok := Socket(address)
	return ok
}

// Open refuses, since this process is no guest.
func (Sockets) Open(context.Context, string, device.Options) (device.Device, error) {
	return nil, device.Unusable(errors.New("a vhost-user target needs a guest on the server's own host: use `stampede run` there, without --via"))
}

// Answers is Served.
func (s Sockets) Answers(ctx context.Context, address string) bool { return s.Served(ctx, address) }

// Served reports whether anything accepts a connection.
func (Sockets) Served(ctx context.Context, address string) bool {
	conn, err := new(net.Dialer).DialContext(ctx, "unix", socketOf(address))
	return err == nil && conn.Close() == nil
}

// ClearRemains removes a dead server's socket.
func (Sockets) ClearRemains(address string) error { return device.RemoveDeadSocket(socketOf(address)) }

// Same reports whether two addresses lead to one socket.
func (Sockets) Same(a, b string) bool {
	statA, errA := os.Stat(socketOf(a))
	statB, errB := os.Stat(socketOf(b))
	return errA == nil && errB == nil && os.SameFile(statA, statB)
}
