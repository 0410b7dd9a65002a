package link

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/url"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"

	"github.com/stampede/stampede/recorder/internal/device"
)

// endpoint is one end of a link.
type endpoint struct {
	network, address string
	http             bool
}

func (e endpoint) String() string {
	if e.network == "unix" {
		return "unix:" + e.address
	}
	return e.address
}

// parse never quotes text that it refuses, since that may hold a password.
func parse(text string) (listen, upstream endpoint, err error) {
	from, to, _ := strings.Cut(text, "=")
	if listen, err = parseEndpoint(from); err != nil {
		return listen, upstream, fmt.Errorf("--link takes LISTEN=UPSTREAM, and its LISTEN %w", err)
	}
	if upstream, err = parseEndpoint(to); err != nil {
		return listen, upstream, fmt.Errorf("--link takes LISTEN=UPSTREAM, and its UPSTREAM %w", err)
	}
	if listen.same(upstream) {
		return listen, upstream, fmt.Errorf("--link %s leads to itself: give LISTEN an address of its own", text)
	}
	upstream.http = upstream.http || listen.http
	return listen, upstream, nil
}

func parseEndpoint(text string) (e endpoint, err error) {
	cut := func(prefix string) (found bool) {
		if found = len(text) >= len(prefix) && strings.EqualFold(text[:len(prefix)], prefix); found {
			text = text[len(prefix):]
		}
		return found
	}
	text = strings.TrimSpace(text)
	if cut("https://") {
		return e, errors.New("cannot look into TLS: give HOST:PORT alone, for all faults but errors")
	}
	e.http = cut("http://")
	if cut("unix:") && text != "" {
		e.network, e.address = "unix", text
		return e, nil
	}
	e.network, e.address = "tcp", strings.TrimSuffix(text, "/")
	if e.http && !strings.Contains(e.address[strings.LastIndex(e.address, "]")+1:], ":") {
		e.address += ":80"
	}
	host, port, err := net.SplitHostPort(e.address)
	if number, _ := strconv.Atoi(port); err != nil || host == "" || number < 1 || number > 65535 || strings.ContainsAny(host, "@/?# ") {
		return e, errors.New("must be HOST:PORT or unix:PATH, with no user and no path, as in 127.0.0.1:9001=http://127.0.0.1:9000")
	}
	return e, nil
}

// same reports whether other leads to a listener at e.
func (e endpoint) same(other endpoint) bool {
	if e.network != other.network {
		return false
	}
	if e.network == "unix" {
		return resolved(e.address) == resolved(other.address)
	}
	host, port, _ := net.SplitHostPort(e.address)
	otherHost, otherPort, _ := net.SplitHostPort(other.address)
	here := func(host string) bool {
		ip := net.ParseIP(host)
		return strings.EqualFold(host, "localhost") || ip.IsUnspecified() || ip.Equal(net.IPv4(127, 0, 0, 1)) || ip.Equal(net.IPv6loopback)
	}
	return port == otherPort && (strings.EqualFold(host, otherHost) || here(host) && here(otherHost))
}

// resolved is the path of a socket that need not exist.
func resolved(path string) string {
	path, _ = filepath.Abs(path)
	folder, _ := filepath.EvalSymlinks(filepath.Dir(path))
	return filepath.Join(cmp.Or(folder, filepath.Dir(path)), filepath.Base(path))
}

var defaultPorts = map[string]string{"nbd": "10809", "iscsi": "3260", "nvme-tcp": "4420"}

// leadsTo reports whether a target's address is the listener's.
func (e endpoint) leadsTo(target string) bool {
	if u, err := url.Parse(target); err == nil && u.Host != "" {
		target = net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), defaultPorts[u.Scheme]))
	} else if _, query, found := strings.Cut(target, "?socket="); found {
		path, _ := url.PathUnescape(query)
		target = "unix:" + path
	}
	other, err := parseEndpoint(target)
	return err == nil && e.same(other)
}

func (e endpoint) listen() (net.Listener, error) {
	if err := e.clearRemains(); err != nil {
		return nil, err
	}
	return net.Listen(e.network, e.address)
}

func (e endpoint) clearRemains() error {
	if e.network != "unix" {
		return nil
	}
	return device.RemoveDeadSocket(e.address)
}

func (e endpoint) dial(ctx context.Context) (net.Conn, error) {
	return (&net.Dialer{Timeout: upstreamTimeout}).DialContext(ctx, e.network, e.address)
}

// accepts fails if it cannot tell.
func (e endpoint) accepts(ctx context.Context) (bool, error) {
	conn, err := e.dial(ctx)
	failure, _ := errors.AsType[net.Error](err)
	switch {
	case err == nil:
		return true, conn.Close()
	case errors.Is(err, syscall.EAGAIN): // a Unix socket whose backlog is full
		return true, nil
	case failure != nil && failure.Timeout():
		return false, fmt.Errorf("%s neither answered nor refused in time", e)
	}
	return false, nil
}
