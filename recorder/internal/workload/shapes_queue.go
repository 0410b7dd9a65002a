package workload

// Episodes that need the whole queue, or every path.

// burst ends a pause: all the workers at once, each in a place of its own, and
// most of them writing. Only the first requests meet the damage of a pause, and
// they must all be read back, so no other episode runs beside it.
func (p *planner) burst() {
	p.episode.solo = true
	rooms := p.cut(p.layout.Hot, 2*int64(p.segment.depth))
	firstRead := p.random.IntN(2)
	for i := range rooms {
		if i%4 != 2 {
			rooms[i].Count = min(rooms[i].Count, p.layout.SlotBlocks)
		}
		switch room := rooms[i]; i % 4 {
		case firstRead:
			p.read(room)
		case 2:
			p.store(room)
		default:
			p.store(p.part(room, room.Count))
		}
	}
	p.then()
	for _, room := range rooms {
		p.read(room)
	}
}

// acrossPaths loads a slot into the caches of several paths, changes it through one or all, and reads it through each again.
func (p *planner) acrossPaths() {
	const maxPaths = 4
	slot, first, paths := p.revisit(), p.random.IntN(p.engine.Paths()), min(p.engine.Paths(), maxPaths)
	readEverywhere := func() {
		for i := range paths {
			p.onPath(first+i, func() { p.read(slot) })
		}
		p.then()
	}
	readEverywhere()
	for range p.between(1, 3) {
		writer := p.random.IntN(paths)
		for i, piece := range p.cut(p.part(slot, slot.Count), pick(p.random, 1, int64(paths))) {
			p.onPath(first+(writer+i)%paths, func() { p.change(piece) })
		}
		p.race()
		readEverywhere()
	}
}
