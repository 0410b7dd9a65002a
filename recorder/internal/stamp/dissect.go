package stamp

import (
	"bytes"
	"math/bits"
	"slices"

	"github.com/zeebo/xxh3"

	"github.com/stampede/stampede/formats"
)

// maxParts bounds the parts listed for one Mixed block.
const maxParts = 64

// dissection is the working state for one block that is not plainly one thing.
type dissection struct {
	block     []byte
	address   uint64
	parts     []formats.Run
	images    []byte // per part, the block as it would be if it held only that part
	explained []bool // per word
	beside    []uint64
	scratch   []byte
}

var (
	zeroPart   = formats.Run{Content: formats.Stamped}
	poisonPart = formats.Run{Content: formats.Untouched}
)

// dissect emits the block at p[at:], whose neighbours in p help to name its parts.
//
// Correct devices tear anywhere, so the aim is to explain every byte by some
// write. Naming a write that was not there would be a false alarm as well, so
// the weaker the evidence, the later it is tried.
func (e *Examiner) dissect(p []byte, at int, address uint64) {
	e.block, e.address = p[at:at+e.blockBytes], address
	e.parts, e.images, e.beside = e.parts[:0], e.images[:0], e.beside[:0]
	clear(e.explained)

	e.findByHeads(p, at)
	e.findByWords()
	foreign := e.holdsOtherRun()
	clean := !foreign && e.explainScraps()
	if !clean {
		e.findAtEdges()
		// Unknown content may have zeros of its own.
		e.parts = slices.DeleteFunc(e.parts, func(r formats.Run) bool { return r == zeroPart })
	}

	ours := slices.ContainsFunc(e.parts, func(r formats.Run) bool { return r != zeroPart })
	rest := formats.Run{Content: formats.Garbage}
	if foreign {
		rest.Content = formats.OtherRun
	}
	switch {
	case !ours:
		rest.Value = xxh3.Hash(e.block)
		e.emit(rest)
	case clean && len(e.parts) == 1:
		e.emit(e.parts[0])
	default:
		e.runs = append(e.runs, formats.Run{Content: formats.Mixed, Value: xxh3.Hash(e.block), Count: 1})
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
		if part.Other == 0 {
			part.Content = formats.Stamped
			e.beside = append(e.beside, h.stamp)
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

// findByWords finds the parts that one whole word proves.
func (e *Examiner) findByWords() {
	var salt uint64
	for i := range e.explained {
		position := i % sectorWords
		if position == 0 {
			salt = mix(e.source.runID + e.address + uint64(i*wordBytes))
		}
		if e.explained[i] || position < headWords {
			continue
		}
		if stamp := unmix(word(e.block, i)^positionKeys[position]) - salt; e.source.wasIssued(stamp) {
			e.add(formats.Run{Content: formats.Stamped, Value: stamp})
		}
	}
	// Writes go first, because the head of the sector at address 0 has a zero word.
	for i := range e.explained {
		switch w := word(e.block, i); {
		case e.explained[i]:
		case w == 0:
			e.add(zeroPart)
		case w == word(e.poison, 0):
			e.add(poisonPart)
		}
	}
}

func (e *Examiner) holdsOtherRun() bool {
	for at := 0; at < len(e.block); at += SectorBytes {
		if h, ok := parseHead(e.block[at:]); ok && h.runID != e.source.runID && h.stamp != 0 {
			return true
		}
	}
	return false
}

// explainScraps accounts for the words that name no write by themselves:
// those of a head, and those with a tear inside. It reports whether all are explained.
func (e *Examiner) explainScraps() bool {
	// A body of unknown origin comes first. Beside one, a small number in a head is no evidence.
	for i := range e.explained {
		if i%sectorWords > headWords && !e.explainScrap(i) {
			return false
		}
	}
	for i := range e.explained {
		if i%sectorWords <= headWords && !e.explainScrap(i) {
			return false
		}
	}
	return true
}

func (e *Examiner) explainScrap(i int) bool {
	if e.explained[i] {
		return true
	}
	w := word(e.block, i)
	missing := uint8(0xff)
	for n := range e.parts {
		missing &= differingBytes(w, word(e.images[n*e.blockBytes:], i))
	}
	switch {
	case missing == 0:
	case i%sectorWords == 0 && e.isBareStamp(i):
		e.add(formats.Run{Content: formats.Stamped, Value: w})
	case len(e.parts) == 0:
		return false
	case missing&differingBytes(w, 0) == 0:
		e.add(zeroPart)
	default:
		return e.explainEdge(i, missing)
	}
	return true
}

// isBareStamp reports whether word i, which opens a sector, is all that shows of a write.
func (e *Examiner) isBareStamp(i int) bool {
	stamp := word(e.block, i)
	if !e.source.wasIssued(stamp) {
		return false
	}
	if covered, known := e.source.wroteAt(stamp, e.address); known {
		return covered
	}
	// Of an old write the range is forgotten. It can only show beside a newer
	// one, unless the run id follows, and a flipped bit is the likelier story.
	vouched := word(e.block, i+1) == e.source.runID
	for _, part := range e.parts {
		if part.Value != 0 && bits.OnesCount64(part.Value^stamp) == 1 {
			return false
		}
		vouched = vouched || part.Value != 0
	}
	return vouched
}

// explainEdge handles a tear so near to an end of the block that less than a
// word of one write is inside. That write is a recent one, or goes on next door.
func (e *Examiner) explainEdge(i int, missing uint8) bool {
	if i != 0 && i != len(e.explained)-1 {
		return false
	}
	fits := func(stamp uint64) bool {
		part := formats.Run{Content: formats.Stamped, Value: stamp}
		// The write must supply every byte from the tear to the edge.
		span := uint8(0xff) << bits.TrailingZeros8(missing)
		if i == 0 {
			span = uint8(0xff) >> bits.LeadingZeros8(missing)
		}
		if span&differingBytes(word(e.block, i), word(e.image(part), i)) != 0 {
			return false
		}
		e.add(part)
		return true
	}
	if slices.ContainsFunc(e.beside, fits) {
		return true
	}
	for stamp := e.source.issued.Load(); stamp > 0; stamp-- {
		covered, known := e.source.wroteAt(stamp, e.address)
		if !known {
			break
		}
		if covered && fits(stamp) {
			return true
		}
	}
	return false
}

// findAtEdges names a write that has replaced only the first or last few bytes
// of unknown content. It takes half a word: fewer bytes would match by chance
// far more often than a device tears there.
func (e *Examiner) findAtEdges() {
	const evidenceBytes = wordBytes / 2
	_, headIsWhole := parseHead(e.block)
	last := e.address + uint64(e.blockBytes) - SectorBytes
	for _, stamp := range e.latestWrites() {
		part := formats.Run{Content: formats.Stamped, Value: stamp}
		if covered, _ := e.source.wroteAt(stamp, e.address); !covered || slices.Contains(e.parts, part) {
			continue
		}
		lastWord := bodyKey(stamp, e.source.runID, last) ^ positionKeys[sectorWords-1]
		if !headIsWhole && le.Uint32(e.block) == uint32(stamp) || le.Uint32(e.block[e.blockBytes-evidenceBytes:]) == uint32(lastWord>>32) {
			e.add(part)
		}
	}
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
