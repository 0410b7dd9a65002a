package wire

import (
	"bytes"
	"errors"
	"io"
	"sync"
	"testing"
	"testing/iotest"
)

func TestFramesOfManySendersArriveWhole(t *testing.T) {
	const senders, each = 8, 50
	var (
		port  bytes.Buffer
		group sync.WaitGroup
	)
	s := NewSender(&port)
	for id := range senders {
		group.Go(func() {
			for range each {
				if err := s.Send(Stdout, bytes.Repeat([]byte{byte(id)}, id*100)); err != nil {
					t.Error(err)
				}
			}
		})
	}
	group.Wait()
	r := iotest.OneByteReader(&port)
	for range senders * each {
		f, err := Receive(r)
		id := len(f.Payload) / 100
		if err != nil || f.Kind != Stdout || !bytes.Equal(f.Payload, bytes.Repeat([]byte{byte(id)}, id*100)) {
			t.Fatalf("got %v and %v", f, err)
		}
	}
	if _, err := Receive(r); !errors.Is(err, io.EOF) {
		t.Errorf("after the last frame: %v", err)
	}
}

func TestDamagedFramesAreRefused(t *testing.T) {
	for name, frame := range map[string]string{
		"kind 0":              "\x00\x00\x00\x00\x00",
		"stray text":          "SeaBIOS (version 1.16)",
		"4 GiB":               "\x04\xff\xff\xff\xff",
		"an exit and no code": "\x06\x00\x00\x00\x00",
	} {
		_, err := Receive(bytes.NewBufferString(frame))
		if err == nil || errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
			t.Errorf("%s: got %v, want it called damaged", name, err)
		}
	}
}

func FuzzReceive(f *testing.F) {
	f.Add([]byte("\x04\x02\x00\x00\x00hi"))
	f.Add([]byte("\x06\x01\x00\x00\x00"))
	f.Fuzz(func(t *testing.T, data []byte) {
		frame, err := Receive(bytes.NewReader(data))
		if err != nil {
			return
		}
		var again bytes.Buffer
		if err := NewSender(&again).Send(frame.Kind, frame.Payload); err != nil || !bytes.HasPrefix(data, again.Bytes()) {
			t.Errorf("%q was read as %v", data, frame)
		}
	})
}
