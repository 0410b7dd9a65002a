package diagnose

import (
	"fmt"

	"github.com/stampede/stampede/checker/internal/describe"
	"github.com/stampede/stampede/checker/internal/result"
	"github.com/stampede/stampede/formats"
)

// Reason says why one of a finding's suspects is one: when it ran, and where.
func Reason(d formats.Device, f result.Finding, suspect *formats.Operation) string {
	s, ok := newSymptom(f)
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
	place, name := damaged(f, s.block), "the block"
	if place.count() > 1 {
		name = "the damage"
	}
	if source, ok := s.source(d); ok && blocks.gap(extent{source, source + 1}) < blocks.gap(place) {
		place, name = extent{source, source + 1}, "the data's own address"
	}
	distance, side := "just", "below"
	if gap := blocks.gap(place); gap > 0 {
		distance = describe.Length(d, gap)
	}
	if blocks.start >= place.end {
		side = "above"
	}
	switch shared := blocks.within(place); {
	case shared == place:
		return when + ", over " + name
	case shared == blocks:
		return when + ", within " + name
	case shared.count() > 0:
		return when + ", partly over " + name
	case aliases(d, blocks, s.block):
		return when + ", over the block if its offset is cut short"
	}
	return fmt.Sprintf("%s, %s %s %s", when, distance, side, name)
}
