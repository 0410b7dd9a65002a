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

// newDamage needs a finding's Requests.
func newDamage(f result.Finding) (d damage, ok bool) {
	if d.symptom, ok = newSymptom(f.Witness); !ok {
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
	if !isOldContent(d.saw) {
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
		return run.Value == d.saw.Value || run.Value < d.missed.Call.Value
	case d.missed != nil && run.Content != formats.Stamped:
		return isOldContent(run) && !isDataOf(run, d.missed)
	case run.Content == formats.Stamped:
		return d.saw.Content == formats.Stamped && run.Value == d.saw.Value
	case run.Content == formats.Misplaced:
		return d.saw.Content == formats.Misplaced && run.Other == d.saw.Other
	}
	return run.Content == d.saw.Content
}

// Damage gives the extent and the alignment of what a finding's read found
// wrong, or nothing if that would add nothing to the witness.
func Damage(device formats.Device, f result.Finding) string {
	d, ok := newDamage(f)
	if !ok || d.read.Call.Count == 1 && (d.missed == nil || d.missed.Call.Count == 1) {
		return ""
	}
	read := blocksOf(d.read)
	if d.missed == nil {
		content := describe.Kind(d.saw)
		return fmt.Sprintf("%s the read's %s held %s%s", part(device, d.blocks, read), describe.Length(device, read.count()), content, position(device, d.blocks, read))
	}
	written := blocksOf(d.missed)
	name, covered := describe.Request(d.missed.Call), written.within(read)
	words := fmt.Sprintf("%s is missing from %s its %s%s", name, part(device, d.blocks, written), describe.Length(device, written.count()), position(device, d.blocks, covered))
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
		words += "; the same read found it in " + describe.Length(device, found)
	case covered == d.blocks && covered != written:
		words += "; the read covered no more of it"
	}
	return words
}

// part says which of whole's blocks some are: "the first 64 KiB of".
func part(d formats.Device, some, whole extent) string {
	length := describe.Length(d, some.count())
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
		return describe.Length(d, blocks), blocks > 1 && float64(blocks)*float64(d.BlockBytes) >= leastNotableBytes
	}
	words := describe.Extent(d, damaged.start, damaged.count())
	start, startNotable := alignment(damaged.start)
	end, endNotable := alignment(damaged.end)
	switch both, bothNotable := alignment(damaged.start | damaged.end); {
	case bothNotable:
		words += ", aligned to " + both
	case startNotable && damaged.start != examined.start:
		words += ", which starts at a multiple of " + start
	case endNotable && damaged.end != examined.end:
		words += ", which ends at a multiple of " + end
	}
	return " (" + words + ")"
}

// Grounds says why one of a finding's suspects is one: when it ran, and where.
func Grounds(d formats.Device, f result.Finding, suspect *formats.Operation) string {
	s, ok := newSymptom(f.Witness)
	if !ok {
		return ""
	}
	var when string
	switch raced := racedWrite(f.Witness, suspect); {
	case raced != nil:
		when = "in flight with " + describe.Request(raced.Call)
	case concurrent(suspect, s.read):
		when = "in flight with the read"
	case s.missed != nil && returnedBefore(s.missed, suspect):
		when = "between " + describe.Request(s.missed.Call) + " and the read"
	default:
		when = "before the read"
	}
	blocks := blocksOf(suspect)
	if blocks.count() == 0 {
		return when
	}
	gap := func(place uint64) uint64 {
		return max(place, blocks.nearest(place)) - min(place, blocks.nearest(place))
	}
	place, name := s.block, "the block"
	if source, ok := s.source(d); ok && gap(source) < gap(place) {
		place, name = source, "the data's own address"
	}
	switch {
	case blocks.holds(place):
		return when + ", over " + name
	case aliases(d, blocks, place):
		return when + ", over " + name + " if its offset is cut short"
	case gap(place) == 1 && blocks.start > place:
		return when + ", just above " + name
	case gap(place) == 1:
		return when + ", just below " + name
	case blocks.start > place:
		return fmt.Sprintf("%s, %s above %s", when, describe.Length(d, gap(place)), name)
	}
	return fmt.Sprintf("%s, %s below %s", when, describe.Length(d, gap(place)-1), name)
}
