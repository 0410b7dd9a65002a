package vhost

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"

	"github.com/stampede/stampede/recorder/internal/device"
)

// What is used here of the vhost-user protocol.
const (
	getFeatures         = 1
	getProtocolFeatures = 15
	setProtocolFeatures = 16
	getQueueCount       = 17

	hasProtocolFeatures = 1 << 30
	featureQueues       = 1 << 0
	featureInflight     = 1 << 12

	version         = 1
	headerBytes     = 12
	maxPayloadBytes = 64 << 10
	// maxDescriptors is what Linux passes at once.
	maxDescriptors = 253
)

var native = binary.NativeEndian

// NewBridge makes the socket for QEMU, which has no name that another could use or that could be left behind.
func NewBridge(socket string) (*Bridge, error) {
	dir, err := os.MkdirTemp("", "stampede-")
	if err != nil {
		return nil, err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	folder, err := os.Open(dir)
	if err != nil {
		return nil, err
	}
	defer folder.Close()
	// The folder's own name may be too long for a socket.
	name := filepath.Join(nameOf(folder), "s")
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: name})
	if err != nil {
		return nil, err
	}
	defer listener.Close()
	b := &Bridge{socket: socket}
	if b.door, err = os.OpenFile(name, unix.O_PATH, 0); err != nil {
		return nil, err
	}
	if b.Listener, err = listener.File(); err != nil {
		return nil, errors.Join(err, b.door.Close())
	}
	return b, nil
}

func nameOf(f *os.File) string { return fmt.Sprint("/proc/self/fd/", f.Fd()) }

// Dial connects to the server, unless a connection waits for Join, and asks what it offers.
func (b *Bridge) Dial(deadline time.Time) (err error) {
	if b.server != nil {
		return nil
	}
	conn, err := net.DialUnix("unix", nil, &net.UnixAddr{Name: b.socket})
	if err != nil {
		return fmt.Errorf("the vhost-user server's socket: %w", err)
	}
	_ = conn.SetDeadline(deadline) // The first write shows a closed socket too.
	if b.Offer, err = askOffer(conn); err != nil {
		return errors.Join(fmt.Errorf("the vhost-user server did not say what it offers; it may have another client: %w", err), conn.Close())
	}
	b.server = conn
	return conn.SetDeadline(time.Time{})
}

func askOffer(conn *net.UnixConn) (Offer, error) {
	offer := Offer{Queues: 1}
	features, err := ask(conn, getFeatures)
	if err != nil || features&hasProtocolFeatures == 0 {
		return offer, err
	}
	features, err = ask(conn, getProtocolFeatures)
	if offer.TakesOver = features&featureInflight != 0; err != nil || features&featureQueues == 0 {
		return offer, err
	}
	if _, err := conn.Write(message(setProtocolFeatures, native.AppendUint64(nil, featureQueues))); err != nil {
		return offer, err
	}
	queues, err := ask(conn, getQueueCount)
	offer.Queues = int(min(max(queues, 1), 1<<16))
	return offer, err
}

func message(request uint32, payload []byte) []byte {
	header := native.AppendUint32(native.AppendUint32(native.AppendUint32(nil, request), version), uint32(len(payload)))
	return append(header, payload...)
}

func ask(conn *net.UnixConn, request uint32) (uint64, error) {
	if _, err := conn.Write(message(request, nil)); err != nil {
		return 0, err
	}
	var reply [headerBytes + 8]byte
	if _, err := io.ReadFull(conn, reply[:]); err != nil {
		return 0, err
	}
	if native.Uint32(reply[:]) != request || native.Uint32(reply[8:]) != 8 {
		return 0, device.Mark(fmt.Errorf("it answered %q, which is not vhost-user", reply), device.ErrProtocol)
	}
	return native.Uint64(reply[headerBytes:]), nil
}

// Join hands the connection that Dial made to QEMU, until either side ends it.
func (b *Bridge) Join() error {
	qemu, err := net.DialUnix("unix", nil, &net.UnixAddr{Name: nameOf(b.door)})
	if err != nil {
		return err
	}
	server, joined := b.server, new(connection)
	b.server = nil
	b.joined.Store(joined)
	for from, to := range map[*net.UnixConn]*net.UnixConn{qemu: server, server: qemu} {
		go func() {
			for err := error(nil); err == nil; {
				err = pass(to, from)
			}
			joined.lost.Store(true)
			_, _ = from.Close(), to.Close() // The other direction does the same.
		}()
	}
	return nil
}

// pass copies one message. Its descriptors come with its first byte.
func pass(to, from *net.UnixConn) error {
	whole, control := make([]byte, headerBytes+maxPayloadBytes), make([]byte, unix.CmsgSpace(4*maxDescriptors))
	_, controlBytes, _, _, err := from.ReadMsgUnix(whole[:1], control)
	if err != nil {
		return err
	}
	control = control[:controlBytes]
	defer closeDescriptors(control)
	if _, err := io.ReadFull(from, whole[1:headerBytes]); err != nil {
		return err
	}
	payloadBytes := native.Uint32(whole[8:])
	if payloadBytes > maxPayloadBytes {
		return device.ErrProtocol
	}
	whole = whole[:headerBytes+payloadBytes]
	if _, err := io.ReadFull(from, whole[headerBytes:]); err != nil {
		return err
	}
	_, _, err = to.WriteMsgUnix(whole, control, nil)
	return err
}

func closeDescriptors(control []byte) {
	messages, _ := unix.ParseSocketControlMessage(control) // The kernel wrote it.
	for _, m := range messages {
		descriptors, _ := unix.ParseUnixRights(&m)
		for _, fd := range descriptors {
			_ = unix.Close(fd)
		}
	}
}
