package block

import "slices"

// A page is what goes to one shard. The first blocks are a page each, so that
// a run on a few blocks still spreads over the cores.
const (
	lonePages  = 64
	pageBlocks = 1024
)

// pageOf returns the number of a block's page, and the block after that page.
func pageOf(block uint64) (number, end uint64) {
	if block < lonePages {
		return block, block + 1
	}
	return lonePages + block/pageBlocks, (block/pageBlocks + 1) * pageBlocks
}

// extent is a range of blocks that have had the same history, and so share a
// cell. It reaches to the next extent. Blocks never touched have no cell.
type extent struct {
	start uint64
	cell  *cell
}

// page is a list of extents, ended by an empty one.
type page []extent

// ground is the pages of one shard.
type ground struct {
	lone  [lonePages]page
	pages map[uint64]*page
	// spare holds cells that were merged away, for their memory.
	spare []*cell
}

func (g *ground) page(block uint64) *page {
	number, end := pageOf(block)
	if number < lonePages {
		if g.lone[number] == nil {
			g.lone[number] = page{{start: block}, {start: end}}
		}
		return &g.lone[number]
	}
	p := g.pages[number]
	if p == nil {
		if g.pages == nil {
			g.pages = map[uint64]*page{}
		}
		p = &page{{start: end - pageBlocks}, {start: end}}
		g.pages[number] = p
	}
	return p
}

// find returns the index of the extent that holds block.
func (p page) find(block uint64) int {
	low, high := 0, len(p)-1
	for high-low > 1 {
		if middle := (low + high) / 2; p[middle].start <= block {
			low = middle
		} else {
			high = middle
		}
	}
	return low
}

// cut ends extent i at block, if it reaches further.
func (s *shard) cut(p *page, i int, block uint64) {
	if (*p)[i+1].start <= block {
		return
	}
	rest := extent{start: block}
	if c := (*p)[i].cell; c != nil {
		rest.cell = s.allocate()
		rest.cell.copyFrom(c, s)
	}
	*p = slices.Insert(*p, i+1, rest)
}

// join merges the neighbours among extents from to to that have become alike.
func (s *shard) join(p *page, from, to int) {
	extents, kept := *p, from
	for _, e := range extents[from+1 : to] {
		if e.cell.alike(extents[kept].cell) {
			s.spare = append(s.spare, e.cell)
			continue
		}
		kept++
		extents[kept] = e
	}
	*p = slices.Delete(extents, kept+1, to)
}

func (s *shard) allocate() *cell {
	if n := len(s.spare) - 1; n >= 0 {
		c := s.spare[n]
		s.spare = s.spare[:n]
		return c
	}
	return new(cell)
}

// each visits every extent that has a cell.
func (g *ground) each(visit func(c *cell, at span)) {
	walk := func(p page) {
		for i, e := range p {
			if e.cell != nil {
				visit(e.cell, span{e.start, p[i+1].start})
			}
		}
	}
	for _, p := range &g.lone {
		walk(p)
	}
	for _, p := range g.pages {
		walk(*p)
	}
}

// span is the blocks from start up to end.
type span struct{ start, end uint64 }

func (s span) blocks() int64 { return int64(s.end - s.start) }
