package nbd

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"reflect"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/stampede/stampede/formats"
	"github.com/stampede/stampede/recorder/internal/device"
	"github.com/stampede/stampede/ublk"
)

type command struct {
	name                     string
	offsetBytes, lengthBytes int64
}

// fake is a backend with every command. Each byte reads as its sector's number.
type fake struct{ on func(command) error }

func (f *fake) ReadAt(p []byte, offset int64) (int, error) {
	for i := range p {
		p[i] = byte((offset + int64(i)) / 512)
	}
	return len(p), f.on(command{"read", offset, int64(len(p))})
}

func (f *fake) WriteAt(p []byte, offset int64) (int, error) {
	return len(p), f.on(command{"write", offset, int64(len(p))})
}

func (f *fake) WriteAtFUA(p []byte, offset int64) (int, error) {
	return len(p), f.on(command{"fua", offset, int64(len(p))})
}

func (f *fake) Flush() error { return f.on(command{name: "flush"}) }

func (f *fake) Discard(offset, length int64) error { return f.on(command{"discard", offset, length}) }

func (f *fake) WriteZeroes(offset, length int64, mayUnmap bool) error {
	return f.on(command{fmt.Sprint("zero, unmap ", mayUnmap), offset, length})
}

func listen(t *testing.T) (l net.Listener, uri string) {
	t.Helper()
	l, err := Listen("nbd://127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = l.Close() })
	return l, "nbd://" + l.Addr().String()
}

func connect(t *testing.T, uri string, connections int) *Client {
	t.Helper()
	client, err := Dial(t.Context(), uri, device.Options{Connections: connections})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = client.Close() })
	return client
}

func serveBackend(t *testing.T, backend ublk.Backend) (uri string) {
	t.Helper()
	l, uri := listen(t)
	served := make(chan error)
	go func() { served <- Serve(t.Context(), l, Export{Backend: backend, SizeBytes: 8 << 30}) }()
	t.Cleanup(func() {
		if err := <-served; err != nil {
			t.Error(err)
		}
	})
	return uri
}

// serveBytes greets each client with handshake, whatever it asks. Once a
// client has sent awaitBytes it gets replies, and then the end of the stream.
func serveBytes(t *testing.T, handshake []byte, awaitBytes int64, replies []byte) (uri string) {
	t.Helper()
	l, uri := listen(t)
	go func() {
		for {
			conn, err := l.Accept()
			if err != nil {
				return
			}
			go func() {
				defer conn.Close()
				_, _ = conn.Write(handshake)
				_, _ = io.CopyN(io.Discard, conn, awaitBytes)
				_, _ = conn.Write(replies)
				if tcp, ok := conn.(*net.TCPConn); ok {
					_ = tcp.CloseWrite()
				}
				_, _ = io.Copy(io.Discard, conn)
			}()
		}
	}()
	return uri
}

func transfer(op formats.Op, offsetBytes, lengthBytes int64) device.Request {
	return device.Request{Op: op, OffsetBytes: offsetBytes, LengthBytes: lengthBytes, Data: make([]byte, lengthBytes)}
}

func TestEveryCommandArrives(t *testing.T) {
	got := make(chan command, 1)
	client := connect(t, serveBackend(t, &fake{on: func(c command) error { got <- c; return nil }}), 3)
	if info, want := client.Info(), (device.Info{
		SizeBytes: 8 << 30, SectorBytes: 512, MaxIOBytes: 32 << 20, MaxZeroBytes: 32 << 20, MaxDiscardBytes: 32 << 20,
		WriteCache: true, Flush: true, FUA: true, ZeroFUA: true, Connections: 3,
	}); !sameLimits(info, want) {
		t.Errorf("got %+v, want %+v", info, want)
	}
	const high = 5<<30 + 512
	fua := transfer(formats.Write, high, 512)
	fua.FUA = true
	for want, r := range map[command]device.Request{
		{"read", high, 1024}:              transfer(formats.Read, high, 1024),
		{"write", 0, 1 << 20}:             transfer(formats.Write, 0, 1<<20),
		{"fua", high, 512}:                fua,
		{"flush", 0, 0}:                   {Op: formats.Flush},
		{"discard", high, 4096}:           {Op: formats.Discard, OffsetBytes: high, LengthBytes: 4096},
		{"zero, unmap true", high, 4096}:  {Op: formats.Zero, OffsetBytes: high, LengthBytes: 4096},
		{"zero, unmap false", high, 4096}: {Op: formats.Zero, OffsetBytes: high, LengthBytes: 4096, NoUnmap: true},
	} {
		if err := client.Do(1, r); err != nil {
			t.Fatalf("%+v: %v", want, err)
		}
		if c := <-got; c != want {
			t.Errorf("the backend got %+v, want %+v", c, want)
		}
	}
}

func TestRequestsOverlapAndRepliesFindTheirCallers(t *testing.T) {
	const workers = 8
	for _, connections := range []int{1, 3} {
		var arrived, done sync.WaitGroup
		arrived.Add(workers)
		client := connect(t, serveBackend(t, &fake{on: func(command) error {
			arrived.Done()
			arrived.Wait()
			return nil
		}}), connections)
		for worker := range workers {
			done.Go(func() {
				r := transfer(formats.Read, int64(worker)*512, 512)
				if err := client.Do(worker, r); err != nil || !bytes.Equal(r.Data, bytes.Repeat([]byte{byte(worker)}, 512)) {
					t.Errorf("worker %d read sector %d, error %v", worker, r.Data[0], err)
				}
			})
		}
		done.Wait()
		for i, c := range client.connections {
			if want := (workers - i + connections - 1) / connections; c.cookie != uint64(want) {
				t.Errorf("connection %d of %d carried %d requests, want %d", i, connections, c.cookie, want)
			}
		}
	}
}

func TestErrorsReachTheCallerAndSpareTheConnection(t *testing.T) {
	failures := make(chan error, 1)
	client := connect(t, serveBackend(t, &fake{on: func(command) error { return <-failures }}), 1)
	for _, c := range []struct{ sent, want error }{
		{fmt.Errorf("wrapped: %w", syscall.ENOSPC), syscall.ENOSPC},
		{errors.New("no errno"), syscall.EIO},
		{nil, nil},
	} {
		for _, op := range []formats.Op{formats.Read, formats.Write} {
			failures <- c.sent
			if err := client.Do(0, transfer(op, 0, 512)); !errors.Is(err, c.want) {
				t.Errorf("got %v, want %v", err, c.want)
			}
		}
	}
}

func TestOnlyWhatIsAdvertisedIsSent(t *testing.T) {
	client := connect(t, serveBytes(t, handshakeOf(describe(8<<30, exportHasFlags), goReply(replyAck)), 0, nil), 1)
	fua := transfer(formats.Write, 0, 512)
	fua.FUA = true
	for _, r := range []device.Request{
		{Op: formats.Flush}, {Op: formats.Zero, LengthBytes: 512}, {Op: formats.Discard, LengthBytes: 512}, fua,
		transfer(formats.Read, 1, 512), transfer(formats.Read, 8<<30, 512), transfer(formats.Read, 0, 0),
	} {
		if err := client.Do(0, r); !errors.Is(err, syscall.EINVAL) || client.connections[0].cookie != 0 {
			t.Errorf("operation %d at %d: error %v, and %d requests sent", r.Op, r.OffsetBytes, err, client.connections[0].cookie)
		}
	}
}

func TestCloseCutsOffRequests(t *testing.T) {
	arrived := make(chan struct{})
	client := connect(t, serveBackend(t, &fake{on: func(command) error {
		close(arrived)
		<-t.Context().Done()
		return nil
	}}), 1)
	go func() {
		<-arrived
		_ = client.Close()
	}()
	for range 2 {
		if err := client.Do(0, transfer(formats.Read, 0, 512)); !errors.Is(err, device.ErrNoReply) {
			t.Errorf("got %v, want no reply", err)
		}
	}
}

// handshakeOf is a fixed newstyle greeting followed by replies to NBD_OPT_GO.
func handshakeOf(replies ...[]byte) []byte {
	return slices.Concat(goodHandshake(optionGo)[:18], optionReply(optionStructured, replyUnsupported), slices.Concat(replies...))
}

func goReply(kind uint32, body ...byte) []byte { return optionReply(optionGo, kind, body...) }

func optionReply(option, kind uint32, body ...byte) []byte {
	p := wire.AppendUint32(wire.AppendUint64(nil, magicOptionReply), option)
	return append(wire.AppendUint32(wire.AppendUint32(p, kind), uint32(len(body))), body...)
}

func describe(sizeBytes uint64, flags uint16) []byte {
	return goReply(replyInfo, wire.AppendUint16(wire.AppendUint64([]byte{0, infoExport}, sizeBytes), flags)...)
}

func limits(minBytes, maxBytes uint32) []byte {
	p := wire.AppendUint32(wire.AppendUint32([]byte{0, infoBlockSize}, minBytes), minBytes)
	return goReply(replyInfo, wire.AppendUint32(p, maxBytes)...)
}

func TestHandshakes(t *testing.T) {
	ack := goReply(replyAck)
	for name, c := range map[string]struct {
		handshake []byte
		want      device.Info
	}{
		"odd limits": {
			handshakeOf(goReply(replyInfo, 0, 99), limits(4096, 70000), describe(1<<20+1, exportHasFlags), ack),
			device.Info{SizeBytes: 1 << 20, SectorBytes: 4096, MaxIOBytes: 69632, WriteCache: true, Connections: 1},
		},
		"no limits": {
			handshakeOf(limits(1, 1<<32-1), describe(4096, exportHasFlags|exportMultiConn), ack),
			device.Info{SizeBytes: 4096, SectorBytes: 512, MaxIOBytes: 32 << 20, WriteCache: true, Connections: 4},
		},
		"no NBD_OPT_GO": {
			handshakeOf(goReply(replyUnsupported), describe(4096, exportHasFlags|exportFlush)[22:]),
			device.Info{SizeBytes: 4096, SectorBytes: 512, MaxIOBytes: 32 << 20, WriteCache: true, Flush: true, Connections: 1},
		},
	} {
		if got := connect(t, serveBytes(t, c.handshake, 0, nil), 4).Info(); !sameLimits(got, c.want) {
			t.Errorf("%s: got %+v, want %+v", name, got, c.want)
		}
	}
}

func TestUnusableServers(t *testing.T) {
	ack, disk := goReply(replyAck), describe(4096, exportHasFlags)
	for want, handshake := range map[string][]byte{
		"not an NBD server": []byte("SSH-2.0-OpenSSH_9.2p1\r\n"),
		"oldstyle":          append(wire.AppendUint64(wire.AppendUint64(nil, magicGreeting), magicOldstyle), 0, 0),
		"read-only":         handshakeOf(describe(4096, exportHasFlags|exportReadOnly), ack),
		"demands TLS":       handshakeOf(goReply(replyNeedsTLS)),
		`says "\x1b[2J"`:    handshakeOf(goReply(replyPolicy, []byte("\x1b[2J")...)),
		"had to describe":   handshakeOf(ack),
		"wrong length":      handshakeOf(goReply(replyInfo, 0, infoExport, 1)),
		"does not stop":     handshakeOf(bytes.Repeat(disk, 100)),
		"malformed":         handshakeOf(wire.AppendUint32(goReply(replyInfo)[:16], 1<<32-1)),
		"at least 1000":     handshakeOf(disk, limits(1000, 4096), ack),
		"at most 256":       handshakeOf(disk, limits(1, 256), ack),
		"holds 0 bytes":     handshakeOf(describe(0, exportHasFlags), ack),
		"under 8 EiB":       handshakeOf(describe(1<<63, exportHasFlags), ack),
	} {
		if _, err := Dial(t.Context(), serveBytes(t, handshake, 0, nil), device.Options{Connections: 1}); !errors.Is(err, device.ErrUnusable) && !errors.Is(err, device.ErrProtocol) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an unusable target and %q", err, want)
		}
	}
}

func TestAMissingExportMayYetAppear(t *testing.T) {
	uri := serveBytes(t, handshakeOf(goReply(replyUnknown)), 0, nil)
	for export, advised := range map[string]bool{"": true, "/disk": false} {
		_, err := Dial(t.Context(), uri+export, device.Options{})
		if err == nil || errors.Is(err, device.ErrUnusable) || strings.Contains(err.Error(), "put the export's name") != advised {
			t.Errorf("export %q: got %v", export, err)
		}
	}
}

func TestWhatWasNegotiatedIsStated(t *testing.T) {
	builtIn := serveBackend(t, &fake{})
	plain := serveBytes(t, handshakeOf(describe(4096, exportHasFlags|exportReadOnly), goReply(replyAck)), 0, nil)
	for _, c := range []struct {
		uri  string
		o    device.Options
		want map[string]string
	}{
		{builtIn, device.Options{Connections: 2}, map[string]string{"nbd": "structured replies, multi-conn"}},
		{builtIn, device.Options{SimpleReplies: true}, map[string]string{"nbd": "simple replies, multi-conn"}},
		{plain, device.Options{Connections: 4, ReadOnly: true}, map[string]string{"nbd": "simple replies", "connections_asked": "4", "flush": "none"}},
	} {
		client, err := Dial(t.Context(), c.uri, c.o)
		if err != nil {
			t.Fatal(err)
		}
		if got := client.Info().Settings; !reflect.DeepEqual(got, c.want) || client.Close() != nil {
			t.Errorf("got %v, want %v", got, c.want)
		}
	}
}

func TestDialGivesUpOnASilentServer(t *testing.T) {
	l, uri := listen(t)
	ctx, cancel := context.WithCancel(t.Context())
	go func() {
		if conn, err := l.Accept(); err == nil {
			defer conn.Close()
			cancel()
			<-t.Context().Done()
		}
	}()
	if _, err := Dial(ctx, uri, device.Options{}); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v, want a cancellation", err)
	}
	cancel()
}

func TestServerRefusesBadRequests(t *testing.T) {
	e := Export{Backend: struct{ ublk.Backend }{&fake{}}, SizeBytes: 1 << 30, SectorBytes: 512}
	for r, want := range map[request]error{
		{command: commandWrite, offsetBytes: 1 << 30, lengthBytes: 512}:     syscall.ENOSPC,
		{command: commandRead, offsetBytes: 1<<64 - 512, lengthBytes: 1024}: syscall.EINVAL,
		{command: commandRead, lengthBytes: 100}:                            syscall.EINVAL,
		{command: commandRead, lengthBytes: 64 << 20}:                       syscall.EINVAL,
		{command: commandTrim, lengthBytes: 512}:                            syscall.EINVAL,
		{command: commandFlush}:                                             nil,
		{command: 99}:                                                       syscall.EINVAL,
	} {
		if err := e.execute(r, nil); !errors.Is(err, want) {
			t.Errorf("%+v: got %v, want %v", r, err, want)
		}
	}
}

func TestFUAOnZeroesFlushes(t *testing.T) {
	var got []string
	e := Export{Backend: &fake{on: func(c command) error { got = append(got, c.name); return nil }}, SizeBytes: 4096, SectorBytes: 512}
	err := e.execute(request{command: commandZeroes, flags: flagFUA, lengthBytes: 512}, nil)
	if want := []string{"zero, unmap true", "flush"}; err != nil || !slices.Equal(got, want) {
		t.Errorf("got %q and %v, want %q", got, err, want)
	}
}

func TestListenReplacesOnlyADeadSocket(t *testing.T) {
	t.Chdir(t.TempDir())
	first, err := net.ListenUnix("unix", &net.UnixAddr{Name: "s"})
	if err != nil {
		t.Fatal(err)
	}
	first.SetUnlinkOnClose(false)
	if err := os.WriteFile("file", nil, 0o600); err != nil {
		t.Fatal(err)
	}
	for _, name := range []string{"s", "file"} {
		if _, err := Listen("nbd+unix:///?socket=" + name); err == nil {
			t.Errorf("%s was replaced", name)
		}
	}
	_ = first.Close()
	second, err := Listen("nbd+unix:///?socket=s")
	if err != nil {
		t.Fatal(err)
	}
	_ = second.Close()
}

func sameLimits(got, want device.Info) bool {
	got.Settings = nil
	return reflect.DeepEqual(got, want)
}
