package nbd

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"math/bits"
)

// maxInfoReplies is far above the four kinds of information that exist.
const maxInfoReplies = 64

// terms is what a server has said of its export.
type terms struct {
	exportInfo
	sizes blockSizes
}

var errNoGo = errors.New("the server does not know NBD_OPT_GO")

// negotiate takes a client from a new connection to the transmission phase.
func negotiate(conn io.ReadWriter, export string) (terms, error) {
	var g greeting
	if err := binary.Read(conn, wire, &g); err != nil {
		return terms{}, fmt.Errorf("read the greeting: %w", err)
	}
	switch {
	case g.Magic == magicGreeting && g.Style == magicOldstyle:
		return terms{}, unusable("the server uses the oldstyle handshake; switch it to newstyle")
	case g.Magic != magicGreeting || g.Style != magicOption:
		return terms{}, unusable("what answers there is not an NBD server; check the address")
	}
	if err := binary.Write(conn, wire, uint32(g.Flags&(handshakeFixed|handshakeNoZeroes))); err != nil {
		return terms{}, err
	}
	// A server without the fixed handshake hangs up on any option but the oldest.
	if g.Flags&handshakeFixed != 0 {
		if t, err := askGo(conn, export); !errors.Is(err, errNoGo) {
			return t, err
		}
	}
	return askExportName(conn, export, g.Flags&handshakeNoZeroes == 0)
}

func sendOption(w io.Writer, option uint32, data []byte) error {
	p := wire.AppendUint64(nil, magicOption)
	p = wire.AppendUint32(p, option)
	p = wire.AppendUint32(p, uint32(len(data)))
	_, err := w.Write(append(p, data...))
	return err
}

func askGo(conn io.ReadWriter, export string) (terms, error) {
	data := append(wire.AppendUint32(nil, uint32(len(export))), export...)
	data = wire.AppendUint16(wire.AppendUint16(data, 1), infoBlockSize)
	if err := sendOption(conn, optionGo, data); err != nil {
		return terms{}, err
	}
	var t terms
	described := false
	for range maxInfoReplies {
		kind, body, err := readOptionReply(conn)
		switch {
		case err != nil:
			return terms{}, err
		case kind == replyAck && described:
			return t, nil
		case kind == replyUnsupported:
			return terms{}, errNoGo
		case kind&replyError != 0:
			_ = sendOption(conn, optionAbort, nil) // a courtesy before hanging up
			return terms{}, refusal(kind, export, body)
		case kind != replyInfo || len(body) < 2:
			return terms{}, unusable(fmt.Sprintf("the server sent a reply of type %d where it had to describe the export", kind))
		}
		switch wire.Uint16(body) {
		case infoExport:
			described, err = true, decodeInfo(body[2:], &t.exportInfo)
		case infoBlockSize:
			err = decodeInfo(body[2:], &t.sizes)
		}
		if err != nil {
			return terms{}, err
		}
	}
	return terms{}, unusable("the server does not stop describing the export")
}

func decodeInfo[T exportInfo | blockSizes](body []byte, into *T) error {
	if n, err := binary.Decode(body, wire, into); err != nil || n != len(body) {
		return unusable("the server's description of the export has the wrong length")
	}
	return nil
}

func readOptionReply(r io.Reader) (kind uint32, body []byte, err error) {
	var h optionReplyHeader
	if err := binary.Read(r, wire, &h); err != nil {
		return 0, nil, fmt.Errorf("read the reply to NBD_OPT_GO: %w", err)
	}
	if h.Magic != magicOptionReply || h.Option != optionGo || h.LengthBytes > maxOptionBytes {
		return 0, nil, unusable("the server's reply to NBD_OPT_GO is malformed")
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
		return unusable(fmt.Sprintf("the server has no export %q%s; put the export's name in the URI's path", export, said))
	case replyPolicy:
		return unusable("the server denies access to the export" + said)
	}
	return fmt.Errorf("the server refused the export with error %d%s", kind-replyError, said)
}

func askExportName(conn io.ReadWriter, export string, padded bool) (terms, error) {
	if err := sendOption(conn, optionExportName, []byte(export)); err != nil {
		return terms{}, err
	}
	var t terms
	if err := binary.Read(conn, wire, &t.exportInfo); err != nil {
		return terms{}, fmt.Errorf("no answer when asking for export %q, which may not exist: %w", export, err)
	}
	if padded {
		if _, err := io.CopyN(io.Discard, conn, paddingBytes); err != nil {
			return terms{}, err
		}
	}
	return t, nil
}

func (t terms) offers(flag uint16) bool { return t.Flags&flag != 0 }

func (t terms) sectorBytes() int64 { return max(int64(t.sizes.MinBytes), defaultSectorBytes) }

// maxRequestBytes also bounds commands without a payload, as older servers expect.
func (t terms) maxRequestBytes() int64 {
	limit := int64(maxPayloadBytes)
	if t.sizes.MaxBytes != 0 {
		limit = min(limit, int64(t.sizes.MaxBytes))
	}
	return limit - limit%t.sectorBytes()
}

// check refuses an export that cannot be tested.
func (t terms) check() error {
	switch {
	case t.offers(exportReadOnly):
		return unusable("the export is read-only; serve it writable")
	case bits.OnesCount32(t.sizes.MinBytes) > 1 || t.sectorBytes() > maxSectorBytes || t.maxRequestBytes() == 0:
		return unusable(fmt.Sprintf("the server's block sizes are impossible: at least %d bytes and at most %d", t.sizes.MinBytes, t.sizes.MaxBytes))
	case t.SizeBytes < uint64(t.sectorBytes()) || t.SizeBytes > math.MaxInt64:
		return unusable(fmt.Sprintf("the export holds %d bytes; it needs at least one sector, and under 8 EiB", t.SizeBytes))
	}
	return nil
}
