package inject

import (
	"math/rand/v2"
	"slices"

	"github.com/stampede/stampede/internal/faultlog"
)

// Losing all finds a missing sync, and losing some a missing order. The first of a run loses all.
var styles = []faultlog.Style{
	faultlog.LoseAll, faultlog.LoseAll, faultlog.LoseAll, faultlog.LoseAll,
	faultlog.LoseSome, faultlog.LoseSome, faultlog.LoseSome,
	faultlog.LoseOneFile, faultlog.LoseNewest, faultlog.LoseNone,
}

// The workload aims a crash just after a promise, and a sync that passes makes up for a false one. So few let any pass.
var (
	stallEndings = []faultlog.Ending{
		{}, {Stall: true}, {Stall: true},
		{Stall: true, PassSmall: true}, {Stall: true, PassSmall: true}, {Stall: true, PassSmall: true}, {Stall: true, PassSmall: true},
		{Stall: true, PassSyncs: 1},
	}
	failEndings = []faultlog.Ending{{Fail: true}, {Fail: true}, {Fail: true}, {Fail: true, PassSmall: true}}
)

// cuts varies the cuts of a run. Each round has every style and ending, so that a short run lacks none.
type cuts struct {
	random    *rand.Rand
	failSyncs bool
	styles    []faultlog.Style
	endings   []faultlog.Ending
	begun     bool
}

func draw[T any](random *rand.Rand, left *[]T, all []T) T {
	if len(*left) == 0 {
		*left = slices.Clone(all)
	}
	i := random.IntN(len(*left))
	drawn := (*left)[i]
	*left = slices.Delete(*left, i, i+1)
	return drawn
}

func (c *cuts) ending() faultlog.Ending {
	if c.failSyncs {
		return draw(c.random, &c.endings, slices.Concat(stallEndings, failEndings))
	}
	return draw(c.random, &c.endings, stallEndings)
}

func (c *cuts) next() faultlog.Cut {
	cut := faultlog.Cut{Style: styles[0], Seed: c.random.Uint64(), Ending: c.ending()}
	if c.begun {
		cut.Style = draw(c.random, &c.styles, styles)
	} else {
		c.begun, c.styles = true, slices.Clone(styles[1:])
	}
	return cut
}
