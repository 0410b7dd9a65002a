package describe

import (
	"fmt"
	"strings"

	"github.com/stampede/stampede/formats"
)

// Stamp names the data of the write with that stamp: "data #238", or "zeros".
func Stamp(value uint64) string {
	s := formats.Stamp(value)
	switch s.Pattern() {
	case formats.Compressible:
		return fmt.Sprintf("compressible data #%d", s.Number())
	case formats.ShortCopy, formats.LongCopy:
		return fmt.Sprintf("copy #%d", s.Number())
	case formats.Fill:
		return "a fill of " + fillWord(s)
	case formats.Sparse:
		return fmt.Sprintf("zeros with 0x%02x at byte %d of each %s", s.Parameter(), s.Number(), Size(float64(s.PeriodBytes())))
	default:
	}
	if value == 0 {
		return "zeros"
	}
	return fmt.Sprintf("data #%d", value)
}

// fillWord gives the shortest unit that repeats, as a little-endian number.
func fillWord(s formats.Stamp) string {
	low := uint32(s.Number())
	digits := fmt.Sprintf("%08x", low)
	if s.Parameter() == 1 {
		return fmt.Sprintf("0x%08x%s", ^low, digits)
	}
	for half := len(digits) / 2; half >= 2 && digits[:half] == digits[half:]; half /= 2 {
		digits = digits[:half]
	}
	return "0x" + digits
}

// Content names what a read found in a block, or in one part of a mix. parts
// are those of a Mixed block.
func Content(run formats.Run, parts ...formats.Run) string {
	switch run.Content {
	case formats.Stamped:
		return Stamp(run.Value)
	case formats.Misplaced:
		return "misplaced " + Stamp(run.Value)
	case formats.OtherRun:
		return "another run's data" + hash(run)
	case formats.Untouched:
		return "its own unfilled buffer"
	case formats.Mixed:
		return mix(parts)
	case formats.Base:
		if run.Value == 0 {
			return "zeros"
		}
		return "the base image's data"
	case formats.Unstated:
		return "data"
	case formats.Undefined:
		return "a hole without defined content"
	}
	switch {
	case run.Other == 0:
		return "unknown data" + hash(run)
	case run.Count == 0:
		return Count(run.Other, "stray byte")
	}
	return "zeros with " + Count(run.Other, "stray byte")
}

// Kind is Content for a stretch of blocks, which differ in their hashes and their parts.
func Kind(run formats.Run) string {
	if run.Content == formats.Garbage && run.Other != 0 {
		return "stray bytes"
	}
	run.Count = 0
	return Content(run)
}

// hash tells two unrecognised contents apart. The parts of a mix have none.
func hash(run formats.Run) string {
	if run.Count == 0 {
		return ""
	}
	return fmt.Sprintf(" (hash %06x)", run.Value&0xffffff)
}

func mix(parts []formats.Run) string {
	const maxNamed = 3
	var words []string
	for _, part := range parts[:min(len(parts), maxNamed)] {
		words = append(words, Content(part))
	}
	if len(parts) > maxNamed {
		words = append(words, "more")
	}
	return strings.TrimSuffix("a mix of "+List(words, "and"), " of ")
}

// Seen names what a read found in its blocks, in order. With blockBytes above
// 0, each of several contents comes with its size.
func Seen(runs []formats.Run, blockBytes int64) string {
	const maxNamed = 5
	var words []string
	for rest := runs; len(rest) > 0; {
		if len(words) == maxNamed {
			return strings.Join(words, ", then ") + " ..."
		}
		n := 1
		for n < len(rest) && rest[n].Count == 0 {
			n++
		}
		text := Content(rest[0], rest[1:n]...)
		if rest[0].Content == formats.Misplaced {
			text += " that belongs " + Distance(int64(rest[0].Other))
		}
		if blockBytes > 0 && n < len(runs) {
			text = Size(float64(rest[0].Count)*float64(blockBytes)) + " of " + text
		}
		words, rest = append(words, text), rest[n:]
	}
	return strings.Join(words, ", then ")
}
