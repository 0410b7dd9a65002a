package report

import (
	"slices"

	"github.com/stampede/stampede/checker/internal/describe"
	"github.com/stampede/stampede/checker/internal/result"
	"github.com/stampede/stampede/formats"
)

// neighbours draws the requests around a finding's damage, each as one bar in time and one in address.
type neighbours struct {
	Rows []neighbour
	// From and To are the addresses at the ends of the second bar's track.
	From, To string
	// Damage lies behind every row.
	Damage []stretch
}

type neighbour struct {
	lane
	Time stretch
	// Address is nil for a request that has no range, or whose range is out of view.
	Address *stretch
}

// A stretch is a bar's place in its track, in percent.
type stretch struct{ Left, Width string }

func newStretch(from, to, trackFrom, trackTo uint64) stretch {
	whole := float64(trackTo - trackFrom)
	return stretch{percent(float64(from-trackFrom) / whole), percent(float64(to-from) / whole)}
}

// newNeighbours returns nil if a finding has nothing to draw beyond its witness.
func newNeighbours(r result.Result, f result.Finding) *neighbours {
	if len(f.Blocks) == 0 || len(f.Suspects) == 0 && f.Destroyed == nil && len(f.Damaged) < 2 {
		return nil
	}
	var n neighbours
	ops := slices.DeleteFunc(slices.Clone(f.Requests[max(len(f.Requests)-actionLanes, 0):]), func(op formats.Operation) bool { return op.Call.Count == 0 })
	for _, op := range ops {
		n.Rows = append(n.Rows, neighbour{lane: rangeLane(r, op, "in the proof")})
	}
	if f.Destroyed != nil {
		ops, n.Rows = append(ops, *f.Destroyed), append(n.Rows, neighbour{lane: rangeLane(r, *f.Destroyed, "destroyed")})
	}
	for i, l := range suspectLanes(r, f) {
		l.Reason = "suspect: " + l.Reason
		ops, n.Rows = append(ops, f.Suspects[i]), append(n.Rows, neighbour{lane: l})
	}
	n.placeInTime(ops)
	n.placeInAddress(r.Header.Device, f, ops)
	return &n
}

func (n *neighbours) placeInTime(ops []formats.Operation) {
	var rows []uint64
	for _, op := range ops {
		rows = append(rows, op.CallRow, max(op.OutcomeRow, op.CallRow))
	}
	slices.Sort(rows)
	for i, op := range ops {
		from, _ := slices.BinarySearch(rows, op.CallRow)
		to, _ := slices.BinarySearch(rows, op.OutcomeRow)
		if n.Rows[i].Open = op.Outcome.Phase == 0; n.Rows[i].Open {
			to = len(rows) - 1
		}
		n.Rows[i].Time = newStretch(uint64(from), uint64(max(to, from)), 0, uint64(len(rows)-1))
	}
}

func (n *neighbours) placeInAddress(d formats.Device, f result.Finding, ops []formats.Operation) {
	damage := firstFew(f.Damaged)
	if len(damage) == 0 {
		damage = []result.Range{{Block: f.Blocks[0], Count: 1}}
	}
	start, end := damage[0].Block, damage[len(damage)-1].Block+damage[len(damage)-1].Count
	// Longer requests are cut off at the edges, so that the damage stays wide enough to see.
	reach := 32 * (end - start)
	least, most := start-min(start, reach), end+reach
	from, to := start, end
	for _, op := range ops {
		if c := op.Call; c.Count > 0 && c.Block < most && least < c.Block+uint64(c.Count) {
			from, to = min(from, max(c.Block, least)), max(to, min(c.Block+uint64(c.Count), most))
		}
	}
	n.From, n.To = describe.Offset(d, from), describe.Offset(d, to)
	for _, e := range damage {
		n.Damage = append(n.Damage, newStretch(e.Block, e.Block+e.Count, from, to))
	}
	for i, op := range ops {
		if first, last := max(op.Call.Block, from), min(op.Call.Block+uint64(op.Call.Count), to); first < last {
			n.Rows[i].Address = new(newStretch(first, last, from, to))
		}
	}
}
