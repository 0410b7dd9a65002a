package link

import (
	"context"
	"errors"
	"io"
	"net"
	"sync"
	"time"

	"github.com/stampede/stampede/internal/faultlog"
)

// A stream's messages are the pieces in which it is read.
var (
	streamRequests = traffic{faultlog.Write, 100, []faultlog.Fault{cutRequest, cutRequest, stallRequest, late, late}, streamGap}
	streamReplies  = traffic{faultlog.Read, 200, []faultlog.Fault{cutReply, cutReply, stallReply}, streamGap}
)

const (
	streamGap   = 100 * time.Millisecond
	bufferBytes = 256 << 10
)

func (l *link) serveStreams(listener net.Listener) {
	l.atClose(listener.Close)
	l.running.Go(func() {
		for l.alive.Err() == nil {
			if client, err := listener.Accept(); err == nil {
				l.running.Go(func() { l.relay(client) })
			} else {
				// Descriptors may have run out.
				wait(streamGap, l.alive, l.alive)
			}
		}
	})
}

// stream is one client's connection, and the one that it leads to.
type stream struct {
	*link
	client, server net.Conn
	// broken ends with the client's connection.
	broken   context.Context
	breakOff context.CancelFunc
}

func (l *link) relay(client net.Conn) {
	server, err := l.upstream.dial(l.alive)
	if err != nil {
		reset(client)
		return
	}
	s := &stream{link: l, client: client, server: server}
	s.broken, s.breakOff = context.WithCancel(l.alive)
	defer s.breakOff()
	defer context.AfterFunc(l.alive, s.cut)()
	var replies sync.WaitGroup
	replies.Go(func() { s.copy(client, server, streamReplies) })
	s.copy(server, client, streamRequests)
	replies.Wait()
	_, _ = client.Close(), server.Close() // Both have ended.
}

func (s *stream) dropClient() {
	s.breakOff()
	reset(s.client)
}

func (s *stream) cut() {
	s.dropClient()
	reset(s.server)
}

// copy passes on one direction, and its end.
func (s *stream) copy(to, from net.Conn, t traffic) {
	buffer := make([]byte, bufferBytes)
	for {
		n, err := from.Read(buffer)
		if n > 0 && s.broken.Err() == nil && !s.pass(to, buffer[:n], s.decide(t, 0)) {
			return
		}
		switch {
		case errors.Is(err, io.EOF):
			_ = to.(interface{ CloseWrite() error }).CloseWrite() // The other direction finds any failure.
			return
		case err != nil:
			s.cut()
			return
		}
	}
}

// pass reports whether the direction goes on.
func (s *stream) pass(to net.Conn, piece []byte, f fate) bool {
	var err error
	switch f.Fault {
	case cutRequest, cutReply:
		s.record(f)
		_, _ = to.Write(piece[:f.ShortBytes%len(piece)]) // It is cut either way.
		err = net.ErrClosed
	case stallRequest:
		s.stall(s.broken, f)
		err = net.ErrClosed
	case late:
		s.hold(f, s.dropClient, func() {
			_ = to.SetDeadline(time.Now().Add(upstreamTimeout))
			_, _ = to.Write(piece) // Nobody waits for the outcome.
		})
		_ = to.(interface{ CloseWrite() error }).CloseWrite()
		_ = to.SetDeadline(time.Now().Add(upstreamTimeout))
		return false
	case stallReply:
		s.stall(s.broken, f)
		_, err = to.Write(piece)
	case faultlog.Delay:
		s.record(f)
		first := 1 + f.ShortBytes%len(piece)
		_, err = to.Write(piece[:first])
		time.Sleep(f.Before)
		if err == nil && first < len(piece) {
			_, err = to.Write(piece[first:])
		}
	default:
		_, err = to.Write(piece)
	}
	// A client that was dropped on purpose leaves the server's side to its late request.
	if err != nil && (s.broken.Err() == nil || to == s.server) {
		s.cut()
		return false
	}
	return true
}
