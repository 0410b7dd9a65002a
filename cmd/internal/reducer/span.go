package reducer

import "github.com/stampede/stampede/formats"

// span is the blocks from start up to end.
type span struct{ start, end int64 }

func spanOf(op formats.Operation) span {
	return span{int64(op.Call.Block), int64(op.Call.Block) + int64(op.Call.Count)}
}

// chunkAt is the aligned stretch of so many blocks that holds a block.
func chunkAt(block, blocks int64) span {
	start := block / blocks * blocks
	return span{start, start + blocks}
}

func (s span) count() int64 { return max(s.end-s.start, 0) }

func (s span) within(bounds span) span {
	return span{max(s.start, bounds.start), min(s.end, bounds.end)}
}

// hull is the least span that holds all of the operations.
func hull(ops []formats.Operation) (all span) {
	for _, op := range ops {
		if s := spanOf(op); all.count() == 0 {
			all = s
		} else if s.count() > 0 {
			all = span{min(all.start, s.start), max(all.end, s.end)}
		}
	}
	return all
}
