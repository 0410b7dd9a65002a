package inject

import (
	"cmp"
	"time"

	"github.com/stampede/stampede/internal/faultlog"
)

const (
	// Past maxPlaces, a call at a new offset is known only by its number in its file.
	maxPlaces = 1 << 19
	// maxScriptedDelay keeps a log from making a replay hang.
	maxScriptedDelay = 5 * time.Second
)

// places counts the calls at each Place, whose Nth is 0.
type places map[faultlog.Place]int64

func anywhere(p faultlog.Place, nth int64) faultlog.Place {
	return faultlog.Place{File: p.File, Op: p.Op, Nth: nth, AnyOffset: true}
}

func inAnyFile(op faultlog.Op, nth int64) faultlog.Place {
	return anywhere(faultlog.Place{Op: op}, nth)
}

// count numbers a call.
func (p places) count(c *faultlog.Call) {
	if c.File != "" {
		p[inAnyFile(c.Op, 0)]++
	}
	inFile := anywhere(c.Place, 0)
	p[inFile]++
	c.NthInFile = p[inFile]
	if p[c.Place] == 0 && len(p) >= maxPlaces {
		c.Nth, c.AnyOffset = c.NthInFile, true
		return
	}
	p[c.Place]++
	c.Nth = p[c.Place]
}

// script is a faultlog.Script that is being followed.
type script struct {
	faultlog.Script
	faults map[faultlog.Place][]faultlog.Call
}

func newScript(s faultlog.Script) *script {
	faults := map[faultlog.Place][]faultlog.Call{}
	for _, c := range s.Faults {
		if c.AnyOffset {
			c.Place = anywhere(c.Place, c.Nth)
		}
		if !c.AtCut {
			faults[c.Place] = append(faults[c.Place], c)
		}
	}
	return &script{Script: s, faults: faults}
}

// apply gives a call the faults that the script has for its place.
func (s *script) apply(c *faultlog.Call, r Request, nthOfAll int64) {
	each := c.Place
	each.Nth = 0
	for _, place := range []faultlog.Place{inAnyFile(c.Op, 0), anywhere(c.Place, 0), each, inAnyFile(c.Op, nthOfAll), anywhere(c.Place, c.NthInFile), c.Place} {
		for _, f := range s.faults[place] {
			give(c, r, f)
		}
	}
}

// give gives a call the fault of f, as far as such a call can have it.
func give(c *faultlog.Call, r Request, f faultlog.Call) {
	c.Before, c.After = max(c.Before, min(f.Before, maxScriptedDelay)), max(c.After, min(f.After, maxScriptedDelay))
	doneBytes := cmp.Or(f.ShortBytes, pageBytes-int(r.Offset%pageBytes))
	switch {
	case r.MustSucceed:
	case errnos[f.Fault] != 0:
		c.Fault, c.ShortBytes = f.Fault, 0
	case f.Fault == faultlog.ShortWrite && r.Op == faultlog.Write && !r.Whole && 0 < doneBytes && doneBytes < r.Bytes:
		c.Fault, c.ShortBytes = f.Fault, doneBytes
	}
}

func (s *script) nextCut() faultlog.Cut {
	if len(s.Cuts) == 0 {
		return faultlog.Cut{Style: faultlog.LoseAll}
	}
	cut := s.Cuts[0]
	s.Cuts = s.Cuts[1:]
	return cut
}
