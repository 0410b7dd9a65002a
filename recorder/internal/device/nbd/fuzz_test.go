package nbd

import (
	"bytes"
	"errors"
	"io"
	"net"
	"slices"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stampede/stampede/formats"
	"github.com/stampede/stampede/recorder/internal/device"
)

// script is a peer that says fixed bytes and ignores what it is told.
type script struct {
	net.Conn
	says io.Reader
	// After the handshake, the script waits for heard to be done.
	heard    sync.WaitGroup
	expected int
	mu       sync.Mutex
}

func (s *script) Read(p []byte) (int, error) {
	s.heard.Wait()
	return s.says.Read(p)
}

func (s *script) Write(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.expected > 0 && len(p) == requestBytes {
		s.expected--
		s.heard.Done()
	}
	return len(p), nil
}

func (s *script) Close() error                     { return nil }
func (s *script) SetWriteDeadline(time.Time) error { return nil }

// goodHandshake is what the server says to a client that asks in the given way.
func goodHandshake(option uint32) []byte {
	e := Export{Backend: &fake{}, SizeBytes: 1 << 20, SectorBytes: 512}
	p := wire.AppendUint64(wire.AppendUint64(nil, magicGreeting), magicOption)
	if option == optionGo {
		p = wire.AppendUint16(p, handshakeFixed|handshakeNoZeroes)
	} else {
		p = wire.AppendUint16(p, 0)
	}
	replies, _ := e.answer(option, make([]byte, 6), true)
	if option == optionGo {
		p = append(p, structuredWithMap...)
	}
	return append(p, replies...)
}

// FuzzClient gives the client any bytes for a server, with three requests in flight.
func FuzzClient(f *testing.F) {
	replies := append(reply{cookie: 2}.appendTo(nil), make([]byte, 512)...)
	replies = reply{cookie: 1, code: codeEIO}.appendTo(replies)
	f.Add(slices.Concat(goodHandshake(optionGo), hole(0, 0, 256), data(flagDone, 256, 256)))
	f.Add(slices.Concat(goodHandshake(optionGo), status(256, stateZero, 256, 0), failure(codeEIO, "no")))
	f.Add(append(goodHandshake(optionExportName), replies...))
	f.Fuzz(func(t *testing.T, said []byte) {
		peer := &script{says: bytes.NewReader(said)}
		agreed, err := negotiate(peer, "", false)
		if err != nil || agreed.check(device.Options{}) != nil {
			return
		}
		info := agreed.info()
		if info.SectorBytes < 512 || info.SectorBytes > maxSectorBytes || info.SizeBytes < info.SectorBytes ||
			info.MaxIOBytes < info.SectorBytes || info.MaxIOBytes > maxPayloadBytes ||
			info.MaxIOBytes%info.SectorBytes != 0 || info.SizeBytes%info.SectorBytes != 0 {
			t.Fatalf("accepted impossible limits: %+v", info)
		}
		ops := []formats.Op{formats.Read, formats.Write, formats.Read}
		if info.Extents {
			ops[2] = formats.Extents
		}
		peer.expected = len(ops)
		peer.heard.Add(len(ops))
		client := &Client{info: info, connections: []*connection{newConnection(peer, agreed)}}
		defer client.Close()
		var workers sync.WaitGroup
		for worker, op := range ops {
			workers.Go(func() {
				err := client.Do(worker, device.Request{Op: op, LengthBytes: info.SectorBytes, Data: make([]byte, info.SectorBytes), Map: new(device.Map)})
				if _, replied := errors.AsType[syscall.Errno](err); err != nil && replied == errors.Is(err, device.ErrNoReply) {
					t.Errorf("%v must be either a reply or the lack of one", err)
				}
			})
		}
		workers.Wait()
	})
}

// FuzzServer gives the server any bytes for a client.
func FuzzServer(f *testing.F) {
	var session bytes.Buffer
	session.Write(wire.AppendUint32(nil, handshakeFixed))
	for _, option := range []uint32{optionList, optionStructured, optionGo} {
		if err := sendOption(&session, option, map[uint32][]byte{optionGo: make([]byte, 6)}[option]); err != nil {
			f.Fatal(err)
		}
	}
	session.Write(request{command: commandWrite, flags: flagFUA, lengthBytes: 512}.appendTo(nil))
	session.Write(make([]byte, 512))
	session.Write(request{command: commandZeroes, offsetBytes: 1024, lengthBytes: 512}.appendTo(nil))
	f.Add(session.Bytes())
	f.Fuzz(func(t *testing.T, said []byte) {
		const sizeBytes = 8192
		backend := &fake{on: func(c command) error {
			if c.offsetBytes < 0 || c.lengthBytes < 0 || c.lengthBytes > sizeBytes-c.offsetBytes || (c.offsetBytes|c.lengthBytes)%512 != 0 {
				t.Errorf("the backend was asked for %+v", c)
			}
			return nil
		}}
		Export{Backend: backend, SizeBytes: sizeBytes, SectorBytes: 512}.serve(t.Context(), &script{says: bytes.NewReader(said)})
	})
}
