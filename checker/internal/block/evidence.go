package block

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/stampede/stampede/checker/internal/block/scan"
	"github.com/stampede/stampede/checker/internal/describe"
	"github.com/stampede/stampede/checker/internal/injected"
	"github.com/stampede/stampede/checker/internal/result"
	"github.com/stampede/stampede/formats"
)

var singular = strings.NewReplacer(
	"reads", "read", "writes", "write", "discards", "discard", "zeroings", "zeroing", "flushes", "flush", "crashes", "crash", "blocks", "block", " were ", " was ",
	"queries", "query", "restarts", "restart", "snapshots", "snapshot", "executions", "execution", "requests", "request", "reopenings", "reopening")

type figures []result.Figure

// always adds a figure even if it is 0. The subject is the part of its label that is not ours to inflect.
func (f *figures) always(name, label string, count, of int64, subject ...string) {
	if count == 1 {
		label = singular.Replace(label)
	}
	*f = append(*f, result.Figure{Name: name, Label: label + strings.Join(subject, ""), Count: count, Of: of})
}

func (f *figures) ifAny(name, label string, count, of int64) {
	if count > 0 {
		f.always(name, label, count, of)
	}
}

// evidence lists what the verdict rests on.
func (d *decider) evidence() []result.Figure {
	var f figures
	h := d.config.Header
	reads, writes, flushes, changes := d.Of(formats.Read), d.Of(formats.Write), d.Of(formats.Flush), d.changes()
	f.always("reads", "reads", reads.Sent, 0)
	f.always("writes", "writes", writes.Sent, 0)
	f.ifAny("fua_writes", "of them with FUA", d.FUAWrites.Sent, 0)
	if h.Has(formats.FeaturePatterns) {
		f.ifAny("compressible_writes", "writes had data that compresses", d.Patterns[formats.Compressible], 0)
		f.ifAny("duplicate_writes", "writes had data that is elsewhere too", d.Patterns[formats.ShortCopy]+d.Patterns[formats.LongCopy], 0)
		f.ifAny("uniform_writes", "writes had one word over and over, or nearly all zeros", d.Patterns[formats.Fill]+d.Patterns[formats.Sparse], 0)
	}
	f.ifAny("zeroes", "write-zeroes", d.Of(formats.Zero).Sent, 0)
	f.ifAny("discards", "discards", d.Of(formats.Discard).Sent, 0)
	f.ifAny("flushes", "flushes", flushes.Sent, 0)
	f.ifAny("failed_flushes", "flushes failed", flushes.Sent-flushes.OK-flushes.CutOff, flushes.Sent)
	f.ifAny("extents", "queries of the allocation map", d.Of(formats.Extents).Sent, 0)
	f.ifAny("crashes", "crashes", d.Of(formats.Crash).Sent, 0)
	f.ifAny("cut_off", "requests were cut off by a crash", reads.CutOff+flushes.CutOff+changes.CutOff, 0)
	f.ifAny("reopens", "reopenings of a path", d.Of(formats.Reopen).Sent, 0)
	f.ifAny("failed_reads", "reads failed", reads.Sent-reads.OK-reads.CutOff, reads.Sent)
	f.ifAny("retried_reads", "reads retried a part of one that failed", d.Retries.Sent, 0)
	f.ifAny("unknown_writes", "writes, zeroings or discards may or may not have taken effect", changes.Unknown, 0)
	for _, code := range slices.Sorted(maps.Keys(d.Errors)) {
		f.always("errors_"+injected.FigureName(code), "requests failed with ", d.Errors[code], 0, describe.Value(code))
	}
	f.always("racing_reads", "reads raced a write", d.RacingReads, reads.OK)
	f.always("racing_writes", "writes, zeroings or discards raced another", d.RacingWrites, 0)
	f.always("writes_read_back", "writes were read back", d.WritesReadBack, writes.Sent)
	f.ifAny("blocks_unconstrained", "blocks read could have held anything", d.Unconstrained, d.BlocksRead)
	f.ifAny("tears", "blocks read were torn in a race, which the contract allows", d.Tears, 0)
	if h.Has(formats.FeatureBase) {
		f.always("base_blocks_verified", "blocks read held the base image", d.BaseBlocks, d.BlocksRead)
	}
	f.ifAny("mapped_zero_blocks", "blocks that the map called zeros were checked", d.MappedZeros, 0)
	if h.Crashes > 0 || len(d.Outages) > 0 {
		f.always("durable_writes_verified", "durable writes were verified across a crash", d.Durable.Size(), 0)
	}
	d.addActions(&f)
	f = append(f, d.Injected.Figures(h)...)
	if unit := h.Device.BlockBytes; unit > 0 {
		size := func(name, label string, blocks, of int64) {
			if blocks > 0 && blocks <= math.MaxInt64/unit {
				f = append(f, result.Figure{Name: name, Label: label, Count: blocks * unit, Of: of})
			}
		}
		sizeBytes := h.Device.SizeBytes
		if grown := int64(d.End) - sizeBytes/unit; sizeBytes > 0 && d.config.Recorded() && grown > 0 && int64(d.End) <= math.MaxInt64/unit {
			size("grown_bytes", "of new space was reached after the volume grew", grown, 0)
			sizeBytes += grown * unit
		}
		size("touched_bytes", "of the device was touched", d.Touched, sizeBytes)
		size("written_bytes", "was written with data", d.Filled, sizeBytes)
		size("largest_write_bytes", "was the largest write", int64(writes.LargestBlocks), 0)
		size("largest_read_bytes", "was the largest read", int64(reads.LargestBlocks), 0)
	}
	return f
}

func (d *decider) addActions(f *figures) {
	for i, g := range d.Groups {
		switch tested := d.Tested[i].Size(); g.Kind {
		case formats.ActionRestart:
			f.always("restarts", "clean restarts", g.Done, 0)
			f.always("restart_writes_verified", "writes were verified across a restart", tested, 0)
		case formats.ActionSnapshot:
			f.always("snapshots", "snapshots", g.Done, 0)
			f.always("snapshot_reads", "reads of a snapshot", d.SnapshotReads.Sent, 0)
			f.always("snapshot_writes_verified", "writes were verified in a snapshot", d.InSnapshots.Size(), 0)
		default:
			name := fmt.Sprintf("command_%d", g.First.Value+1)
			f.always(name+"_runs", "executions of ", g.Done, 0, actionName(g))
			f.always(name+"_writes_verified", "writes were verified across ", tested, 0, actionName(g))
		}
	}
}

func actionName(g scan.Group) string { return describe.Name(formats.ModelBlock, g.First) }

// changes adds up the writes, writes of zeros and discards.
func (d *decider) changes() (sum scan.Outcomes) {
	for _, op := range []formats.Op{formats.Write, formats.Zero, formats.Discard} {
		sum.Sent += d.Of(op).Sent
		sum.CutOff += d.Of(op).CutOff
		sum.Unknown += d.Of(op).Unknown
	}
	return sum
}
