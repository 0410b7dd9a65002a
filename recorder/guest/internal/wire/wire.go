// Package wire is what the host and the guest's init agree on: a few paths in
// the initramfs, and frames on one virtio-serial port.
//
// A frame is its kind in one byte, its payload's length in four, little-endian,
// and the payload. With everything on one port, a command's Exit cannot
// overtake the end of its output.
package wire

import (
	"encoding/binary"
	"fmt"
	"io"
	"sync"
	"time"
)

const (
	// PortName names the virtio-serial port.
	PortName = "stampede"
	// LinkName names the second port, which only a guest with a disk has.
	LinkName = "stampede-link"
	// ModuleDir holds the kernel modules, to be loaded in the order of their
	// names. Its presence also tells a guest from a container.
	ModuleDir = "/.stampede-guest"
	// WorkDir is where commands start.
	WorkDir = "/root"
	// Path is the PATH of commands.
	Path = "/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin"

	// HeartbeatPeriod is how often the guest says that it is Alive.
	HeartbeatPeriod = time.Second
	// MaxPayloadBytes is above what the kernel accepts as one command line.
	MaxPayloadBytes = 8 << 20
)

// Kind says what a frame means.
type Kind byte

const (
	// Start carries a Command from the host, in JSON. One runs at a time.
	Start Kind = iota + 1
	// Interrupt is the host's request to send the command SIGINT.
	Interrupt
	// Alive is the guest's first frame, and its heartbeat.
	Alive
	// Stdout carries the command's standard output.
	Stdout
	// Stderr carries the command's standard error.
	Stderr
	// Exit ends a command, with its exit code in one byte.
	Exit
	// Stdin carries a part of the next command's standard input. All of it comes before the Start.
	Stdin
)

// Command is a program to run, with what it needs beyond the guest's own environment.
type Command struct {
	Args, Env []string
	// OnLink gives the program the second port as its standard input and output.
	OnLink bool
}

// Frame is one message.
type Frame struct {
	Kind    Kind
	Payload []byte
}

const headerBytes = 5

// Sender writes whole frames for any number of goroutines.
type Sender struct {
	mu     sync.Mutex
	w      io.Writer
	buffer []byte
}

// NewSender returns a Sender that writes to w.
func NewSender(w io.Writer) *Sender { return &Sender{w: w} }

// Send writes one frame.
func (s *Sender) Send(kind Kind, payload []byte) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.buffer = binary.LittleEndian.AppendUint32(append(s.buffer[:0], byte(kind)), uint32(len(payload)))
	s.buffer = append(s.buffer, payload...)
	_, err := s.w.Write(s.buffer)
	return err
}

// Receive reads one frame.
func Receive(r io.Reader) (Frame, error) {
	var header [headerBytes]byte
	if _, err := io.ReadFull(r, header[:]); err != nil {
		return Frame{}, err
	}
	kind, lengthBytes := Kind(header[0]), binary.LittleEndian.Uint32(header[1:])
	if kind < Start || kind > Stdin || lengthBytes > MaxPayloadBytes || kind == Exit && lengthBytes != 1 {
		return Frame{}, fmt.Errorf("damaged frame on the guest's port: kind %d, %d bytes", kind, lengthBytes)
	}
	f := Frame{Kind: kind, Payload: make([]byte, lengthBytes)}
	_, err := io.ReadFull(r, f.Payload)
	return f, err
}
