//go:build linux

package main

import (
	"bufio"
	"errors"
	"math/rand/v2"
	"os"
	"slices"

	"github.com/stampede/stampede/formats"
)

// blockHistory describes a run on a correct device, half reads and half writes, in which every client is always busy.
type blockHistory struct {
	ops, blocks, clients int
	// One write in unknownEvery ends unknown, and half of those took effect.
	unknownEvery int
	// actions are spread evenly, and so many snapshots among them. Each snapshot is read in full, twice.
	actions, snapshots int
}

type client struct {
	call            formats.Event
	served, unknown bool
	saw             uint64
}

// write streams the history to a log, so that its length costs no memory.
func (h blockHistory) write(path string) (err error) {
	f, err := os.Create(path)
	if err != nil {
		return err
	}
	out := bufio.NewWriter(f)
	defer func() { err = errors.Join(err, out.Flush(), f.Close()) }()
	header := formats.Header{Model: formats.ModelBlock, RunID: "bench", Device: formats.Device{BlockBytes: 4096}}
	if h.actions > 0 {
		header.Features, header.SnapshotHolds = []formats.Feature{formats.FeatureActions, formats.FeatureSnapshots}, formats.HoldsAcknowledged
	}
	w, err := formats.NewLogWriter(out, header)
	if err != nil {
		return err
	}
	const batchEvents = 1 << 16
	var (
		rng     = rand.New(rand.NewPCG(1, 2))
		disk    = make([]uint64, h.blocks)
		clients = make([]client, h.clients)
		events  = make([]formats.Event, 0, batchEvents+1024)
		seen    = make([]formats.Run, batchEvents+1024)

		nowNs         int64
		calls, stamps uint64
	)
	log := func(e formats.Event) {
		nowNs += rng.Int64N(4000)
		e.TimeNs = nowNs
		events = append(events, e)
	}
	var (
		// acting is the ID of the action under way, if there is one, and begun counts them.
		acting, begun = uint64(0), 0
		snapshots     [][]uint64
	)
	call := func(e formats.Event) uint64 {
		e.ID, e.Phase, e.Client = calls, formats.Call, uint32(h.clients)
		log(e)
		calls++
		return e.ID
	}
	readSnapshot := func(number int) {
		var content []formats.Run
		for _, stamp := range snapshots[number-1] {
			content = append(content, formats.Run{Value: stamp, Count: 1})
		}
		log(formats.Event{ID: call(formats.Event{Op: formats.Read, Count: uint32(h.blocks), Snapshot: uint16(number)}), Phase: formats.OK, Seen: content})
	}
	// act begins an action halfway through each of their periods, and ends it a tenth of one later.
	act := func(ended int) {
		period := h.ops / h.actions
		snapshot := begun%(h.actions/h.snapshots) == 0
		switch ended % period {
		case period / 2:
			e := formats.Event{Op: formats.Action, Detail: &formats.Detail{Key: string(formats.ActionCommand)}}
			if snapshot {
				snapshots = append(snapshots, slices.Clone(disk))
				e.Snapshot, e.Detail.Key = uint16(len(snapshots)), string(formats.ActionSnapshot)
			}
			acting = call(e)
		case period/2 + period/10:
			log(formats.Event{ID: acting, Phase: formats.OK})
			if begun++; snapshot {
				readSnapshot(len(snapshots))
			}
		}
		for number := 1; ended == h.ops && number <= len(snapshots); number++ {
			readSnapshot(number)
		}
	}
	for sent, ended := 0, 0; ended < h.ops; {
		n := rng.IntN(h.clients)
		c := &clients[n]
		switch {
		case c.call.Phase == 0:
		case !c.served:
			if c.served, c.saw = true, disk[c.call.Block]; c.call.Op == formats.Write && (!c.unknown || rng.IntN(2) == 0) {
				disk[c.call.Block] = c.call.Value
			}
		default:
			outcome := formats.Event{ID: c.call.ID, Phase: formats.OK}
			if i := len(events); c.call.Op == formats.Read {
				seen[i] = formats.Run{Value: c.saw, Count: 1}
				outcome.Seen = seen[i : i+1]
			} else if c.unknown {
				outcome.Phase = formats.Unknown
			}
			log(outcome)
			*c = client{}
			if ended++; h.actions > 0 {
				act(ended)
			}
		}
		if c.call.Phase == 0 && sent < h.ops {
			sent++
			c.call = formats.Event{ID: calls, Phase: formats.Call, Op: formats.Read, Client: uint32(n), Block: rng.Uint64N(uint64(h.blocks)), Count: 1}
			if calls++; rng.IntN(2) == 0 {
				stamps++
				c.call.Op, c.call.Value, c.unknown = formats.Write, stamps, h.unknownEvery > 0 && rng.IntN(h.unknownEvery) == 0
			}
			log(c.call)
		}
		if len(events) >= batchEvents || ended == h.ops {
			if err := w.Write(events); err != nil {
				return err
			}
			events = events[:0]
		}
	}
	return w.Close()
}
