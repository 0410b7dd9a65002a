package nbd

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"sync"
	"time"

	"github.com/stampede/stampede/recorder/internal/device"
)

const (
	// readAheadBytes takes in several small messages at once. Longer payloads bypass it.
	readAheadBytes = 32 << 10
	goodbyeTimeout = time.Second
)

// connection is a client's socket in the transmission phase. Callers send
// their own requests, and one goroutine hands out the replies.
type connection struct {
	conn    net.Conn
	sender  sender
	drained chan struct{} // closed when no more replies will be handed out

	mu sync.Mutex
	// Cookies are never reused, so that a repeated reply cannot answer a later request.
	cookie  uint64
	pending map[uint64]*call
	broken  error
}

type call struct {
	into []byte // a read's buffer
	done chan error
}

var calls = sync.Pool{New: func() any { return &call{done: make(chan error, 1)} }}

func newConnection(conn net.Conn) *connection {
	c := &connection{conn: conn, sender: sender{conn: conn}, drained: make(chan struct{}), pending: map[uint64]*call{}}
	go c.receive()
	return c
}

func (c *connection) do(r request, data []byte) error {
	waiter, _ := calls.Get().(*call)
	defer calls.Put(waiter)
	var payload []byte
	switch waiter.into = nil; r.command {
	case commandRead:
		waiter.into = data[:r.lengthBytes]
	case commandWrite:
		payload = data[:r.lengthBytes]
	}

	c.mu.Lock()
	if err := c.broken; err != nil {
		c.mu.Unlock()
		return err
	}
	c.cookie++
	r.cookie = c.cookie
	c.pending[r.cookie] = waiter
	c.mu.Unlock()

	var header [requestBytes]byte
	if err := c.sender.send(r.appendTo(header[:0]), payload); err != nil {
		c.fail(err)
	}
	return <-waiter.done
}

func (c *connection) receive() {
	defer close(c.drained)
	c.fail(c.deliver(bufio.NewReaderSize(c.conn, readAheadBytes)))
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, waiter := range c.pending {
		waiter.done <- c.broken
	}
	clear(c.pending)
}

// deliver hands out replies until the connection is of no more use.
func (c *connection) deliver(r io.Reader) error {
	var header [replyBytes]byte
	for {
		if _, err := io.ReadFull(r, header[:]); err != nil {
			return err
		}
		reply, err := parseReply(&header)
		if err != nil {
			return err
		}
		c.mu.Lock()
		waiter := c.pending[reply.cookie]
		c.mu.Unlock()
		if waiter == nil {
			return fmt.Errorf("the server answered request %d, which is not in flight", reply.cookie)
		}
		if reply.code == 0 {
			if _, err := io.ReadFull(r, waiter.into); err != nil {
				return err
			}
		}
		c.mu.Lock()
		delete(c.pending, reply.cookie)
		c.mu.Unlock()
		waiter.done <- errorFor(reply.code)
	}
}

// fail ends the connection.
func (c *connection) fail(cause error) {
	c.refuseRequests(cause)
	_ = c.conn.Close()
}

// refuseRequests reports whether the connection was sound and idle until now.
// The cause is kept as text only: an errno of the socket must not pass for the
// server's answer.
func (c *connection) refuseRequests(cause error) (idle bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.broken != nil {
		return false
	}
	c.broken = fmt.Errorf("%w: the NBD connection ended: %s", device.ErrNoReply, cause.Error())
	return len(c.pending) == 0
}

func (c *connection) close() {
	// The protocol allows nothing after the goodbye.
	if c.refuseRequests(net.ErrClosed) {
		// The goodbye spares the server an error message, and nothing depends on it.
		_ = c.conn.SetWriteDeadline(time.Now().Add(goodbyeTimeout))
		_ = c.sender.send(request{command: commandDisconnect}.appendTo(nil), nil)
	}
	_ = c.conn.Close()
	<-c.drained
}

// sender writes whole messages from many goroutines, one system call each.
type sender struct {
	conn net.Conn

	// What follows is reused, so that a message needs no allocation.
	mu      sync.Mutex
	header  [requestBytes]byte
	parts   [2][]byte
	buffers net.Buffers
}

func (s *sender) send(header, payload []byte) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.buffers = append(s.parts[:0], append(s.header[:0], header...))
	if len(payload) > 0 {
		s.buffers = append(s.buffers, payload)
	}
	_, err := s.buffers.WriteTo(s.conn)
	return err
}
