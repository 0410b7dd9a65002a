package volume

import (
	"github.com/stampede/stampede/formats"
	"github.com/stampede/stampede/recorder/internal/device"
	"github.com/stampede/stampede/recorder/internal/stamp"
)

// Local is the Path to a device that this process has open. Closing it closes the device.
func Local(d device.Device, stamps *stamp.Source) Path {
	return &local{device: d, stamps: stamps, buffers: newBuffers()}
}

type local struct {
	device  device.Device
	stamps  *stamp.Source
	buffers *buffers
	clients [MaxClients]*localClient
}

type localClient struct {
	request    device.Request
	blockBytes int64
	examiner   *stamp.Examiner
	own        buffer
	borrowed   *buffer
	extents    device.Map
	runs       []formats.Run
}

func (l *local) Info() device.Info { return l.device.Info() }

func (l *local) Close() error { return l.device.Close() }

func (l *local) NewLoop() device.Loop { return device.NewLoop(l.device) }

func (l *local) Prepare(client int, command Command) {
	c := l.clients[client]
	if c == nil {
		c = &localClient{}
		l.clients[client] = c
	}
	if c.blockBytes != command.BlockBytes {
		c.blockBytes, c.examiner = command.BlockBytes, nil
	}
	c.request = device.Request{
		Op: command.Op, OffsetBytes: command.OffsetBytes, LengthBytes: command.LengthBytes, Segments: command.Segments,
		FUA: command.Flags&formats.FUA != 0, NoUnmap: command.Flags&formats.NoUnmap != 0,
	}
	switch {
	case command.Op == formats.Extents:
		c.extents = device.Map{Zeros: c.extents.Zeros[:0], Undefined: c.extents.Undefined[:0]}
		c.request.Map = &c.extents
	case command.Op == formats.Read:
		l.stamps.Poison(l.data(c))
	case command.Op == formats.Write && command.Stamp == 0:
		clear(l.data(c))
	case command.Op == formats.Write:
		l.stamps.Fill(l.data(c), command.Stamp, command.OffsetBytes)
	}
}

// data gives the client's request its buffer.
func (l *local) data(c *localClient) []byte {
	b := &c.own
	if c.request.LengthBytes > OwnBufferBytes {
		b = l.buffers.borrow(c.request.LengthBytes)
		c.borrowed = b
	}
	c.request.Data = b.sized(c.request.LengthBytes)
	return c.request.Data
}

func (l *local) Do(client int) error { return l.device.Do(client, l.clients[client].request) }

func (l *local) Seen(client int) []formats.Run {
	c := l.clients[client]
	if c.request.Op == formats.Extents {
		return c.mapped()
	}
	if c.examiner == nil {
		c.examiner = l.stamps.NewExaminer(int(c.blockBytes))
	}
	return c.examiner.Examine(c.request.Data, c.request.OffsetBytes)
}

func (l *local) Release(client int) {
	if c := l.clients[client]; c.borrowed != nil {
		l.buffers.giveBack(c.borrowed, c.request.LengthBytes)
		c.borrowed, c.request.Data = nil, nil
	}
}

// mapped counts a block as zeros, or as undefined, only if one range of the answer holds all of it.
func (c *localClient) mapped() []formats.Run {
	c.runs = c.runs[:0]
	at, end := c.request.OffsetBytes/c.blockBytes, (c.request.OffsetBytes+c.request.LengthBytes)/c.blockBytes
	until := func(block int64, content formats.Content) {
		if block = min(block, end); block > at {
			c.runs = appendRun(c.runs, formats.Run{Content: content, Count: uint32(block - at)})
			at = block
		}
	}
	for zeros, undefined := c.extents.Zeros, c.extents.Undefined; len(zeros)+len(undefined) > 0; {
		next, content := &zeros, formats.Stamped
		if len(zeros) == 0 || len(undefined) > 0 && undefined[0].OffsetBytes < zeros[0].OffsetBytes {
			next, content = &undefined, formats.Undefined
		}
		r := (*next)[0]
		*next = (*next)[1:]
		until((r.OffsetBytes+c.blockBytes-1)/c.blockBytes, formats.Unstated)
		until((r.OffsetBytes+r.LengthBytes)/c.blockBytes, content)
	}
	until(end, formats.Unstated)
	return c.runs
}

// appendRun extends the last run if r only continues it.
func appendRun(runs []formats.Run, r formats.Run) []formats.Run {
	if n := len(runs) - 1; n >= 0 && runs[n].Count > 0 && runs[n].Content == r.Content && runs[n].Value == r.Value && runs[n].Other == r.Other {
		runs[n].Count += r.Count
		return runs
	}
	return append(runs, r)
}
