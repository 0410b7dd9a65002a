package nbd

import (
	"bufio"
	"errors"
	"fmt"
	"net"
	"sync"
	"time"

	"github.com/stampede/stampede/recorder/internal/device"
)

const (
	// readAheadBytes takes in several small messages at once. Longer payloads bypass it.
	readAheadBytes = 32 << 10
	goodbyeTimeout = time.Second
	// maxHeaderBytes is the length of a chunk that describes a hole.
	maxHeaderBytes = chunkBytes + 12
)

// connection is a client's socket in the transmission phase. Callers send
// their own requests, and one goroutine hands out the replies.
type connection struct {
	conn    net.Conn
	agreed  negotiated
	sender  sender
	drained chan struct{} // closed when no more replies will be handed out

	mu sync.Mutex
	// Cookies are never reused, so that a repeated reply cannot answer a later request.
	cookie  uint64
	pending map[uint64]*call
	broken  error
	// reported says that a request has failed with broken.
	reported bool
}

type call struct {
	answer
	done chan error
}

var calls = sync.Pool{New: func() any { return &call{done: make(chan error, 1)} }}

func newConnection(conn net.Conn, agreed negotiated) *connection {
	c := &connection{conn: conn, agreed: agreed, sender: sender{conn: conn}, drained: make(chan struct{}), pending: map[uint64]*call{}}
	go c.receive()
	return c
}

func (c *connection) do(r request, data []byte, extents *device.Map) error {
	waiter, _ := calls.Get().(*call)
	defer calls.Put(waiter)
	var payload []byte
	waiter.answer = answer{asked: r, extents: extents, pieces: waiter.pieces[:0]}
	switch r.command {
	case commandRead:
		waiter.into = data[:r.lengthBytes]
	case commandWrite:
		payload = data[:r.lengthBytes]
	}

	c.mu.Lock()
	if err := c.broken; err != nil {
		c.reported = true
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
		c.reported = true
		waiter.done <- c.broken
	}
	clear(c.pending)
}

var errShutdown = errors.New("the server said with ESHUTDOWN that it is shutting down, so we disconnected")

// deliver hands out replies until the connection is of no more use.
func (c *connection) deliver(in *bufio.Reader) error {
	replies := replyReader{in: in, agreed: c.agreed}
	for shuttingDown := false; ; {
		h, err := replies.header()
		if err != nil {
			return err
		}
		c.mu.Lock()
		waiter, sent := c.pending[h.cookie], c.cookie
		c.mu.Unlock()
		if waiter == nil && h.cookie-1 < sent {
			return violation("it answered request %d twice", h.cookie)
		} else if waiter == nil {
			return violation("it answered request %d, which was never sent", h.cookie)
		}
		if err := replies.body(h, &waiter.answer); err != nil {
			return err
		}
		if waiter.code == codeESHUTDOWN {
			shuttingDown = true
			c.refuseRequests(errShutdown)
		}
		if h.flags&flagDone == 0 {
			continue
		}
		c.mu.Lock()
		delete(c.pending, h.cookie)
		idle := len(c.pending) == 0
		c.mu.Unlock()
		if shuttingDown && idle {
			c.sayGoodbye()
		}
		waiter.done <- waiter.err()
		if shuttingDown && idle {
			return errShutdown
		}
	}
}

// fail ends the connection.
func (c *connection) fail(cause error) {
	c.refuseRequests(cause)
	_ = c.conn.Close()
}

// refuseRequests reports whether the connection was sound and idle until now.
func (c *connection) refuseRequests(cause error) (idle bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	idle = c.broken == nil && len(c.pending) == 0
	if errors.Is(cause, device.ErrProtocol) {
		c.broken, c.reported = device.NoReply(cause), false
	} else if c.broken == nil {
		// Only the text is kept: an errno of the socket must not pass for the server's answer.
		c.broken = fmt.Errorf("%w: the NBD connection ended: %s", device.ErrNoReply, cause.Error())
	}
	return idle
}

// sayGoodbye spares the server an error message, and nothing depends on it. The protocol allows nothing after it.
func (c *connection) sayGoodbye() {
	_ = c.conn.SetWriteDeadline(time.Now().Add(goodbyeTimeout))
	_ = c.sender.send(request{command: commandDisconnect}.appendTo(nil), nil)
}

func (c *connection) close() error {
	if c.refuseRequests(net.ErrClosed) {
		c.sayGoodbye()
	}
	_ = c.conn.Close()
	<-c.drained
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.reported || !errors.Is(c.broken, device.ErrProtocol) {
		return nil
	}
	c.reported = true
	return c.broken
}

// sender writes whole messages from many goroutines, one system call each.
type sender struct {
	conn net.Conn

	// What follows is reused, so that a message needs no allocation.
	mu      sync.Mutex
	header  [maxHeaderBytes]byte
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
