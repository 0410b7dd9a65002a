// Package agent makes another machine a host.Host, over a pair of byte streams.
//
// The agent opens volumes, makes the data of writes and examines that of reads,
// so no payload crosses the link. It keeps no log and no clock.
//
// The agent speaks first, with one line of text:
//
//	stampede-agent PROTOCOL VERSION SYSTEM
//
// Then both sides send frames, with all numbers little-endian:
//
//	4 bytes  the length of the body
//	4 bytes  CRC-32C of the rest of the frame
//	1 byte   the kind
//	4 bytes  a tag, which the one reply to a call repeats
//	         the body: binary for a command and what it saw, and otherwise JSON
//
// The recorder's first frame is a hello. Both sides send heartbeats, and end the
// link on a silence, a damaged frame, or a message past the limits below.
package agent

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math/bits"
	"time"

	"github.com/stampede/stampede/formats"
	"github.com/stampede/stampede/recorder/internal/device"
	"github.com/stampede/stampede/recorder/internal/stamp"
	"github.com/stampede/stampede/recorder/internal/volume"
)

// protocol changes with any message, and with the pattern of package stamp.
const protocol = 2

// The limits of a link. Each open path also has at most volume.MaxClients commands in flight.
const (
	maxGreetingBytes = 64 << 10
	maxCallBytes     = 64 << 10
	// maxRuns is what a log takes of one read.
	maxRuns       = 1 << 20
	maxReplyBytes = maxRuns * runBytes
	maxOpenPaths  = 2048
	// maxQuestions bounds the calls at work that are not commands.
	maxQuestions    = 4096
	maxBlockBytes   = 1 << 20
	maxSegments     = 255
	maxSilenceLimit = 24 * time.Hour
)

type kind byte

const (
	kindHeartbeat kind = iota
	// kindHello has a hello, and no reply.
	kindHello
	// kindOpen has an opening, and its reply a device.Info.
	kindOpen
	// kindClose has a handle. Commands in flight still get their replies.
	kindClose
	// kindAsk has a host.Question, and its reply a host.Answer.
	kindAsk
	// kindCommand has a command, and its reply the runs that it saw, if any.
	kindCommand
	kindDone
	// kindFailed has a failure.
	kindFailed
	// kindInvoke has an invocation, and its reply whatever that Procedure returns.
	kindInvoke
)

type hello struct {
	// SilenceLimit is the silence after which the link counts as lost.
	SilenceLimit time.Duration
}

// handle is the recorder's number for an open path.
type handle uint32

type opening struct {
	Handle  handle
	Address string
	Options device.Options
	RunID   uint64
	// Timeout is 0 if there is none.
	Timeout time.Duration
}

type command struct {
	volume.Command
	handle handle
	client int
	// issued is at least the highest stamp that a read can find.
	issued uint64
}

const (
	commandBytes = 4 + 2 + 1 + 1 + 2 + 4 + 4*8
	runBytes     = 8 + 8 + 4 + 1
)

var le = binary.LittleEndian

func (c command) append(b []byte) []byte {
	b = le.AppendUint32(b, uint32(c.handle))
	b = le.AppendUint16(b, uint16(c.client))
	b = append(b, byte(c.Op), byte(min(c.Segments, maxSegments)))
	b = le.AppendUint16(b, uint16(c.Flags))
	b = le.AppendUint32(b, uint32(c.BlockBytes))
	b = le.AppendUint64(b, uint64(c.OffsetBytes))
	b = le.AppendUint64(b, uint64(c.LengthBytes))
	b = le.AppendUint64(b, c.Stamp)
	return le.AppendUint64(b, c.issued)
}

func parseCommand(b []byte) (command, error) {
	if len(b) != commandBytes || le.Uint16(b[4:]) >= volume.MaxClients {
		return command{}, errors.New("a command is malformed")
	}
	return command{
		handle: handle(le.Uint32(b)), client: int(le.Uint16(b[4:])), issued: le.Uint64(b[38:]),
		Command: volume.Command{
			Op: formats.Op(b[6]), Segments: int(b[7]), Flags: formats.Flags(le.Uint16(b[8:])), BlockBytes: int64(le.Uint32(b[10:])),
			OffsetBytes: int64(le.Uint64(b[14:])), LengthBytes: int64(le.Uint64(b[22:])), Stamp: le.Uint64(b[30:]),
		},
	}, nil
}

func (c command) sees() bool { return c.Op == formats.Read || c.Op == formats.Extents }

// check refuses what no recorder sends to a path with these limits.
func (c command) check(info device.Info, readOnly bool) error {
	mostBytes := info.SizeBytes
	switch c.Op {
	case formats.Read, formats.Write:
		mostBytes = device.MaxIOBytes
	case formats.Extents:
		mostBytes = formats.MaxQueryBytes
	case formats.Zero, formats.Discard, formats.Flush:
	default:
		return fmt.Errorf("there is no command %d", c.Op)
	}
	switch unit := c.BlockBytes; {
	case readOnly && !c.sees():
		return errors.New("a path that was opened for reading was to be changed")
	case c.Op == formats.Flush:
		return nil
	case unit < stamp.SectorBytes || unit > maxBlockBytes || bits.OnesCount64(uint64(unit)) != 1,
		c.OffsetBytes < 0 || c.LengthBytes <= 0 || c.OffsetBytes%unit != 0 || c.LengthBytes%unit != 0,
		c.LengthBytes > mostBytes || c.OffsetBytes > info.SizeBytes-c.LengthBytes:
		return fmt.Errorf("a command for %d bytes at offset %d, in blocks of %d, does not fit the target", c.LengthBytes, c.OffsetBytes, unit)
	}
	return nil
}

func appendRuns(b []byte, runs []formats.Run) []byte {
	for _, r := range runs {
		b = append(le.AppendUint32(le.AppendUint64(le.AppendUint64(b, r.Value), r.Other), r.Count), byte(r.Content))
	}
	return b
}

// parseRuns appends to runs, and makes sure that they describe so many blocks.
func parseRuns(runs []formats.Run, b []byte, blocks int64) ([]formats.Run, error) {
	for ; len(b) >= runBytes; b = b[runBytes:] {
		r := formats.Run{Value: le.Uint64(b), Other: le.Uint64(b[8:]), Count: le.Uint32(b[16:]), Content: formats.Content(b[20])}
		if r.Content > formats.Undefined || r.Content == formats.Base || r.Count == 0 && len(runs) == 0 {
			break
		}
		runs, blocks = append(runs, r), blocks-int64(r.Count)
	}
	if len(b) > 0 || blocks != 0 {
		return runs, errors.New("a reply does not describe the blocks that were asked for")
	}
	return runs, nil
}

func (c command) offeredBy(info device.Info) bool {
	fua := c.Flags&formats.FUA != 0
	switch c.Op {
	case formats.Write:
		return !fua || info.FUA
	case formats.Zero:
		return info.MaxZeroBytes > 0 && (!fua || info.ZeroFUA)
	case formats.Discard:
		return info.MaxDiscardBytes > 0
	case formats.Flush:
		return info.Flush
	case formats.Extents:
		return info.Extents
	default:
		return true
	}
}
