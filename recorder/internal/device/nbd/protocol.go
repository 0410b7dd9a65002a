// Package nbd speaks the Network Block Device protocol: a client that is a
// device.Device, and a server for any ublk.Backend.
//
// Both use the newstyle handshake, without TLS, and structured replies if the
// other side agrees. The client sends only what the server advertises, never
// retries, and hangs up on a server that breaks the protocol. Nothing that a
// peer sends can make either side allocate without bound.
//
// The reference is doc/proto.md and doc/uri.md of the NetworkBlockDevice/nbd project.
package nbd

import (
	"encoding/binary"
	"errors"
	"fmt"
	"syscall"
)

var wire = binary.BigEndian

const (
	magicGreeting    = 0x4e42444d41474943 // "NBDMAGIC"
	magicOldstyle    = 0x0000420281861253
	magicOption      = 0x49484156454f5054 // "IHAVEOPT"
	magicOptionReply = 0x0003e889045565a9
	magicRequest     = 0x25609513
	magicReply       = 0x67446698
	magicChunk       = 0x668e33ef
)

// Handshake flags, which the client echoes.
const (
	handshakeFixed    = 1 << 0
	handshakeNoZeroes = 1 << 1
)

// Transmission flags.
const (
	exportHasFlags  = 1 << 0
	exportReadOnly  = 1 << 1
	exportFlush     = 1 << 2
	exportFUA       = 1 << 3
	exportTrim      = 1 << 5
	exportZeroes    = 1 << 6
	exportMultiConn = 1 << 8
)

const (
	optionExportName = 1
	optionAbort      = 2
	optionList       = 3
	optionInfo       = 6
	optionGo         = 7
	optionStructured = 8
	optionSetContext = 10
)

const (
	replyAck         = 1
	replyServer      = 2
	replyInfo        = 3
	replyContext     = 4
	replyError       = 1 << 31
	replyUnsupported = replyError + 1
	replyPolicy      = replyError + 2
	replyInvalid     = replyError + 3
	replyNeedsTLS    = replyError + 5
	replyUnknown     = replyError + 6
)

const (
	infoExport    = 0
	infoBlockSize = 3
)

const (
	commandRead       = 0
	commandWrite      = 1
	commandDisconnect = 2
	commandFlush      = 3
	commandTrim       = 4
	commandZeroes     = 6
	commandStatus     = 7

	flagFUA    = 1 << 0
	flagNoHole = 1 << 1
	flagOne    = 1 << 3
)

// The chunks of a structured reply.
const (
	chunkNone   = 0
	chunkData   = 1
	chunkHole   = 2
	chunkStatus = 5
	// chunkIsError is set in every type of error, known or not.
	chunkIsError = 1 << 15
	chunkError   = chunkIsError + 1

	flagDone = 1 << 0
)

// The allocation map. A hole that is not zeros too has no defined content.
const (
	allocationContext = "base:allocation"
	stateHole         = 1 << 0
	stateZero         = 1 << 1
)

const (
	// The protocol's sizes for peers that state none.
	defaultSectorBytes = 512
	maxPayloadBytes    = 32 << 20

	maxSectorBytes = 64 << 10
	maxStringBytes = 4096
	// maxOptionBytes bounds an option or its reply, which hold two strings at most.
	maxOptionBytes = 16 << 10
	// paddingBytes end the reply to optionExportName, unless both sides waive them.
	paddingBytes = 124
)

// The messages of the handshake, as encoding/binary lays them out.
type (
	greeting struct {
		Magic, Style uint64
		Flags        uint16
	}
	optionHeader struct {
		Magic               uint64
		Option, LengthBytes uint32
	}
	optionReplyHeader struct {
		Magic                     uint64
		Option, Type, LengthBytes uint32
	}
	exportInfo struct {
		SizeBytes uint64
		Flags     uint16
	}
	blockSizes struct {
		MinBytes, PreferredBytes, MaxBytes uint32
	}
)

// The messages of the transmission phase are coded by hand, for speed.
const (
	requestBytes = 28
	replyBytes   = 16
	chunkBytes   = 20
)

type request struct {
	flags, command      uint16
	cookie, offsetBytes uint64
	lengthBytes         uint32
}

func (r request) appendTo(p []byte) []byte {
	p = wire.AppendUint32(p, magicRequest)
	p = wire.AppendUint16(p, r.flags)
	p = wire.AppendUint16(p, r.command)
	p = wire.AppendUint64(p, r.cookie)
	p = wire.AppendUint64(p, r.offsetBytes)
	return wire.AppendUint32(p, r.lengthBytes)
}

func parseRequest(p *[requestBytes]byte) (request, error) {
	if magic := wire.Uint32(p[:]); magic != magicRequest {
		return request{}, fmt.Errorf("a request starts with %#x, not with the NBD magic number", magic)
	}
	return request{
		flags:       wire.Uint16(p[4:]),
		command:     wire.Uint16(p[6:]),
		cookie:      wire.Uint64(p[8:]),
		offsetBytes: wire.Uint64(p[16:]),
		lengthBytes: wire.Uint32(p[24:]),
	}, nil
}

type reply struct {
	code   uint32
	cookie uint64
}

func (r reply) appendTo(p []byte) []byte {
	p = wire.AppendUint32(p, magicReply)
	p = wire.AppendUint32(p, r.code)
	return wire.AppendUint64(p, r.cookie)
}

// chunk is the header of one part of a structured reply.
type chunk struct {
	flags, kind uint16
	cookie      uint64
	lengthBytes uint32
}

func (c chunk) appendTo(p []byte) []byte {
	p = wire.AppendUint32(p, magicChunk)
	p = wire.AppendUint16(p, c.flags)
	p = wire.AppendUint16(p, c.kind)
	p = wire.AppendUint64(p, c.cookie)
	return wire.AppendUint32(p, c.lengthBytes)
}

const (
	codeEIO       = 5
	codeESHUTDOWN = 108
)

// errnos gives each error code of the protocol its number on this system.
var errnos = map[uint32]syscall.Errno{
	1: syscall.EPERM, codeEIO: syscall.EIO, 12: syscall.ENOMEM, 22: syscall.EINVAL,
	28: syscall.ENOSPC, 75: syscall.EOVERFLOW, 95: syscall.ENOTSUP, codeESHUTDOWN: syscall.ESHUTDOWN,
}

func errorFor(code uint32) error {
	if code == 0 {
		return nil
	}
	if errno, known := errnos[code]; known {
		return errno
	}
	// The protocol tells clients to take any other code for EINVAL.
	return fmt.Errorf("NBD error %d: %w", code, syscall.EINVAL)
}

func codeFor(err error) uint32 {
	if err == nil {
		return 0
	}
	for code, errno := range errnos {
		if got, ok := errors.AsType[syscall.Errno](err); ok && got == errno {
			return code
		}
	}
	return codeEIO
}
