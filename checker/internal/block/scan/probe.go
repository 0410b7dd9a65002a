package scan

import (
	"context"
	"slices"

	"github.com/stampede/stampede/checker/internal/block/contract"
	"github.com/stampede/stampede/checker/internal/reread"
	"github.com/stampede/stampede/formats"
)

// Moment is the time just after a row, in one block.
type Moment struct {
	Block uint64
	Row   int64
}

// Probe scans some blocks again, and returns the basis of each at a moment. A
// snapshot is read long after its moment, and to keep that for every block would cost too much.
func Probe(ctx context.Context, log formats.Reader, c Config, moments []Moment) (map[Moment]contract.Basis, error) {
	c.Jobs, c.OnViolation = 1, nil
	r, found := newRouter(c), map[Moment]contract.Basis{}
	l := r.lanes[0]
	return found, reread.Events(ctx, log, func(e *formats.Event, _ uint64) error {
		if e.Count == 0 || slices.ContainsFunc(moments, func(m Moment) bool { return m.Block-e.Block < uint64(e.Count) }) {
			r.add(e)
		}
		more := false
		for _, m := range moments {
			if more = more || m.Row > r.row; m.Row == r.row {
				l.send()
				found[m] = l.shard.basis(m.Block)
			}
		}
		if r.row++; !more {
			return reread.ErrEnough
		}
		return nil
	})
}

func (s *shard) basis(block uint64) contract.Basis {
	p := s.page(block)
	x := (*p)[p.find(block)].state
	if x == nil {
		return contract.Basis{}
	}
	s.wake(x)
	return x.Basis()
}
