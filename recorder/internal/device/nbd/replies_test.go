package nbd

import (
	"bytes"
	"errors"
	"io"
	"net"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/stampede/stampede/formats"
	"github.com/stampede/stampede/recorder/internal/device"
)

const testMapID = 9

var structuredWithMap = slices.Concat(
	optionReply(optionStructured, replyAck),
	optionReply(optionSetContext, replyContext, append(wire.AppendUint32(nil, testMapID), allocationContext...)...),
	optionReply(optionSetContext, replyAck),
)

func chunkOf(flags, kind uint16, body []byte) []byte {
	return append(chunk{flags: flags, kind: kind, cookie: 1, lengthBytes: uint32(len(body))}.appendTo(nil), body...)
}

func data(flags uint16, offsetBytes uint64, lengthBytes int) []byte {
	return chunkOf(flags, chunkData, append(wire.AppendUint64(nil, offsetBytes), bytes.Repeat([]byte{7}, lengthBytes)...))
}

func hole(flags uint16, offsetBytes uint64, lengthBytes uint32) []byte {
	return chunkOf(flags, chunkHole, wire.AppendUint32(wire.AppendUint64(nil, offsetBytes), lengthBytes))
}

func failure(code uint32, message string) []byte {
	return chunkOf(flagDone, chunkError, append(wire.AppendUint16(wire.AppendUint32(nil, code), uint16(len(message))), message...))
}

func status(lengthsAndStates ...uint32) []byte {
	body := wire.AppendUint32(nil, testMapID)
	for _, n := range lengthsAndStates {
		body = wire.AppendUint32(body, n)
	}
	return chunkOf(flagDone, chunkStatus, body)
}

// answering returns a client whose first request gets the replies, and all that the client sends after that request.
func answering(t *testing.T, replies ...[]byte) (*Client, <-chan []byte) {
	t.Helper()
	ours, theirs := net.Pipe()
	heard := make(chan []byte, 1)
	go func() {
		_, _ = io.CopyN(io.Discard, theirs, requestBytes)
		_, _ = theirs.Write(slices.Concat(replies...))
		rest, _ := io.ReadAll(theirs)
		heard <- rest
	}()
	agreed := negotiated{exportInfo: exportInfo{SizeBytes: 1 << 20}, structured: true, hasMap: true, mapID: testMapID}
	client := &Client{info: agreed.info(), connections: []*connection{newConnection(ours, agreed)}}
	t.Cleanup(func() { _ = client.Close() })
	return client, heard
}

func TestAReadComesInPiecesAndHolesInAnyOrder(t *testing.T) {
	client, _ := answering(t, data(0, 1500, 36), hole(0, 600, 900), data(0, 512, 88), chunkOf(flagDone, chunkNone, nil))
	r := transfer(formats.Read, 512, 1024)
	copy(r.Data, bytes.Repeat([]byte{1}, 1024))
	want := slices.Concat(bytes.Repeat([]byte{7}, 88), make([]byte, 900), bytes.Repeat([]byte{7}, 36))
	if err := client.Do(0, r); err != nil || !bytes.Equal(r.Data, want) {
		t.Errorf("got %v and %v", err, r.Data)
	}
}

func TestAFailedReadNeedNotBeWhole(t *testing.T) {
	client, _ := answering(t, data(0, 0, 10), failure(codeEIO, "bad\x1bsector"))
	if err := client.Do(0, transfer(formats.Read, 0, 512)); !errors.Is(err, syscall.EIO) || !strings.Contains(err.Error(), `"bad\x1bsector"`) {
		t.Errorf("got %v", err)
	}
}

// This query is none of those that ask for one extent.
func TestZerosAreToldFromHolesWithoutContent(t *testing.T) {
	client, _ := answering(t, status(512, stateHole, 512, stateZero, 512, stateZero|stateHole, 512, 0, 1<<31, stateZero))
	var got device.Map
	err := client.Do(0, device.Request{Op: formats.Extents, OffsetBytes: 4096, LengthBytes: 2560, Map: &got})
	zeros := []device.Range{{OffsetBytes: 4608, LengthBytes: 1024}, {OffsetBytes: 6144, LengthBytes: 512}}
	if err != nil || !slices.Equal(got.Zeros, zeros) || !slices.Equal(got.Undefined, []device.Range{{OffsetBytes: 4096, LengthBytes: 512}}) {
		t.Errorf("got %v and %v", got, err)
	}
}

func TestSomeQueriesAskForOneExtentAndHoldTheServerToIt(t *testing.T) {
	const queries = 12
	broken := 0
	for i := range int64(queries) {
		client, _ := answering(t, status(512, 0, 512, stateZero))
		err := client.Do(0, device.Request{Op: formats.Extents, OffsetBytes: 512 * i, LengthBytes: 1024, Map: new(device.Map)})
		if errors.Is(err, device.ErrProtocol) && strings.Contains(err.Error(), "REQ_ONE") {
			broken++
		} else if err != nil {
			t.Fatal(err)
		}
	}
	if broken == 0 || broken == queries {
		t.Errorf("%d of %d queries asked for one extent", broken, queries)
	}
}

func TestBreaksOfTheProtocolAreNamed(t *testing.T) {
	for op, cases := range map[formats.Op]map[string][]byte{
		formats.Read: {
			"gap of 12 bytes at offset 612":   slices.Concat(data(0, 512, 100), hole(flagDone, 624, 400)),
			"gap of 1 bytes at offset 1023":   data(flagDone, 512, 511),
			"gap of 512 bytes":                chunkOf(flagDone, chunkNone, nil),
			"overlap at offset 700":           slices.Concat(data(0, 512, 256), hole(flagDone, 700, 256)),
			"overlap at offset 512":           slices.Concat(data(0, 512, 512), hole(0, 512, 1)),
			"at offset 0, which is no part":   data(flagDone, 0, 512),
			"513 bytes at offset 512, which":  hole(flagDone, 512, 513),
			"is a simple one":                 reply{cookie: 1}.appendTo(nil),
			"request 7, which was never sent": reply{cookie: 7}.appendTo(nil),
			"no NBD magic number":             make([]byte, replyBytes),
			"malformed error":                 failure(0, ""),
			"cannot be there: type 5":         status(512, 0),
		},
		formats.Extents: {
			"no length":                     status(0, 0),
			"neither a status nor an error": chunkOf(flagDone, chunkNone, nil),
			"context 0":                     chunkOf(flagDone, chunkStatus, make([]byte, 12)),
		},
	} {
		for want, replies := range cases {
			client, _ := answering(t, replies)
			r := transfer(op, 512, 512)
			r.Map = new(device.Map)
			if err := client.Do(0, r); !errors.Is(err, device.ErrProtocol) || !errors.Is(err, device.ErrNoReply) || !strings.Contains(err.Error(), want) {
				t.Errorf("got %v, want a break of the protocol and %q", err, want)
			}
		}
	}
}

func TestARepeatedLastReplyIsReportedByClose(t *testing.T) {
	client, heard := answering(t, data(flagDone, 0, 512), data(flagDone, 0, 512))
	if err := client.Do(0, transfer(formats.Read, 0, 512)); err != nil {
		t.Fatal(err)
	}
	<-heard
	if err := client.Close(); !errors.Is(err, device.ErrProtocol) || !strings.Contains(err.Error(), "twice") {
		t.Errorf("got %v", err)
	}
}

func TestAReplyCutShortBreaksNoProtocol(t *testing.T) {
	const sentBytes = 4 + 16 + 16 + 8 + requestBytes
	handshake := handshakeOf(describe(4096, exportHasFlags), goReply(replyAck))
	client := connect(t, serveBytes(t, handshake, sentBytes, append(reply{cookie: 1}.appendTo(nil), 1, 2, 3)), 1)
	if err := client.Do(0, transfer(formats.Read, 0, 512)); !errors.Is(err, device.ErrNoReply) || errors.Is(err, device.ErrProtocol) {
		t.Errorf("got %v", err)
	}
}

func TestESHUTDOWNDisconnects(t *testing.T) {
	client, heard := answering(t, failure(codeESHUTDOWN, ""))
	if err := client.Do(0, transfer(formats.Read, 0, 512)); !errors.Is(err, syscall.ESHUTDOWN) {
		t.Errorf("got %v", err)
	}
	if err := client.Do(0, transfer(formats.Read, 0, 512)); !errors.Is(err, device.ErrNoReply) || !strings.Contains(err.Error(), "ESHUTDOWN") {
		t.Errorf("the next request got %v", err)
	}
	if got := <-heard; !bytes.Equal(got, request{command: commandDisconnect}.appendTo(nil)) {
		t.Errorf("the client went on to send %x", got)
	}
}
