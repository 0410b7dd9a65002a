package diagnose

import (
	"cmp"
	"math/bits"
	"slices"

	"github.com/stampede/stampede/checker/internal/reread"
	"github.com/stampede/stampede/checker/internal/result"
	"github.com/stampede/stampede/formats"
)

const (
	maxSuspects = 5
	// maxCandidates are kept until the shape of the damage is known, which may reorder them.
	maxCandidates = 48
)

// The points that a request earns. They follow how servers go wrong: most work
// in aligned chunks, and lose data when two requests meet in one, or when a
// request's range is rounded out to one.
const (
	// sameChunkPoints are for the same 4 KiB, and fall by one each time the chunk doubles.
	sameChunkPoints = 12
	smallChunkBits  = 12
	// farBits is the distance from the damage at which a request is no suspect, whenever it ran.
	farBits = 20
	// aliasBits is the shortest width to which an offset may have been cut.
	aliasBits = 31

	racedWritePoints = 9
	racedReadPoints  = 5
	betweenPoints    = 4
	// unmapPoints are for a command that can make zeros, where zeros were found.
	unmapPoints = 4
	// borderPoints are for a change that borders on the damage, or lies within it.
	borderPoints = 3
	// firstPoints are for the first write to come so close, which allocates, where a block was never written.
	firstPoints = 5
	eventPoints = 18

	// A read seldom changes anything, unless it fills a cache in a race.
	racingReadPenalty = 2
	readPenalty       = 9
	// alikePenalty is for each likelier suspect with the same command, so that five guesses are not one guess five times.
	alikePenalty, alikeEventPenalty = 2, 10
	// A request is mostly cleared if the block still read well after it. A race may do its harm later.
	clearedPenalty, clearedRacePenalty = 8, 2
)

// A ranking keeps the likeliest causes of one symptom as the log goes by.
type ranking struct {
	symptom
	device  formats.Device
	witness []formats.Operation
	// places are the blocks that the symptom involves.
	places []uint64
	// around is the stretch of damage that holds the symptom's block.
	around extent
	// fromRow is where the earliest request that could have done the damage ended.
	fromRow uint64
	// closestWrite is the highest closeness to the block of any write so far.
	closestWrite int
	candidates   []candidate
}

type candidate struct {
	*formats.Operation
	points         int
	raced, cleared bool
}

func newRanking(d formats.Device, s symptom, witness []formats.Operation, around extent) *ranking {
	r := &ranking{symptom: s, device: d, witness: witness, places: []uint64{s.block}, around: around}
	if source, ok := s.source(d); ok {
		r.places = append(r.places, source)
	}
	for i := range witness {
		// The write whose data turned up elsewhere matters as much as the one that went missing.
		if op := &witness[i]; op == s.missed || len(r.places) > 1 && stores(op) {
			r.fromRow = op.CallRow
			break
		}
	}
	return r
}

// consider takes operations in the order of their outcomes.
func (r *ranking) consider(op *formats.Operation) {
	first := false
	if r.missed == nil && op.Call.Op == formats.Write {
		near := r.closenessTo(r.block, blocksOf(op))
		first, r.closestWrite = near > r.closestWrite, max(near, r.closestWrite)
	}
	// Two places may have come to share a chunk long before the write that shows it.
	early := endRow(op) < r.fromRow && !first && (len(r.places) == 1 || !unmaps(op))
	if early || op.CallRow > endRow(r.read) || op.Outcome.Phase == formats.Fail || op.Call.Flags&formats.Retry != 0 {
		return
	}
	if r.readsWell(op) {
		for i := range r.candidates {
			if c := &r.candidates[i]; returnedBefore(c.Operation, op) {
				c.cleared = true
			}
		}
	}
	c := r.rate(op)
	if first {
		c.points += firstPoints
	}
	if c.points <= 0 || slices.ContainsFunc(r.witness, func(w formats.Operation) bool { return w.Call.ID == op.Call.ID }) {
		return
	}
	if len(r.candidates) == 2*maxCandidates {
		r.sort()
		r.candidates = r.candidates[:maxCandidates]
	}
	c.Operation = reread.Keep(op)
	r.candidates = append(r.candidates, c)
}

// readsWell reports whether op shows that the damage had not been done when it was called.
func (r *ranking) readsWell(op *formats.Operation) bool {
	if op.Call.Op != formats.Read || op.Call.Snapshot != r.read.Call.Snapshot || !blocksOf(op).holds(r.block) || !returnedBefore(op, r.read) {
		return false
	}
	saw, ok := contentAt(op, r.block)
	if r.missed != nil {
		return isDataOf(saw, r.missed)
	}
	return ok && (saw.Content != r.saw.Content || saw.Value != r.saw.Value)
}

// racedWrite returns the last write of the witness that op was in flight with, or nil.
func racedWrite(witness []formats.Operation, op *formats.Operation) *formats.Operation {
	for i := range slices.Backward(witness) {
		if w := &witness[i]; stores(w) && concurrent(w, op) {
			return w
		}
	}
	return nil
}

func (r *ranking) rate(op *formats.Operation) candidate {
	c := candidate{raced: racedWrite(r.witness, op) != nil}
	switch {
	case c.raced:
		c.points = racedWritePoints
	case concurrent(op, r.read):
		c.points = racedReadPoints
	default:
		c.points = betweenPoints
	}
	near := r.closeness(op)
	switch {
	case op.Call.Op == formats.Action || op.Call.Op == formats.Crash:
		c.points += eventPoints
	case op.Call.Op == formats.Flush && c.raced:
		// Writeback may race a write anywhere.
	case near == 0:
		c.points = 0
	case observes(op) && (c.raced || len(r.places) > 1 && concurrent(op, r.read)):
		c.points = racedWritePoints + near - racingReadPenalty
	case observes(op):
		c.points += near - readPenalty
	case unmaps(op) && near > 0 && (isZeros(r.saw) || c.raced || len(r.places) > 1 && op.Call.Flags&formats.NoUnmap == 0):
		c.points += near + unmapPoints
	default:
		c.points += near
	}
	return c
}

// closeness is higher the smaller the aligned chunk that op shares with one of the places.
func (r *ranking) closeness(op *formats.Operation) (points int) {
	blocks := blocksOf(op)
	if blocks.count() == 0 {
		return 0
	}
	for _, place := range r.places {
		points = max(points, r.closenessTo(place, blocks))
	}
	// A write that lands elsewhere leaves its own stamp, and so is in the witness.
	if unmaps(op) && isZeros(r.saw) && aliases(r.device, blocks, r.block) {
		return sameChunkPoints
	}
	// A range that is rounded out leaves damage that borders on it, however long that is.
	if changes(op) && r.around.count() > 0 && blocks.gap(r.around) == 0 && blocks.within(r.around).count() == 0 {
		return max(points, sameChunkPoints-borderPoints)
	}
	return points
}

func (r *ranking) closenessTo(place uint64, blocks extent) int {
	// A neighbour across a boundary counts as if it were eight times as far.
	const boundaryBits = 3
	nearest := blocks.nearest(place)
	if bits.Len64(max(place, nearest)-min(place, nearest))+blockBits(r.device) > farBits {
		return 0
	}
	chunkBits := min(bits.Len64(place^nearest), bits.Len64(max(place, nearest)-min(place, nearest))+boundaryBits) + blockBits(r.device)
	return max(0, sameChunkPoints-max(0, chunkBits-smallChunkBits))
}

func blockBits(d formats.Device) int {
	if d.BlockBytes <= 0 {
		return smallChunkBits
	}
	return bits.Len64(uint64(d.BlockBytes)) - 1
}

// aliases reports whether blocks would hold block if the top of their address were cut off.
func aliases(d formats.Device, blocks extent, block uint64) bool {
	period := uint64(1) << max(0, aliasBits-blockBits(d))
	return !blocks.holds(block) && blocks.count() < period && (block-blocks.start)%period < blocks.count()
}

func (c candidate) total() int {
	switch {
	case !c.cleared:
		return c.points
	case c.raced:
		return c.points - clearedRacePenalty
	}
	return c.points - clearedPenalty
}

// sort puts the likeliest first, and of equals the latest.
func (r *ranking) sort() {
	slices.SortFunc(r.candidates, func(a, b candidate) int {
		return cmp.Or(cmp.Compare(b.total(), a.total()), cmp.Compare(b.CallRow, a.CallRow))
	})
}

// best returns the suspects of a finding whose damage is known.
func (r *ranking) best(f result.Finding) (suspects []formats.Operation) {
	if last := f.Destroyed; last != nil {
		// Neither it nor the writes that it replaced did any harm.
		r.candidates = slices.DeleteFunc(r.candidates, func(c candidate) bool {
			return c.Call.ID == last.Call.ID || c.Call.Op == formats.Write && returnedBefore(c.Operation, last)
		})
	}
	damaged := damaged(f, r.block)
	for i := range r.candidates {
		c := &r.candidates[i]
		blocks := blocksOf(c.Operation)
		if changes(c.Operation) &&
			(blocks.start == damaged.end || blocks.end == damaged.start || blocks.within(damaged) == blocks) {
			c.points += borderPoints
		}
	}
	for len(suspects) < maxSuspects && len(r.candidates) > 0 {
		r.sort()
		likeliest := r.candidates[0]
		if likeliest.total() <= 0 {
			break
		}
		suspects, r.candidates = append(suspects, *likeliest.Operation), r.candidates[1:]
		for i := range r.candidates {
			if c := &r.candidates[i]; c.Call.Op == likeliest.Call.Op && c.Call.Count == 0 {
				c.points -= alikeEventPenalty
			} else if c.Call.Op == likeliest.Call.Op {
				c.points -= alikePenalty
			}
		}
	}
	return suspects
}
