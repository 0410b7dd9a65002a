package nbd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"strconv"
	"syscall"
	"time"

	"github.com/stampede/stampede/formats"
	"github.com/stampede/stampede/recorder/internal/device"
)

const (
	handshakeTimeout = 30 * time.Second
	// A server at its limit of clients, as qemu-nbd is at --shared, leaves the
	// next one waiting and does not refuse it.
	extraConnectionTimeout = 2 * time.Second
)

// Client is an open export. Worker w uses connection w modulo their number.
type Client struct {
	info        device.Info
	connections []*connection
}

// Dial opens the export that uri names. It makes as many connections as are
// wanted if the server allows several and accepts that many, and at least one.
func Dial(ctx context.Context, uri string, o device.Options) (*Client, error) {
	a, err := parseURI(uri)
	if err != nil {
		return nil, err
	}
	first, t, err := dial(ctx, a, o, handshakeTimeout)
	if err != nil {
		return nil, err
	}
	c := &Client{info: t.info(), connections: []*connection{first}}
	for t.offers(exportMultiConn) && len(c.connections) < o.Connections {
		next, same, _ := dial(ctx, a, o, extraConnectionTimeout)
		if next == nil {
			break // the server takes no more, for whatever reason
		}
		c.connections = append(c.connections, next)
		if same.mapID = t.mapID; same != t {
			return nil, errors.Join(unusable("the server describes the export differently on each connection; use --connections 1"), c.Close())
		}
	}
	c.info.Connections = len(c.connections)
	c.info.Settings = t.settings(len(c.connections), o.Connections)
	return c, nil
}

func dial(ctx context.Context, a address, o device.Options, timeout time.Duration) (*connection, negotiated, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	conn, err := new(net.Dialer).DialContext(ctx, a.network, a.endpoint)
	if err != nil {
		return nil, negotiated{}, fmt.Errorf("connect to the NBD server: %w", err)
	}
	stop := context.AfterFunc(ctx, func() { _ = conn.Close() })
	t, err := negotiate(conn, a.export, o.SimpleReplies)
	if !stop() {
		if err = ctx.Err(); errors.Is(err, context.DeadlineExceeded) {
			err = fmt.Errorf("no answer in time; the server may be stopped, or busy with another client: %w", err)
		}
	}
	if err != nil {
		_ = conn.Close()
		return nil, negotiated{}, fmt.Errorf("NBD handshake with %s: %w", a.endpoint, err)
	}
	c := newConnection(conn, t)
	if err := t.check(o); err != nil {
		_ = c.close()
		return nil, negotiated{}, err
	}
	return c, t, nil
}

func (t negotiated) info() device.Info {
	sector := t.sectorBytes()
	info := device.Info{
		SizeBytes:   int64(t.SizeBytes) / sector * sector,
		SectorBytes: sector,
		MaxIOBytes:  t.maxRequestBytes(),
		// No reply promises durability but that to a flush or to FUA, even from a server that offers neither.
		WriteCache: true,
		Flush:      t.offers(exportFlush),
		FUA:        t.offers(exportFUA),
		Extents:    t.hasMap,
		ZeroFUA:    t.offers(exportFUA),
	}
	if t.offers(exportZeroes) {
		info.MaxZeroBytes = info.MaxIOBytes
	}
	if t.offers(exportTrim) {
		info.MaxDiscardBytes = info.MaxIOBytes
	}
	return info
}

func (t negotiated) settings(granted, asked int) map[string]string {
	settings := map[string]string{"nbd": "simple replies"}
	if t.structured {
		settings["nbd"] = "structured replies"
	}
	if t.hasMap {
		settings["nbd"] += ", block status"
	}
	if t.offers(exportMultiConn) {
		settings["nbd"] += ", multi-conn"
	}
	if granted < asked {
		settings["connections_asked"] = strconv.Itoa(asked)
	}
	if !t.offers(exportFlush) {
		settings["flush"] = "none"
	}
	return settings
}

// Info gives the limits and commands that the server advertised.
func (c *Client) Info() device.Info { return c.info }

// Do sends one request and waits for its reply. A request outside what Info
// allows is not sent, and fails with EINVAL.
func (c *Client) Do(worker int, r device.Request) error {
	message, allowed := c.translate(r)
	if !allowed {
		return fmt.Errorf("the server does not offer this request for %d bytes at offset %d: %w", r.LengthBytes, r.OffsetBytes, syscall.EINVAL)
	}
	return c.connections[worker%len(c.connections)].do(message, r.Data, r.Map)
}

func (c *Client) translate(r device.Request) (message request, allowed bool) {
	message = request{offsetBytes: uint64(r.OffsetBytes), lengthBytes: uint32(r.LengthBytes)}
	var maxBytes int64
	switch r.Op {
	case formats.Flush:
		return request{command: commandFlush}, c.info.Flush
	case formats.Read:
		message.command, maxBytes = commandRead, min(c.info.MaxIOBytes, int64(len(r.Data)))
	case formats.Write:
		message.command, maxBytes = commandWrite, min(c.info.MaxIOBytes, int64(len(r.Data)))
	case formats.Zero:
		message.command, maxBytes = commandZeroes, c.info.MaxZeroBytes
		if r.NoUnmap {
			message.flags |= flagNoHole
		}
	case formats.Discard:
		message.command, maxBytes = commandTrim, c.info.MaxDiscardBytes
	case formats.Extents:
		if message.command = commandStatus; c.info.Extents {
			maxBytes = formats.MaxQueryBytes
		}
		// The range alone decides, so that a replay asks as the run did.
		if r.LengthBytes <= c.info.MaxIOBytes && uint64(r.OffsetBytes^r.LengthBytes<<32)*0x9e3779b97f4a7c15>>40%3 == 0 {
			message.flags |= flagOne
		}
	default:
		return message, false
	}
	if r.FUA {
		message.flags |= flagFUA
	}
	return message, (c.info.FUA || !r.FUA) &&
		r.LengthBytes > 0 && r.LengthBytes <= maxBytes &&
		r.OffsetBytes >= 0 && r.OffsetBytes <= c.info.SizeBytes-r.LengthBytes &&
		(r.OffsetBytes|r.LengthBytes)%c.info.SectorBytes == 0
}

// Close hangs up. Requests in flight fail with device.ErrNoReply. Its error is
// a break of the protocol that no request has reported.
func (c *Client) Close() (err error) {
	for _, connection := range c.connections {
		err = cmp.Or(err, connection.close())
	}
	return err
}
