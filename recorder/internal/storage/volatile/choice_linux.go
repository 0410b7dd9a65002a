package volatile

import (
	"math/rand/v2"
	"strings"

	"github.com/stampede/stampede/internal/faultlog"
)

const (
	// Only the newest changes are torn, and into few parts, so that a cut stays quick.
	tearNewest = 512
	tearParts  = 8
)

// choice is a cut applied to the changes at hand.
type choice struct {
	faultlog.Cut
	sectorBytes       int64
	newest, firstLost uint64
	victim            *File
	// keepPercent is the chance of each change under LoseSome.
	keepPercent uint64
	// due counts the changes of each size and name that LoseListed has yet to take.
	due map[faultlog.Piece]int
	// taken has what the cut has dropped, up to one piece more than a log holds.
	taken []faultlog.Piece
}

// newChoice is given the files that have unsynced changes, the oldest first.
func (f *Folder) newChoice(cut faultlog.Cut, sectorBytes int64, files []*File) *choice {
	random := rand.New(rand.NewPCG(cut.Seed, 0))
	c := &choice{Cut: cut, sectorBytes: sectorBytes, newest: f.clock.Load(), keepPercent: 20 + random.Uint64N(61), due: map[faultlog.Piece]int{}}
	oldest := c.newest
	if len(files) > 0 {
		oldest, c.victim = files[0].oldest, files[random.IntN(len(files))]
	}
	if len(f.names.pending) > 0 {
		oldest = min(oldest, f.names.pending[0].number)
	}
	c.firstLost = oldest + random.Uint64N(c.newest-oldest+1)
	c.Dropped = c.Dropped[:min(len(c.Dropped), faultlog.MaxDropped)]
	for _, piece := range c.Dropped {
		c.due[piece]++
	}
	return c
}

func (c *choice) dice(change, part uint64) uint64 {
	return rand.NewPCG(c.Seed^change*0x9e3779b97f4a7c15, part*0xbf58476d1ce4e5b9+change).Uint64()
}

// keeps decides on a change, or on a part of it, in any style but LoseListed. The file is nil for a name.
func (c *choice) keeps(file *File, change, part uint64) bool {
	switch c.Style {
	case faultlog.LoseNone:
		return true
	case faultlog.LoseNewest:
		return change < c.firstLost
	case faultlog.LoseOneFile:
		return file != c.victim
	case faultlog.LoseSome:
		return c.dice(change, part)%100 < c.keepPercent
	default:
		return false
	}
}

// drops decides on a change to a size or a name, and notes it if it is lost. Such a change has its own luck, as metadata does.
func (c *choice) drops(piece faultlog.Piece, file *File, change uint64) bool {
	lost := !c.keeps(file, change, 1)
	if c.Style == faultlog.LoseListed {
		lost = c.due[piece] > 0
		c.due[piece]--
	}
	if lost {
		c.take(piece)
	}
	return lost
}

func (c *choice) tears(change uint64) bool {
	return c.Style == faultlog.LoseSome && c.newest-change < tearNewest && c.dice(change, 0)>>32%3 == 0
}

// pieceOf names a file as a log can, whose JSON has only UTF-8.
func pieceOf(name string, part faultlog.Part) faultlog.Piece {
	return faultlog.Piece{File: strings.ToValidUTF8(name, "?"), Part: part}
}

func (c *choice) take(piece faultlog.Piece) {
	if len(c.taken) <= faultlog.MaxDropped {
		c.taken = append(c.taken, piece)
	}
}

// done returns a cut that drops the same again.
func (c *choice) done() faultlog.Cut {
	cut := c.Cut
	cut.Dropped = c.taken
	if len(c.taken) > faultlog.MaxDropped {
		cut.Dropped = nil
	} else if cut.Style != faultlog.LoseAll && cut.Style != faultlog.LoseNone {
		cut.Style, cut.Seed = faultlog.LoseListed, 0
	}
	return cut
}

// listed follows the pieces of one file's data under LoseListed.
type listed struct {
	sectorBytes int64
	pieces      []faultlog.Piece
	// undone counts the changes taken from each sector.
	undone map[int64]int
	// last is the oldest of them. Two entries of one change may share a sector, and must agree on it.
	last map[int64]uint64
}

func (c *choice) listed(data faultlog.Piece) *listed {
	l := &listed{sectorBytes: c.sectorBytes, undone: map[int64]int{}, last: map[int64]uint64{}}
	for _, piece := range c.Dropped {
		if piece.File == data.File && piece.Part == data.Part {
			l.pieces = append(l.pieces, piece)
		}
	}
	return l
}

// drops decides on a sector of a change. It is asked about the newest change first.
func (l *listed) drops(sector int64, change uint64) bool {
	if l.last[sector] == change {
		return true
	}
	due := 0
	for _, piece := range l.pieces {
		if piece.Offset < (sector+1)*l.sectorBytes && sector*l.sectorBytes < piece.Offset+piece.Bytes {
			due++
		}
	}
	if due <= l.undone[sector] {
		return false
	}
	l.undone[sector]++
	l.last[sector] = change
	return true
}
