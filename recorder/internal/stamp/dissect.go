package stamp

import (
	"bytes"
	"math/bits"
	"slices"

	"github.com/zeebo/xxh3"

	"github.com/stampede/stampede/formats"
)

const (
	// maxParts bounds the parts listed for one Mixed block.
	maxParts = 64
	// maxStrayBytes is more than tears leave unnamed in a block: it would take
	// several slivers, each too short to name its write.
	maxStrayBytes = 128
)

// Hash is what a Run holds of a block that is not one write's data.
func Hash(block []byte) uint64 { return xxh3.Hash(block) }

// dissection is the working state for one block that is not plainly one thing.
type dissection struct {
	block     []byte
	address   uint64
	parts     []formats.Run
	images    []byte // per part, the block as it would be if it held only that part
	explained []bool // per word
	scratch   []byte
}

var (
	zeroPart   = formats.Run{Content: formats.Stamped}
	poisonPart = formats.Run{Content: formats.Untouched}
)

// dissect emits the block at p[at:], whose neighbours in p help to name its parts.
//
// Correct devices tear anywhere, and naming a write that was not there would
// be a false alarm. So a part is named only on the evidence of a whole word,
// and what is too short for that is counted as stray bytes.
func (e *Examiner) dissect(p []byte, at int, address uint64) {
	e.block, e.address = p[at:at+e.blockBytes], address
	e.parts, e.images = e.parts[:0], e.images[:0]
	clear(e.explained)

	e.findByHeads(p, at)
	e.findByWords()
	rest, clean := e.remainder()
	if !clean && rest.Other == 0 {
		// Unknown content may have zeros of its own.
		e.parts = slices.DeleteFunc(e.parts, func(r formats.Run) bool { return r == zeroPart })
	}

	switch ours := slices.ContainsFunc(e.parts, func(r formats.Run) bool { return r != zeroPart }); {
	case !ours:
		rest.Value = Hash(e.block)
		e.emit(rest)
	case clean && len(e.parts) == 1:
		e.emit(e.parts[0])
	default:
		e.runs = append(e.runs, formats.Run{Content: formats.Mixed, Value: Hash(e.block), Count: 1})
		e.runs = append(e.runs, e.parts[:min(len(e.parts), maxParts-1)]...)
		if !clean {
			e.runs = append(e.runs, rest)
		}
		e.whole = -1
	}
}

// findByHeads looks for this run's sector heads at any byte in and around the
// block, which names data that was moved by any distance.
func (e *Examiner) findByHeads(p []byte, at int) {
	var runID [wordBytes]byte
	le.PutUint64(runID[:], e.source.runID)
	end := min(len(p), at+e.blockBytes+SectorBytes)
	for start := max(0, at-SectorBytes); start+wordBytes < end; start++ {
		skip := bytes.Index(p[start+wordBytes:end], runID[:])
		if skip < 0 {
			return
		}
		start += skip
		h, ok := parseHead(p[start:])
		if !ok {
			continue
		}
		part := formats.Run{Content: formats.Misplaced, Value: h.stamp, Other: h.address - (e.address + uint64(start-at))}
		if period := formats.Stamp(h.stamp).PeriodBytes(); period != 0 {
			// A copy belongs in many places, of which this takes the nearest.
			part.Other = (part.Other+period/2)%period - period/2
		}
		if part.Other == 0 {
			part.Content = formats.Stamped
		}
		if !slices.Contains(e.parts, part) && e.showsBodyOf(part) {
			e.add(part)
		}
	}
}

// showsBodyOf reports whether some word of the block is from the body of
// part. A head proves less, since two of its words are alike in all writes.
func (e *Examiner) showsBodyOf(part formats.Run) bool {
	image := e.image(part)
	for i := range e.explained {
		from := (e.address + part.Other + uint64(i*wordBytes)) % SectorBytes
		if from >= headBytes && from <= SectorBytes-wordBytes && word(image, i) == word(e.block, i) {
			return true
		}
	}
	return false
}

// findByWords finds the parts that whole words prove.
func (e *Examiner) findByWords() {
	for at := 0; at < len(e.block); at += SectorBytes {
		e.findInSector(at)
	}
	for i := range e.explained {
		switch w := word(e.block, i); {
		case e.explained[i]:
		case w == 0 && i%sectorWords >= headWords:
			// A head has zero bytes of its own.
			e.add(zeroPart)
		case w == word(e.poison, 0):
			e.add(poisonPart)
		}
	}
}

// copyPatterns are those whose keys depend on a part of the address only.
var copyPatterns = [...]formats.Pattern{formats.ShortCopy, formats.LongCopy}

// findInSector names a unique write by one word. Other patterns have so many
// stamps that foreign data could pass for one by chance, so they take two.
func (e *Examiner) findInSector(at int) {
	in, address := e.block[at:at+SectorBytes], e.address+uint64(at)
	salt := mix(e.source.runID + address)
	var foreignKey uint64
	if h, ok := parseHead(in); ok && h.runID != e.source.runID {
		foreignKey = bodyKey(h.stamp, h.runID, h.address)
	}
	for i := headWords; i < sectorWords; i++ {
		w := word(in, i)
		if w == 0 || e.explained[at/wordBytes+i] {
			continue
		}
		key, twice := w^positionKeys[i], false
		if i+1 < sectorWords {
			next := word(in, i+1)
			if next == w {
				key = w ^ repeatKey
			}
			twice = next^positionKeys[i+1] == key || next^repeatKey == key
		}
		if key == foreignKey {
			continue
		}
		salted := unmix(key)
		if s := formats.Stamp(salted - salt); e.source.wasIssued(uint64(s)) || twice && s.Pattern() == formats.Compressible && e.source.wasIssued(s.Number()) {
			e.addOnce(s)
		} else if twice {
			e.findCopy(salted, address)
		}
	}
}

func (e *Examiner) findCopy(salted, address uint64) {
	for _, pattern := range copyPatterns {
		if s := formats.Stamp(salted - mix(e.source.runID+address%pattern.Stamp(0, 0).PeriodBytes())); s.Pattern() == pattern {
			e.addOnce(s)
		}
	}
}

// addOnce allows for a word that names a write which has another in its place, as after a move by a few words.
func (e *Examiner) addOnce(s formats.Stamp) {
	if part := (formats.Run{Content: formats.Stamped, Value: uint64(s)}); !slices.Contains(e.parts, part) {
		e.add(part)
	}
}

func (e *Examiner) holdsOtherRun() bool {
	for at := 0; at < len(e.block); at += SectorBytes {
		if h, ok := parseHead(e.block[at:]); ok && h.runID != e.source.runID {
			return true
		}
	}
	return false
}

// remainder describes the bytes that no part explains, or reports that there are none.
func (e *Examiner) remainder() (rest formats.Run, clean bool) {
	if e.holdsOtherRun() {
		return formats.Run{Content: formats.OtherRun}, false
	}
	strayBytes := 0
	for i, explained := range e.explained {
		if explained {
			continue
		}
		missing := uint8(0xff)
		for n := range e.parts {
			missing &= differingBytes(word(e.block, i), word(e.images[n*e.blockBytes:], i))
		}
		if strayBytes += bits.OnesCount8(missing); strayBytes > maxStrayBytes {
			return formats.Run{Content: formats.Garbage}, false
		}
	}
	return formats.Run{Content: formats.Garbage, Other: uint64(strayBytes)}, strayBytes == 0
}

// add records a part, and the words that it explains.
func (e *Examiner) add(part formats.Run) {
	image := e.image(part)
	e.parts = append(e.parts, part)
	e.images = append(e.images, image...)
	for i := range e.explained {
		e.explained[i] = e.explained[i] || word(image, i) == word(e.block, i)
	}
}

// image returns the block as it would be if it held only part. It is valid until the next call.
func (e *Examiner) image(part formats.Run) []byte {
	switch part {
	case zeroPart:
		return e.zeros
	case poisonPart:
		return e.poison
	}
	if e.scratch == nil {
		e.scratch = make([]byte, e.blockBytes+SectorBytes)
	}
	from := e.address + part.Other
	skew := from % SectorBytes
	e.source.render(e.scratch, part.Value, from-skew)
	return e.scratch[skew:][:e.blockBytes]
}

func word(p []byte, i int) uint64 { return le.Uint64(p[i*wordBytes:]) }

// differingBytes has bit n set if byte n of a and b differ.
func differingBytes(a, b uint64) (mask uint8) {
	for n := range wordBytes {
		if uint8((a^b)>>(8*n)) != 0 {
			mask |= 1 << n
		}
	}
	return mask
}
