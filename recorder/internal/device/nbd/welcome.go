package nbd

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"

	"github.com/stampede/stampede/ublk"
)

const preferredBytes = 4096

var errNoSession = errors.New("the client left or broke the handshake")

// welcome is the server's side of the handshake. It returns no error when the
// transmission phase begins.
func (e Export) welcome(conn io.ReadWriter) (structured bool, err error) {
	const offered = handshakeFixed | handshakeNoZeroes
	if err := binary.Write(conn, wire, greeting{magicGreeting, magicOption, offered}); err != nil {
		return structured, err
	}
	var flags uint32
	if err := binary.Read(conn, wire, &flags); err != nil || flags&^offered != 0 {
		return false, errNoSession
	}
	for {
		var h optionHeader
		if err := binary.Read(conn, wire, &h); err != nil || h.Magic != magicOption || h.LengthBytes > maxOptionBytes {
			return false, errNoSession
		}
		data := make([]byte, h.LengthBytes)
		if _, err := io.ReadFull(conn, data); err != nil {
			return structured, err
		}
		structured = structured || h.Option == optionStructured && len(data) == 0
		answer, begins := e.answer(h.Option, data, flags&handshakeNoZeroes == 0)
		if _, err := conn.Write(answer); err != nil || begins {
			return structured, err
		}
		if h.Option == optionAbort {
			return false, errNoSession
		}
	}
}

// answer gives all the replies to one option, and says whether they end the handshake.
func (e Export) answer(option uint32, data []byte, padded bool) (replies []byte, begins bool) {
	var out bytes.Buffer
	add := func(kind uint32, body []byte) {
		_ = binary.Write(&out, wire, optionReplyHeader{magicOptionReply, option, kind, uint32(len(body))}) // a Buffer cannot fail
		out.Write(body)
	}
	description := wire.AppendUint16(wire.AppendUint64(nil, uint64(e.SizeBytes)), e.flags())
	switch option {
	case optionExportName:
		if padded {
			description = append(description, make([]byte, paddingBytes)...)
		}
		return description, true
	case optionInfo, optionGo:
		if !validInfoRequest(data) {
			add(replyInvalid, nil)
			break
		}
		add(replyInfo, append(wire.AppendUint16(nil, infoExport), description...))
		sizes := wire.AppendUint16(nil, infoBlockSize)
		for _, size := range []int64{e.SectorBytes, max(e.SectorBytes, preferredBytes), maxPayloadBytes} {
			sizes = wire.AppendUint32(sizes, uint32(size))
		}
		add(replyInfo, sizes)
		add(replyAck, nil)
		begins = option == optionGo
	case optionList, optionStructured:
		if len(data) != 0 {
			add(replyInvalid, nil)
			break
		}
		if option == optionList {
			add(replyServer, appendString(nil, ""))
		}
		add(replyAck, nil)
	case optionAbort:
		add(replyAck, nil)
	default:
		add(replyUnsupported, nil)
	}
	return out.Bytes(), begins
}

// validInfoRequest checks for a counted name followed by a counted list of 16-bit requests.
func validInfoRequest(data []byte) bool {
	if len(data) < 6 || uint64(wire.Uint32(data)) > uint64(len(data)-6) {
		return false
	}
	list := data[4+wire.Uint32(data):]
	return len(list) == 2+2*int(wire.Uint16(list))
}

func (e Export) flags() uint16 {
	// All connections reach one backend, so they share whatever cache it has.
	// One without a cache offers flush too, since NBD has no other way to promise durability.
	flags := uint16(exportHasFlags | exportMultiConn | exportFlush | exportFUA)
	if _, ok := e.Backend.(ublk.Discarder); ok {
		flags |= exportTrim
	}
	if _, ok := e.Backend.(ublk.Zeroer); ok {
		flags |= exportZeroes
	}
	return flags
}
