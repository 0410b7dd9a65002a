package nbd

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"slices"

	"github.com/stampede/stampede/recorder/internal/device"
)

func violation(format string, args ...any) error {
	return fmt.Errorf("%w: %s", device.ErrProtocol, fmt.Sprintf(format, args...))
}

// answer gathers the reply to one request.
type answer struct {
	asked request
	// into is a read's buffer, and pieces are the parts of it that have come.
	into        []byte
	pieces      []device.Range
	piecesBytes int64
	// extents takes the result of block status, and mapped says that it has come.
	extents *device.Map
	mapped  bool
	// code and message are the first error.
	code    uint32
	message string
}

func (a *answer) err() error {
	if a.message != "" {
		return fmt.Errorf("%w (the server says %.200q)", errorFor(a.code), a.message)
	}
	return errorFor(a.code)
}

var commandNames = map[uint16]string{
	commandRead: "read", commandWrite: "write", commandFlush: "flush", commandTrim: "trim", commandZeroes: "write-zeroes", commandStatus: "block status",
}

func (a *answer) violation(format string, args ...any) error {
	return violation("its reply to a %s of %d bytes at offset %d %s",
		commandNames[a.asked.command], a.asked.lengthBytes, a.asked.offsetBytes, fmt.Sprintf(format, args...))
}

// replyHeader starts a chunk, or a simple reply, which counts as the last chunk.
type replyHeader struct {
	chunk
	simple bool
	code   uint32
}

// replyReader reads replies, and holds the server to the protocol.
type replyReader struct {
	in     *bufio.Reader
	agreed negotiated
	buffer [replyBytes]byte
}

// take returns the next few bytes, which are valid until the next call.
func (r *replyReader) take(lengthBytes int) ([]byte, error) {
	_, err := io.ReadFull(r.in, r.buffer[:lengthBytes])
	return r.buffer[:lengthBytes], err
}

func (r *replyReader) header() (replyHeader, error) {
	p, err := r.take(replyBytes)
	if err != nil {
		return replyHeader{}, err
	}
	h := replyHeader{chunk: chunk{cookie: wire.Uint64(p[8:])}}
	switch magic := wire.Uint32(p); {
	case magic == magicReply:
		h.simple, h.flags, h.code = true, flagDone, wire.Uint32(p[4:])
		return h, nil
	case magic != magicChunk:
		return h, violation("a reply starts with %#08x, which is no NBD magic number", magic)
	case !r.agreed.structured:
		return h, violation("it sent a structured reply, though none were negotiated")
	}
	h.flags, h.kind = wire.Uint16(p[4:]), wire.Uint16(p[6:])
	p, err = r.take(chunkBytes - replyBytes)
	h.lengthBytes = wire.Uint32(p)
	return h, err
}

// body reads what follows h into a.
func (r *replyReader) body(h replyHeader, a *answer) (err error) {
	isRead, isStatus := a.asked.command == commandRead, a.asked.command == commandStatus
	switch {
	case h.simple && h.code != 0:
		// The protocol wants a chunk for a failed read too, but QEMU's client takes this.
		a.code = cmp.Or(a.code, h.code)
		return nil
	case h.simple && r.agreed.structured && (isRead || isStatus):
		return a.violation("is a simple one, though structured replies were negotiated")
	case h.simple:
		_, err = io.ReadFull(r.in, a.into)
		return err
	case h.kind&chunkIsError != 0 && h.lengthBytes >= 6 && h.lengthBytes <= maxPayloadBytes:
		err = r.failure(h.chunk, a)
	case isRead && (h.kind == chunkData && h.lengthBytes > 8 || h.kind == chunkHole && h.lengthBytes == 12):
		err = r.content(h.chunk, a)
	case isStatus && h.kind == chunkStatus && h.lengthBytes > 4 && h.lengthBytes%8 == 4 && !a.mapped:
		err = r.status(h.chunk, a)
	case h.kind != chunkNone || h.lengthBytes != 0 || h.flags&flagDone == 0:
		return a.violation("has a chunk that cannot be there: type %d, flags %#x, %d bytes", h.kind, h.flags, h.lengthBytes)
	}
	switch {
	case err != nil || h.flags&flagDone == 0 || a.code != 0:
		return err
	case isRead:
		return a.checkPieces()
	case isStatus && !a.mapped:
		return a.violation("has neither a status nor an error")
	}
	return nil
}

func (r *replyReader) failure(h chunk, a *answer) error {
	p, err := r.take(6)
	if err != nil {
		return err
	}
	code, messageBytes, restBytes := wire.Uint32(p), int(wire.Uint16(p[4:])), int(h.lengthBytes)-6
	if code == 0 || messageBytes > restBytes {
		return a.violation("has a malformed error: number %d, with a message of %d bytes in %d", code, messageBytes, restBytes)
	}
	message := make([]byte, messageBytes)
	if _, err := io.ReadFull(r.in, message); err != nil {
		return err
	}
	if a.code == 0 || code == codeESHUTDOWN {
		a.code, a.message = code, string(message)
	}
	_, err = r.in.Discard(restBytes - messageBytes)
	return err
}

// content reads a piece of a read: data, or a hole.
func (r *replyReader) content(h chunk, a *answer) error {
	p, err := r.take(8)
	if err != nil {
		return err
	}
	offset, length := wire.Uint64(p), uint64(h.lengthBytes-8)
	if h.kind == chunkHole {
		if p, err = r.take(4); err != nil {
			return err
		}
		length = uint64(wire.Uint32(p))
	}
	start, askedBytes := offset-a.asked.offsetBytes, uint64(len(a.into))
	if length == 0 || start > askedBytes || length > askedBytes-start {
		return a.violation("has a piece of %d bytes at offset %d, which is no part of that", length, offset)
	}
	a.pieces = device.AppendRange(a.pieces, device.Range{OffsetBytes: int64(offset), LengthBytes: int64(length)})
	if a.piecesBytes += int64(length); a.piecesBytes > int64(askedBytes) {
		return a.checkPieces() // It must fail, which bounds the pieces.
	}
	if h.kind == chunkHole {
		clear(a.into[start:][:length])
		return nil
	}
	_, err = io.ReadFull(r.in, a.into[start:][:length])
	return err
}

// checkPieces demands each byte of a read once, in any order.
func (a *answer) checkPieces() error {
	slices.SortFunc(a.pieces, func(x, y device.Range) int { return cmp.Compare(x.OffsetBytes, y.OffsetBytes) })
	next := int64(a.asked.offsetBytes)
	end := device.Range{OffsetBytes: next + int64(len(a.into))}
	for i := range len(a.pieces) + 1 {
		piece := end
		if i < len(a.pieces) {
			piece = a.pieces[i]
		}
		if piece.OffsetBytes > next {
			return a.violation("leaves a gap of %d bytes at offset %d", piece.OffsetBytes-next, next)
		} else if piece.OffsetBytes < next {
			return a.violation("has pieces that overlap at offset %d", piece.OffsetBytes)
		}
		next += piece.LengthBytes
	}
	return nil
}

// status reads extents, which may end before the range that was asked about, or after it.
func (r *replyReader) status(h chunk, a *answer) error {
	p, err := r.take(4)
	if err != nil {
		return err
	}
	if id := wire.Uint32(p); id != r.agreed.mapID {
		return a.violation("is about context %d, which was not negotiated", id)
	}
	a.mapped = true
	next := int64(a.asked.offsetBytes)
	end := next + int64(a.asked.lengthBytes)
	for range h.lengthBytes / 8 {
		if p, err = r.take(8); err != nil {
			return err
		}
		if wire.Uint32(p) == 0 {
			return a.violation("has an extent of no length")
		}
		if a.asked.flags&flagOne != 0 && (h.lengthBytes/8 > 1 || wire.Uint32(p) > a.asked.lengthBytes) {
			return a.violation("is not one extent within that range, as NBD_CMD_FLAG_REQ_ONE demands")
		}
		extent, state := device.Range{OffsetBytes: next, LengthBytes: min(int64(wire.Uint32(p)), end-next)}, wire.Uint32(p[4:])
		switch next += extent.LengthBytes; {
		case extent.LengthBytes == 0:
		case state&stateZero != 0:
			a.extents.Zeros = device.AppendRange(a.extents.Zeros, extent)
		case state&stateHole != 0:
			a.extents.Undefined = device.AppendRange(a.extents.Undefined, extent)
		}
	}
	return nil
}
