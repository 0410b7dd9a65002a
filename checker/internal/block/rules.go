package block

import (
	"slices"

	"github.com/stampede/stampede/formats"
)

// readEnded holds a successful read to the regular contract, and passes a sound one on to be ordered.
func (c *cell) readEnded(s *shard, r *request, saw *sight) {
	interrupted := s.interrupted(r.call)
	if interrupted {
		r.floor = r.durable
	}
	atRest := c.flying == 0 && c.lastChange < r.call
	s.raced = s.raced || !atRest && !interrupted
	s.blocksRead += s.at.blocks()

	var src *source
	if saw.Content == formats.Stamped {
		src = c.writes.find(saw.Value)
	}
	if c.discards.valid(r.floor.call) {
		s.blocksUnconstrained += s.at.blocks()
	} else {
		broken, piece := sound, saw.Run
		if !src.valid(r.floor.call) {
			broken, piece = c.judge(s, r, saw)
		}
		if broken == sound && atRest && !interrupted {
			broken = c.compareAtRest(s, r, saw)
		}
		if broken != sound {
			s.accuse(c, r, broken, piece)
			return
		}
		c.learn(s, r, saw, src, interrupted)
	}
	if !interrupted {
		c.orderRead(s, r, saw, src)
	}
}

// judge looks for an excuse for a block that is not simply a valid write. If there is none, it returns the piece at fault.
func (c *cell) judge(s *shard, r *request, saw *sight) (breach, formats.Run) {
	worst, culprit := sound, saw.Run
	mixed := saw.Content == formats.Mixed
	var strays formats.Run
	for _, piece := range saw.pieces() {
		switch {
		case c.sourceSeen(piece).valid(r.floor.call) || c.mayBeInitial(s, r.floor.call, piece, saw):
		case isStray(piece):
			strays = piece
		default:
			if b := c.classify(s, r, piece, mixed); b > worst {
				worst, culprit = b, piece
			}
		}
	}
	switch {
	case worst != sound:
	case isStray(strays) && (s.terms.atomic || !c.mayHaveSliver(r.floor.call, saw)):
		// Stray bytes are blamed last, because a witness need not hold the write that would excuse them.
		return c.classify(s, r, strays, mixed), strays
	case !mixed && !isStray(strays), c.splitByCrash(s, r, saw):
	case s.terms.atomic:
		return torn, saw.Run
	default:
		s.tears += s.at.blocks()
	}
	return worst, culprit
}

// mayHaveSliver reports whether a block's stray bytes can be from a write that
// may be there, but of which too little shows to name it.
func (c *cell) mayHaveSliver(floor int64, saw *sight) bool {
	zeros := c.writes.find(0).valid(floor) || c.initialUntil > floor && c.initial.matches(formats.Run{})
	switch mixed := saw.Content == formats.Mixed; {
	case !mixed && !zeros:
		// A block that is stray bytes as a whole has them among zeros.
		return false
	case mixed && zeros && !saw.shows(0):
		return true
	}
	for i := range c.writes.sources {
		if src := &c.writes.sources[i]; src.value != 0 && src.valid(floor) && !saw.shows(src.value) {
			return true
		}
	}
	return false
}

func (c *cell) sourceSeen(piece formats.Run) *source {
	if piece.Content != formats.Stamped {
		return nil
	}
	return c.writes.find(piece.Value)
}

// mayBeInitial reports whether a piece can be what a used device held at the start.
func (c *cell) mayBeInitial(s *shard, floor int64, piece formats.Run, saw *sight) bool {
	switch {
	case c.initialUntil <= floor, piece.Content == formats.Misplaced, piece.Content == formats.Untouched:
		return false
	case piece.Content == formats.Stamped && piece.Value != 0 && s.terms.recorded():
		return false
	case !c.initial.exists || c.initial.matches(piece):
		return true
	case c.initial.content == formats.Stamped:
		return false
	case saw.Content == formats.Mixed:
		// A part of unknown data has no hash, and may well be zeros.
		return piece.Content != formats.Stamped || piece.Value == 0
	}
	return piece.Content != formats.Stamped && c.blurred(s)
}

// blurred reports whether unknown data may have been changed by a tear too small to recognise.
func (c *cell) blurred(s *shard) bool { return c.written && !s.terms.atomic }

func (c *cell) classify(s *shard, r *request, piece formats.Run, mixed bool) breach {
	foreign := piece.Content != formats.Stamped
	wasThere := piece.Content == formats.OtherRun && s.terms.header.Device.Used || c.initial.matches(piece)
	switch {
	case piece.Content == formats.Misplaced:
		return misdirected
	case foreign && (!wasThere || c.initialUntil > r.floor.call):
		return corrupt
	case mixed:
		return torn
	case c.initialUntil > r.floor.call && (piece.Value == 0 || !s.terms.recorded()):
		return unstable
	case s.down || r.floor.call < s.recovered:
		return missedAfterCrash
	}
	return missed
}

// splitByCrash reports whether a mix is of survivors, in a block of several sectors that each survived by itself.
func (c *cell) splitByCrash(s *shard, r *request, saw *sight) bool {
	device := &s.terms.header.Device
	if device.BlockBytes <= device.SectorBytes || !s.down && r.floor.call >= s.recovered {
		return false
	}
	return s.interrupted(r.call) || !slices.ContainsFunc(saw.parts, func(piece formats.Run) bool {
		src := c.sourceSeen(piece)
		return src != nil && src.call > s.recovered && piece.Value != 0
	})
}

// compareAtRest applies the rule that reads agree while nothing can change the block.
func (c *cell) compareAtRest(s *shard, r *request, saw *sight) breach {
	switch {
	case s.terms.allowUnstable || c.open > 0 || c.shakyUntil > r.floor.call:
	case c.rest.exists && !c.rest.matches(saw.Run):
		return unstable
	case !c.rest.exists && (len(c.writes.sources) > 1 || c.initialUntil > 0 && c.written):
		// With one candidate there is nothing to remember.
		c.rest = saw.by(r)
	}
	return sound
}

// learn draws the conclusions from a sound read that no discard excuses.
func (c *cell) learn(s *shard, r *request, saw *sight, src *source, interrupted bool) {
	floor := r.floor.call
	switch {
	case saw.Content == formats.Mixed:
		for _, piece := range saw.parts {
			c.learnOfWrite(s, r, saw, piece, c.sourceSeen(piece), interrupted)
		}
	case src.valid(floor):
		c.learnOfWrite(s, r, saw, saw.Run, src, interrupted)
	case !c.initial.exists:
		s.blocksUnconstrained += s.at.blocks()
		if !s.terms.allowUnstable && (saw.Content == formats.Stamped || !c.blurred(s)) {
			c.initial = saw.by(r)
		}
	}
	if interrupted || floor > s.recovered || s.recovered == 0 {
		return
	}
	if r.durable.call != 0 {
		s.verified.add(r.durable.id)
	}
	if c.unfixed {
		c.fix(s, r, saw)
	}
}

func (c *cell) learnOfWrite(s *shard, r *request, saw *sight, piece formats.Run, src *source, interrupted bool) {
	if !src.valid(r.floor.call) {
		return
	}
	if s.sawAWrite = s.sawAWrite || src.call != 0; src.unread {
		src.unread = false
		s.writesReadBack++
	}
	if c.initialUntil == 0 {
		// It was kept to tell a lost first write from corruption.
		c.initial = sighting{}
	}
	if src.flying+src.open != 1 || src.until > r.floor.call || interrupted || c.mayBeInitial(s, r.floor.call, piece, saw) {
		return
	}
	if src.proven = true; src.open == 1 && (src.replied || s.terms.atomic) {
		src.open, src.until, src.proven, c.shakyUntil = 0, s.now, false, s.now
		c.open--
	}
}
