package witness

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/stampede/stampede/checker/internal/block/contract"
	"github.com/stampede/stampede/checker/internal/block/scan"
	"github.com/stampede/stampede/checker/internal/describe"
	"github.com/stampede/stampede/checker/internal/injected"
	"github.com/stampede/stampede/formats"
)

// notes are hints. None may name a cause that the log rules out.
func (b *Builder) notes(ctx context.Context, p *proof, rule contract.Rule) ([]string, error) {
	h := &b.Config.Header
	notes := b.pathNotes(p.witness, rule)
	note := func(applies bool, text string) {
		if applies {
			notes = append(notes, text)
		}
	}
	note(slices.ContainsFunc(p.witness, func(o *op) bool { return o.Call.Op == formats.Extents }),
		"an answer of the allocation map (NBD block status or SEEK_HOLE) counts as a read of zeros, since a backup skips such a range; --skip extents leaves the map out")
	note(p.Breach == contract.ChangedAtRest && p.Written && p.holds(p.restedAt),
		"mirrors such as RAID 1 may do this after writes that raced, which --contract relaxed allows")
	note(p.Breach == contract.ChangedAtRest && !p.Written && p.neighbour == nil,
		"the run never wrote this block. Space that was discarded before the run reads differently each time on some drives; --allow-unstable excuses that")
	mayBeFirst := p.Piece.Content == formats.Garbage && !p.Initial.Exists || b.Config.IsAnonymous(p.Piece)
	note(rule == contract.Corrupt && mayBeFirst && h.Device.Used && !h.Has(formats.FeatureBase) && p.holds(p.newest),
		"this may be what the device held before the run, which would make it a lost write")
	note(rule == contract.NotDurable && !h.Device.WriteCache && h.Settings.NoFlush,
		"the server offers no flush. Linux takes that to mean that every acknowledged write is durable, and so does this finding, but the NBD protocol itself promises less")
	note(rule == contract.SnapshotLost && h.SnapshotHolds == formats.HoldsAcknowledged && h.Device.WriteCache && p.Floor != p.Durable,
		"the write was acknowledged, but not known to be flushed; under --snapshot-holds flushed a snapshot need not hold such a write")
	// The built-in disk, which alone has a Fault, zeroes what it allocates.
	if p.neighbour != nil && h.Device.Used && h.Fault == "" && !b.Config.AllowUnzeroed && p.Piece.Content != formats.Untouched && p.bad.Call.Op == formats.Read {
		notes = append(notes, fmt.Sprintf("the run never wrote this block, but %s went to %s. Thin storage that is set not to zero new chunks, "+
			"such as dm-thin with skip_block_zeroing, changes the rest of a chunk on its first write; --allow-unzeroed excuses blocks that the run never wrote",
			b.name(p.neighbour), describe.Blocks(p.neighbour.Call.Block, 1)))
	}
	if a := b.actionOfNote(p); a != "" {
		notes = append(notes, a)
	}
	losses, err := b.losses(ctx, p)
	return append(notes, losses...), err
}

// losses says what the last cut before the read dropped, if that can be the cause.
func (b *Builder) losses(ctx context.Context, p *proof) ([]string, error) {
	n := b.Scanned.Outages.EndedBy(p.bad.Called())
	if !b.Scanned.Injected.Dropped() || n == 0 || p.snapshot != nil || p.Floor.Call > b.Scanned.Outages[n-1].End {
		return nil, nil
	}
	first := n - 1
	if p.Breach == contract.MissedAfterCrash && p.holds(p.promised) {
		first = min(b.Scanned.Outages.EndedBy(p.promised.Returned()), first)
	}
	// A write is most likely lost in the first cut after it, however much later it was missed. If that dropped nothing, the others remain.
	from := b.Scanned.Outages[first].Start
	if first < n-1 {
		notes, err := injected.Losses(ctx, b.Job.Reopen, uint64(from-contract.FirstRow), uint64(b.Scanned.Outages[first+1].Start-contract.FirstRow))
		if err != nil || len(notes) > 0 {
			return notes, err
		}
	}
	to := p.bad.Called()
	return injected.Losses(ctx, b.Job.Reopen, uint64(from-contract.FirstRow), uint64(to-contract.FirstRow))
}

// actionOfNote names the action during which the missing write was made, or else the last before the read.
func (b *Builder) actionOfNote(p *proof) string {
	if p.snapshot != nil || !p.holds(p.newest) {
		return ""
	}
	var between []scan.Action
	for _, a := range b.Scanned.Actions {
		switch {
		case a.Start > p.Row || a.End != 0 && a.End < p.newest.Called():
		case a.Start < p.newest.Returned():
			return fmt.Sprintf("%s was made during %s, which may lose nothing", b.name(p.newest), describe.Name(formats.ModelBlock, a.Call))
		default:
			between = append(between, a)
		}
	}
	if len(between) == 0 {
		return ""
	}
	words := describe.Name(formats.ModelBlock, between[len(between)-1].Call)
	if len(between) > 1 {
		words = describe.Count(len(between), "action") + ", the last being " + words
	}
	return "between the write and the read came " + words + "; an action may lose nothing, flushed or not"
}

// pathNotes says when a witness depends on several ways to the volume being one.
func (b *Builder) pathNotes(witness []*op, rule contract.Rule) []string {
	h := &b.Config.Header
	var paths []string
	connections := map[uint64]bool{}
	for _, o := range witness {
		if o.Call.Op == formats.Crash {
			connections = nil
		}
		if o.Call.Count == 0 || o.Call.Snapshot != 0 {
			continue
		}
		if path := describe.Path(*h, o.Call.Path); path != "" && !slices.Contains(paths, path) {
			paths = append(paths, path)
		}
		if n := uint64(h.Device.Connections); n > 1 && connections != nil {
			connections[uint64(o.Call.Client)%n] = true
		}
	}
	// A cache that lags shows old data, and nothing else. A recorder opens several connections only to a server that promises them one cache.
	lag := rule == contract.Lost || rule == contract.Stale || rule == contract.Unstable
	switch {
	case len(paths) > 1:
		return []string{"these requests took different paths to the volume: " + strings.Join(paths, ", ")}
	case lag && len(connections) > 1 && !b.Config.Recorded():
		return []string{"these requests used different NBD connections, which the protocol makes agree only after a flush, " +
			"unless the server offers multi-conn; record with --connections 1 to rule that out"}
	}
	return nil
}
