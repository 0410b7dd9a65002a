package report

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/stampede/stampede/checker/internal/result"
)

// heatLevels is the number of shades in page.html, after the one for untouched cells.
const heatLevels = 5

// A deviceMap shows where a run went and where it found faults.
type deviceMap struct {
	Caption string
	Columns int
	Rows    []mapRow
}

type mapRow struct {
	Start string
	Cells []mapCell
}

type mapCell struct {
	Heat  int
	Fault bool
	// Tip is empty for an untouched cell.
	Tip string
}

// newDeviceMap returns nil if no block was touched.
func newDeviceMap(s *survey, r result.Result) *deviceMap {
	cells := s.cells[:s.lastBlock>>s.cellShift+1]
	var busiest uint64
	for _, c := range cells {
		busiest = max(busiest, c.reads+c.writes)
	}
	if busiest == 0 {
		return nil
	}
	rules := map[int][]string{}
	for _, f := range r.Findings[:min(len(r.Findings), maxFindings)] {
		for _, block := range f.Blocks {
			if i := int(block >> s.cellShift); !slices.Contains(rules[i], value(f.Rule)) {
				rules[i] = append(rules[i], value(f.Rule))
			}
		}
	}
	// extent is the size of n cells, which is also where cell n starts.
	extent := func(n int) string {
		blocks := uint64(n) << s.cellShift
		if r.Header.Device.BlockBytes <= 0 {
			return fmt.Sprint(blocks)
		}
		return byteSize(float64(blocks) * float64(r.Header.Device.BlockBytes))
	}

	m := &deviceMap{Columns: 64, Caption: "Each cell is " + extent(1) + "."}
	if r.Header.Device.BlockBytes <= 0 {
		m.Caption = "Each cell is " + count(uint64(1)<<s.cellShift, "block") + "."
	}
	if len(cells) <= 128 {
		m.Columns = 32
	}
	for i, c := range cells {
		if i%m.Columns == 0 {
			m.Rows = append(m.Rows, mapRow{Start: extent(i)})
		}
		var drawn mapCell
		if ops := c.reads + c.writes; ops > 0 {
			drawn.Heat = int(math.Ceil(heatLevels * (math.Log1p(float64(ops)) / math.Log1p(float64(busiest)))))
			drawn.Tip = fmt.Sprintf("From block %d: %s, %s", uint64(i)<<s.cellShift, count(c.reads, "read"), count(c.writes, "write"))
		}
		if drawn.Fault = len(rules[i]) > 0; drawn.Fault {
			drawn.Tip += "; " + value(strings.Join(rules[i], ", "))
		}
		row := &m.Rows[len(m.Rows)-1]
		row.Cells = append(row.Cells, drawn)
	}
	return m
}
