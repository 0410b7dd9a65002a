package vhost

import (
	"io"
	"net"
	"os"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

const setLogFile = 7

// serveOnce takes one client in its life. It writes to the descriptor that comes with setLogFile, and ends.
func serveOnce(listener *net.UnixListener, offered map[uint32]uint64) {
	conn, err := listener.AcceptUnix()
	if _ = listener.Close(); err != nil {
		return
	}
	defer conn.Close()
	for {
		header, control := make([]byte, headerBytes), make([]byte, unix.CmsgSpace(4))
		if _, _, _, _, err := conn.ReadMsgUnix(header, control); err != nil {
			return
		}
		_, _ = io.CopyN(io.Discard, conn, int64(native.Uint32(header[8:])))
		request := native.Uint32(header)
		if value, ok := offered[request]; ok {
			_, _ = conn.Write(message(request, native.AppendUint64(nil, value)))
		} else if request == setLogFile {
			fd := int(native.Uint32(control[unix.CmsgLen(0):]))
			_, _ = unix.Write(fd, []byte("passed"))
			_ = unix.Close(fd)
			return
		}
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func TestEachServerIsAskedAndPassedOnThroughOneConnection(t *testing.T) {
	t.Chdir(t.TempDir())
	b := must(NewBridge("s"))
	defer b.Close()
	qemu := must(net.FileListener(b.Listener)).(*net.UnixListener)
	defer qemu.Close()
	for want, offered := range map[Offer]map[uint32]uint64{
		{1, false}: {getFeatures: 0},
		{1, true}:  {getFeatures: hasProtocolFeatures, getProtocolFeatures: featureInflight},
		{3, false}: {getFeatures: hasProtocolFeatures, getProtocolFeatures: featureQueues, getQueueCount: 3},
	} {
		go serveOnce(must(net.ListenUnix("unix", &net.UnixAddr{Name: "s"})), offered)
		for range 2 {
			if err := b.Dial(time.Now().Add(time.Minute)); err != nil || b.Offer != want {
				t.Fatalf("got %+v and %v, want %+v", b.Offer, err, want)
			}
		}
		if err := b.Join(); err != nil || !b.Joined() {
			t.Fatal("not joined:", err)
		}
		conn := must(qemu.AcceptUnix())
		if features := must(ask(conn, getFeatures)); features != offered[getFeatures] {
			t.Errorf("QEMU was offered %#x", features)
		}
		r, w, err := os.Pipe()
		if err == nil {
			_, _, err = conn.WriteMsgUnix(message(setLogFile, nil), unix.UnixRights(int(w.Fd())), nil)
		}
		if err != nil || w.Close() != nil {
			t.Fatal(err)
		}
		// The pipe ends only if the bridge has closed its copy, and the connection only after the server's.
		if got := string(must(io.ReadAll(r))) + string(must(io.ReadAll(conn))); got != "passed" || b.Joined() {
			t.Errorf("got %q, and joined is %v", got, b.Joined())
		}
	}
}
