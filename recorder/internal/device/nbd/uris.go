package nbd

import (
	"context"
	"errors"
	"net"
	"os"
	"slices"
	"syscall"

	"github.com/stampede/stampede/recorder/internal/device"
)

// URIs is the way to reach an export by its URI, as package address uses it.
type URIs struct{}

// Takes is IsURI.
func (URIs) Takes(uri string) bool { return IsURI(uri) }

// Open is Dial.
func (URIs) Open(ctx context.Context, uri string, o device.Options) (device.Device, error) {
	client, err := Dial(ctx, uri, o)
	if err != nil {
		return nil, err
	}
	return client, nil
}

// Answers reports whether a handshake succeeds.
func (URIs) Answers(ctx context.Context, uri string) bool {
	client, err := Dial(ctx, uri, device.Options{ReadOnly: true, SimpleReplies: true})
	if err == nil {
		_ = client.Close() // It has answered, which is all that was asked.
	}
	return err == nil
}

// Served reports whether anything accepts a connection. A server that is busy
// with another client, or stopped, does no more than that.
func (URIs) Served(ctx context.Context, uri string) bool {
	a, err := parseURI(uri)
	if err != nil {
		return false
	}
	conn, err := new(net.Dialer).DialContext(ctx, a.network, a.endpoint)
	if err == nil {
		_ = conn.Close() // It has accepted, which is all that was asked.
	}
	return err == nil || errors.Is(err, syscall.EAGAIN) // a Unix socket whose backlog is full
}

// ClearRemains removes the Unix socket that uri names if nothing listens on it.
// Some servers, such as nbdkit, do not start while a killed one's is there.
func (URIs) ClearRemains(uri string) error {
	a, err := parseURI(uri)
	if err != nil || a.network != "unix" {
		return err
	}
	return device.RemoveDeadSocket(a.endpoint)
}

// Same reports whether two URIs name one export of one socket.
func (URIs) Same(first, second string) bool {
	a, errA := parseURI(first)
	b, errB := parseURI(second)
	switch {
	case errA != nil || errB != nil || a.network != b.network || a.export != b.export:
		return false
	case a == b:
		return true
	case a.network == "unix":
		statA, _ := os.Stat(a.endpoint)
		statB, _ := os.Stat(b.endpoint)
		return os.SameFile(statA, statB)
	}
	hostA, portA, _ := net.SplitHostPort(a.endpoint)
	hostB, portB, _ := net.SplitHostPort(b.endpoint)
	if portA != portB {
		return false
	}
	ipsA, _ := net.LookupHost(hostA)
	ipsB, _ := net.LookupHost(hostB)
	return slices.ContainsFunc(ipsA, func(ip string) bool { return slices.Contains(ipsB, ip) })
}
