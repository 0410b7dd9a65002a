package report

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/stampede/stampede/checker/internal/describe"
	"github.com/stampede/stampede/checker/internal/result"
)

// mapColumns is also in page.css.
const mapColumns = 32

// A deviceMap shows how much of each region a run touched, and where it found faults.
type deviceMap struct {
	Caption string
	Rows    []mapRow
	Faults  bool
	// Listed are the squares that were touched or at fault.
	Listed []mapSquare
}

type mapRow struct {
	Start   string
	Squares []mapSquare
}

// A mapSquare is one region. It is zero if there is nothing to say of it.
type mapSquare struct {
	// Percent of it is filled.
	Percent                       int
	From, Touched, Reads, Changes string
	Rules                         string
}

// newDeviceMap returns nil if no block was touched.
func newDeviceMap(u *usage, r result.Result) *deviceMap {
	if len(u.touched) == 0 {
		return nil
	}
	rules := map[uint64][]string{}
	for _, f := range r.Findings[:min(len(r.Findings), maxFindings)] {
		for _, block := range f.Blocks {
			if i := block >> u.regionShift; !slices.Contains(rules[i], f.Rule) {
				rules[i] = append(rules[i], f.Rule)
			}
		}
	}
	d, m := r.Header.Device, &deviceMap{Faults: len(rules) > 0}
	var total uint64
	for n, touched := range u.touchedBlocks() {
		i, bounds := uint64(n), u.bounds(uint64(n))
		from := describe.Length(d, bounds.first)
		if bounds.first == 0 || d.BlockBytes <= 0 {
			from = fmt.Sprint(bounds.first)
		}
		if i%mapColumns == 0 {
			m.Rows = append(m.Rows, mapRow{Start: from})
		}
		var square mapSquare
		if blocks := float64(bounds.last-bounds.first) + 1; touched > 0 || rules[i] != nil {
			square = mapSquare{
				Percent: int(math.Round(100 * float64(touched) / blocks)), From: from,
				Touched: describe.Length(d, touched) + " (" + describe.Share(float64(touched), blocks) + ")",
				Reads:   describe.Number(u.regions[i].reads), Changes: describe.Number(u.regions[i].changes),
				Rules: describe.Text(strings.Join(rules[i], ", "), maxLabelBytes),
			}
			m.Listed = append(m.Listed, square)
		}
		row := &m.Rows[len(m.Rows)-1]
		row.Squares, total = append(row.Squares, square), total+touched
	}
	amount, whole := describe.Length(d, total), "the device's"
	if u.closedGap > 0 {
		amount = "at most " + amount
	}
	if d.SizeBytes <= 0 {
		whole = "the first"
	}
	m.Caption = fmt.Sprintf("Requests touched %s of %s %s (%s). Each square is %s, and is filled as far as it was touched.",
		amount, whole, describe.Length(d, u.lastBlock+1), describe.Share(float64(total), float64(u.lastBlock)+1), describe.Length(d, 1<<u.regionShift))
	return m
}
