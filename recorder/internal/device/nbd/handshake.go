package nbd

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"math/bits"

	"github.com/stampede/stampede/recorder/internal/device"
)

// maxInfoReplies is far above the four kinds of information that exist.
const maxInfoReplies = 64

// negotiated is what a server has said of its export.
type negotiated struct {
	exportInfo
	sizes      blockSizes
	structured bool
	// hasMap says that block status tells of allocation, under the number mapID.
	hasMap bool
	mapID  uint32
}

var optionNames = map[uint32]string{optionGo: "NBD_OPT_GO", optionStructured: "NBD_OPT_STRUCTURED_REPLY", optionSetContext: "NBD_OPT_SET_META_CONTEXT"}

var errNoGo = errors.New("the server does not know NBD_OPT_GO")

// negotiate takes a client from a new connection to the transmission phase.
func negotiate(conn io.ReadWriter, export string, simpleReplies bool) (negotiated, error) {
	var g greeting
	if err := binary.Read(conn, wire, &g); err != nil {
		return negotiated{}, fmt.Errorf("read the greeting: %w", err)
	}
	switch {
	case g.Magic == magicGreeting && g.Style == magicOldstyle:
		return negotiated{}, unusable("the server uses the oldstyle handshake; switch it to newstyle")
	case g.Magic != magicGreeting || g.Style != magicOption:
		return negotiated{}, unusable("what answers there is not an NBD server; check the address")
	}
	if err := binary.Write(conn, wire, uint32(g.Flags&(handshakeFixed|handshakeNoZeroes))); err != nil {
		return negotiated{}, err
	}
	var t negotiated
	// A server without the fixed handshake hangs up on any option but the oldest.
	if g.Flags&handshakeFixed != 0 {
		if !simpleReplies {
			if err := t.askStructured(conn, export); err != nil {
				return t, fmt.Errorf("%w; --simple-replies leaves that option out", err)
			}
		}
		if err := t.askGo(conn, export); !errors.Is(err, errNoGo) {
			return t, err
		}
	}
	err := t.askExportName(conn, export, g.Flags&handshakeNoZeroes == 0)
	return t, err
}

// askStructured asks for structured replies and the allocation map. The server may refuse either.
func (t *negotiated) askStructured(conn io.ReadWriter, export string) error {
	if err := sendOption(conn, optionStructured, nil); err != nil {
		return err
	}
	if kind, _, err := readOptionReply(conn, optionStructured); err != nil || kind != replyAck {
		return err
	}
	t.structured = true
	if err := sendOption(conn, optionSetContext, appendString(wire.AppendUint32(appendString(nil, export), 1), allocationContext)); err != nil {
		return err
	}
	for {
		switch kind, body, err := readOptionReply(conn, optionSetContext); {
		case err != nil || kind&replyError != 0:
			t.hasMap = false
			return err
		case kind == replyAck:
			return nil
		case kind != replyContext || t.hasMap || len(body) < 4 || string(body[4:]) != allocationContext:
			return violation("asked for the context %s, it gave something else", allocationContext)
		default:
			t.hasMap, t.mapID = true, wire.Uint32(body)
		}
	}
}

func appendString(p []byte, s string) []byte {
	return append(wire.AppendUint32(p, uint32(len(s))), s...)
}

func sendOption(w io.Writer, option uint32, data []byte) error {
	p := wire.AppendUint64(nil, magicOption)
	p = wire.AppendUint32(p, option)
	p = wire.AppendUint32(p, uint32(len(data)))
	_, err := w.Write(append(p, data...))
	return err
}

func (t *negotiated) askGo(conn io.ReadWriter, export string) error {
	data := appendString(nil, export)
	data = wire.AppendUint16(wire.AppendUint16(data, 1), infoBlockSize)
	if err := sendOption(conn, optionGo, data); err != nil {
		return err
	}
	described := false
	for range maxInfoReplies {
		kind, body, err := readOptionReply(conn, optionGo)
		switch {
		case err != nil:
			return err
		case kind == replyAck && described:
			return nil
		case kind == replyUnsupported:
			return errNoGo
		case kind&replyError != 0:
			_ = sendOption(conn, optionAbort, nil) // a courtesy before hanging up
			return refusal(kind, export, body)
		case kind != replyInfo || len(body) < 2:
			return violation("it sent a reply of type %d where it had to describe the export", kind)
		}
		switch wire.Uint16(body) {
		case infoExport:
			described, err = true, decodeInfo(body[2:], &t.exportInfo)
		case infoBlockSize:
			err = decodeInfo(body[2:], &t.sizes)
		}
		if err != nil {
			return err
		}
	}
	return violation("it does not stop describing the export")
}

func decodeInfo[T exportInfo | blockSizes](body []byte, into *T) error {
	if n, err := binary.Decode(body, wire, into); err != nil || n != len(body) {
		return violation("its description of the export has the wrong length")
	}
	return nil
}

func readOptionReply(r io.Reader, option uint32) (kind uint32, body []byte, err error) {
	var h optionReplyHeader
	if err := binary.Read(r, wire, &h); err != nil {
		return 0, nil, fmt.Errorf("read the reply to %s: %w", optionNames[option], err)
	}
	if h.Magic != magicOptionReply || h.Option != option || h.LengthBytes > maxOptionBytes {
		return 0, nil, violation("its reply to %s is malformed", optionNames[option])
	}
	body = make([]byte, h.LengthBytes)
	_, err = io.ReadFull(r, body)
	return h.Type, body, err
}

func refusal(kind uint32, export string, message []byte) error {
	said := ""
	if len(message) > 0 {
		said = fmt.Sprintf(" (it says %.200q)", message)
	}
	switch kind {
	case replyNeedsTLS:
		return unusable("the server demands TLS" + said + ", but " + noTLS)
	case replyUnknown:
		// It may yet appear.
		if export == "" {
			return fmt.Errorf("the server has no export without a name%s; put the export's name in the URI's path", said)
		}
		return fmt.Errorf("the server has no export %q%s", export, said)
	case replyPolicy:
		return unusable("the server denies access to the export" + said)
	}
	return fmt.Errorf("the server refused the export with error %d%s", kind-replyError, said)
}

func (t *negotiated) askExportName(conn io.ReadWriter, export string, padded bool) error {
	if err := sendOption(conn, optionExportName, []byte(export)); err != nil {
		return err
	}
	if err := binary.Read(conn, wire, &t.exportInfo); err != nil {
		return fmt.Errorf("no answer when asking for export %q, which may not exist: %w", export, err)
	}
	if padded {
		if _, err := io.CopyN(io.Discard, conn, paddingBytes); err != nil {
			return err
		}
	}
	return nil
}

func (t negotiated) offers(flag uint16) bool { return t.Flags&flag != 0 }

func (t negotiated) sectorBytes() int64 { return max(int64(t.sizes.MinBytes), defaultSectorBytes) }

// maxRequestBytes also bounds commands without a payload, as older servers expect.
func (t negotiated) maxRequestBytes() int64 {
	limit := int64(maxPayloadBytes)
	if t.sizes.MaxBytes != 0 {
		limit = min(limit, int64(t.sizes.MaxBytes))
	}
	return limit - limit%t.sectorBytes()
}

// check refuses an export that cannot be tested.
func (t negotiated) check(o device.Options) error {
	switch {
	case t.offers(exportReadOnly) && !o.ReadOnly:
		return unusable("the export is read-only; serve it writable")
	case bits.OnesCount32(t.sizes.MinBytes) > 1 || t.sectorBytes() > maxSectorBytes || t.maxRequestBytes() == 0:
		return unusable(fmt.Sprintf("the server's block sizes are impossible: at least %d bytes and at most %d", t.sizes.MinBytes, t.sizes.MaxBytes))
	case t.SizeBytes < uint64(t.sectorBytes()) || t.SizeBytes > math.MaxInt64:
		return unusable(fmt.Sprintf("the export holds %d bytes; it needs at least one sector, and under 8 EiB", t.SizeBytes))
	}
	return nil
}
