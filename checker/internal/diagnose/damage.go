package diagnose

import (
	"fmt"
	"math/bits"
	"slices"

	"github.com/stampede/stampede/checker/internal/describe"
	"github.com/stampede/stampede/checker/internal/result"
	"github.com/stampede/stampede/formats"
)

// damage is the stretch around a symptom's block in which its read found the same trouble.
type damage struct {
	symptom
	// read and missed have their whole ranges here. missed is nil unless the trouble is that it is missing.
	blocks extent
}

// lossRules are those that prove a write missing. Under another, an older stamp may be rightly there.
var lossRules = []string{"lost", "stale", "not-durable", "snapshot-lost"}

// newDamage needs a finding's Requests. It finds none in a snapshot whose every block is right by itself.
func newDamage(f result.Finding) (d damage, ok bool) {
	if d.symptom, ok = newSymptom(f); !ok || f.Rule == "snapshot-torn" {
		return d, false
	}
	whole := func(op *formats.Operation) *formats.Operation {
		i := slices.IndexFunc(f.Requests, func(r formats.Operation) bool { return op != nil && r.Call.ID == op.Call.ID })
		if i < 0 {
			return nil
		}
		return &f.Requests[i]
	}
	if d.read, d.missed = whole(d.read), whole(d.missed); d.read == nil {
		return d, false
	}
	if !isOldContent(d.saw) || !slices.Contains(lossRules, f.Rule) {
		d.missed = nil
	}
	for run, blocks := range stretches(d.read) {
		switch {
		case !d.isAlike(run):
		case blocks.start == d.blocks.end && d.blocks.count() > 0:
			d.blocks.end = blocks.end
		case blocks.start <= d.block:
			d.blocks = blocks
		}
	}
	if d.missed != nil {
		d.blocks = d.blocks.within(blocksOf(d.missed))
	}
	return d, d.blocks.holds(d.block)
}

// isOldContent reports whether run could be what a block held before a write that went missing.
func isOldContent(run formats.Run) bool {
	return run.Content == formats.Stamped || run.Content == formats.Base || run.Content == formats.OtherRun ||
		run.Content == formats.Garbage && run.Other == 0
}

func (d damage) isAlike(run formats.Run) bool {
	switch {
	case d.missed != nil && d.missed.Call.Op == formats.Write && run.Content == formats.Stamped:
		// A higher stamp is from a later write, which may rightly have replaced the missing one.
		seen, missed := formats.Stamp(run.Value), formats.Stamp(d.missed.Call.Value)
		return run.Value == d.saw.Value || !seen.Repeated() && !missed.Repeated() && seen.Number() < missed.Number()
	case d.missed != nil && run.Content != formats.Stamped:
		return isOldContent(run) && !isDataOf(run, d.missed)
	case run.Content == formats.Stamped:
		return d.saw.Content == formats.Stamped && run.Value == d.saw.Value
	case run.Content == formats.Misplaced:
		return d.saw.Content == formats.Misplaced && run.Other == d.saw.Other
	}
	return run.Content == d.saw.Content
}

// words gives the extent and the alignment of the damage, or nothing if that would add nothing to the witness.
func (d damage) words(device formats.Device) string {
	if d.read.Call.Count == 1 && (d.missed == nil || d.missed.Call.Count == 1) {
		return ""
	}
	read, reader := blocksOf(d.read), describe.Noun(d.read.Call.Op)
	if d.missed == nil {
		content := describe.Kind(d.saw)
		return fmt.Sprintf("%s the %s's %s held %s%s", part(device, d.blocks, read), reader, describe.ExactLength(device, read.count()), content, position(device, d.blocks, read))
	}
	written := blocksOf(d.missed)
	name, covered := describe.Request(d.missed.Call), written.within(read)
	words := fmt.Sprintf("%s is missing from %s its %s%s", name, part(device, d.blocks, written), describe.ExactLength(device, written.count()), position(device, d.blocks, covered))
	var found uint64
	for run, blocks := range stretches(d.read) {
		if isDataOf(run, d.missed) {
			found += blocks.within(written).count()
		}
	}
	switch {
	case found > 0 && found+d.blocks.count() == written.count():
		words += "; the same read found it in the rest"
	case found > 0:
		words += "; the same read found it in " + describe.ExactLength(device, found)
	case covered == d.blocks && covered != written:
		words += "; the " + reader + " covered no more of it"
	}
	return words
}

// part says which of whole's blocks some are: "the first 64 KiB of".
func part(d formats.Device, some, whole extent) string {
	length := describe.ExactLength(d, some.count())
	switch {
	case some == whole:
		return "all of"
	case some.start == whole.start:
		return "the first " + length + " of"
	case some.end == whole.end:
		return "the last " + length + " of"
	}
	return length + " in the middle of"
}

// position places damage whose edges are its own, and not merely those of what was looked at.
func position(d formats.Device, damaged, examined extent) string {
	// A smaller alignment is mostly chance.
	const leastNotableBytes = 4 << 10
	if damaged == examined {
		return ""
	}
	alignment := func(edges uint64) (size string, notable bool) {
		blocks := uint64(1) << bits.TrailingZeros64(edges)
		return describe.ExactLength(d, blocks), blocks > 1 && float64(blocks)*float64(d.BlockBytes) >= leastNotableBytes
	}
	words := describe.Extent(d, damaged.start, damaged.count())
	start, startNotable := alignment(damaged.start)
	end, endNotable := alignment(damaged.end)
	chunk := uint64(1) << min(bits.Len64(damaged.start^(damaged.end-1)), 63)
	rest := chunk - damaged.count()
	switch both, bothNotable := alignment(damaged.start | damaged.end); {
	case rest > 0 && rest <= chunk/4 && float64(chunk)*float64(d.BlockBytes) >= 4*leastNotableBytes:
		// What a racing write put at a chunk's edge survives.
		words += fmt.Sprintf(", which is an aligned %s less %s", describe.ExactLength(d, chunk), describe.ExactLength(d, rest))
	case bothNotable:
		words += ", aligned to " + both
	case startNotable && damaged.start != examined.start:
		words += ", which starts at a multiple of " + start
	case endNotable && damaged.end != examined.end:
		words += ", which ends at a multiple of " + end
	}
	return " (" + words + ")"
}
