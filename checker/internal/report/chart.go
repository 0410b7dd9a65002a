package report

import (
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/stampede/stampede/checker/internal/describe"
	"github.com/stampede/stampede/checker/internal/result"
)

// plotUnits is the width and the height of a plot's view box in page.html. The
// plot stretches to the page, and its labels lie outside it so that they do not.
const plotUnits = 1000.0

// A chart is something over the time of a run, ready to draw.
type chart struct {
	ID, Title, Caption string
	XTicks, YTicks     []tick
	Layers             []layer
}

type tick struct {
	// At is a percentage, from the left or from the top.
	At    string
	Label string
}

func percent(share float64) string { return fmt.Sprintf("%.1f%%", 100*share) }

// A layer is an SVG path, with its class and its entry in the legend.
type layer struct{ Class, Label, Path string }

// A plotter turns slots into paths.
type plotter struct {
	chart
	slots []slot
	axis  span
}

func newPlotter(s *summary, timed bool, c chart, axis span) *plotter {
	p := &plotter{chart: c, slots: s.usedSlots(), axis: axis}
	if p.axis.high <= p.axis.low {
		p.axis.high = p.axis.low + math.Max(1, math.Abs(p.axis.low))
	}
	widthNs := math.Ldexp(float64(len(p.slots)), s.slotShift)
	for _, ns := range roundValues(0, widthNs, 8) {
		label := fmt.Sprintf("%.0f", float64(s.firstNs)+ns)
		if timed {
			label = describe.Duration(time.Duration(ns))
		}
		p.XTicks = append(p.XTicks, tick{percent(ns / widthNs), label})
	}
	return p
}

// roundValues returns at most about n whole multiples of 1, 2 or 5 times a power of ten.
func roundValues(low, high float64, n int) []float64 {
	rough := max(1, (high-low)/float64(n))
	step := math.Pow(10, math.Floor(math.Log10(rough)))
	for _, factor := range []float64{1, 2, 5, 10} {
		if step*factor >= rough {
			step *= factor
			break
		}
	}
	var values []float64
	for i := range n + 1 {
		if v := (math.Ceil(low/step) + float64(i)) * step; v <= high {
			values = append(values, v)
		}
	}
	return values
}

func (p *plotter) x(i int) float64 {
	return plotUnits * (float64(i) + 0.5) / float64(len(p.slots))
}

func (p *plotter) y(v float64) float64 {
	return plotUnits * (p.axis.high - v) / (p.axis.high - p.axis.low)
}

func (p *plotter) yTick(v float64, label string) {
	p.YTicks = append(p.YTicks, tick{percent(p.y(v) / plotUnits), label})
}

func (p *plotter) addLayer(class, label, path string) {
	if path != "" {
		p.Layers = append(p.Layers, layer{class, label, path})
	}
}

// line joins the slots that saw an operation end, and breaks at a long silence.
func (p *plotter) line(class, label string, of func(*slot) float64) {
	const longSilenceSlots = 8
	var path strings.Builder
	previous := -longSilenceSlots
	for i := range p.slots {
		if p.slots[i].ops == 0 {
			continue
		}
		move := "L"
		if i-previous >= longSilenceSlots {
			move = "M"
		}
		fmt.Fprintf(&path, "%s%.1f %.1fh0", move, p.x(i), p.y(of(&p.slots[i])))
		previous = i
	}
	p.addLayer(class, label, path.String())
}

// bars draws each slot's span as an upright stroke.
func (p *plotter) bars(class, label string, of func(*slot) span) {
	var path strings.Builder
	for i := range p.slots {
		if s := of(&p.slots[i]); s.set {
			fmt.Fprintf(&path, "M%.1f %.1fV%.1f", p.x(i), p.y(s.low), p.y(s.high))
		}
	}
	p.addLayer(class, label, path.String())
}

// columns shades the whole height of some slots.
func (p *plotter) columns(class, label string, shaded func(*slot) bool) {
	var path strings.Builder
	width := plotUnits / float64(len(p.slots))
	for i := 0; i < len(p.slots); i++ {
		first := i
		for i < len(p.slots) && shaded(&p.slots[i]) {
			i++
		}
		if i > first {
			fmt.Fprintf(&path, "M%.1f 0V%.0fH%.1fV0Z", float64(first)*width, plotUnits, float64(i)*width)
		}
	}
	p.addLayer(class, label, path.String())
}

// band fills the area between the slots' spans.
func (p *plotter) band(class, label string, of func(*slot) span) {
	var top, bottom string
	for i := range p.slots {
		if s := of(&p.slots[i]); s.set {
			top += fmt.Sprintf("%.1f %.1f ", p.x(i), p.y(s.high))
			bottom = fmt.Sprintf("%.1f %.1f ", p.x(i), p.y(s.low)) + bottom
		}
	}
	if top != "" {
		p.addLayer(class, label, "M"+top+bottom+"Z")
	}
}

// latencyChart returns nil if no operation ended.
func latencyChart(s *summary, timed bool, findings []result.Finding) *chart {
	var decades span
	for i := range s.usedSlots() {
		if slot := &s.slots[i]; slot.ops > 0 {
			decades.add(math.Floor(math.Log10(slot.quantileNs(0.5))), math.Ceil(math.Log10(float64(slot.slowestNs))))
		}
	}
	if !decades.set {
		return nil
	}
	c := chart{ID: "latency", Title: "Latency", Caption: "From each call to its outcome, over the time of the run."}
	p := newPlotter(s, timed, c, decades)
	for decade := decades.low; decade <= min(decades.high, 18); decade++ {
		label := fmt.Sprint(math.Pow(10, decade))
		if timed {
			label = time.Duration(math.Pow(10, decade)).String()
		}
		p.yTick(decade, label)
	}
	for i, kind := range actionKinds {
		p.columns(kind.class, kind.label, func(s *slot) bool { return s.actions&(1<<i) != 0 })
	}
	p.line("slowest", "slowest", func(s *slot) float64 { return math.Log10(float64(s.slowestNs)) })
	p.line("tail", "99th percentile", func(s *slot) float64 { return math.Log10(s.quantileNs(0.99)) })
	p.line("median", "median", func(s *slot) float64 { return math.Log10(s.quantileNs(0.5)) })
	var marks string
	for _, f := range findings {
		if len(f.Witness) > 0 {
			i := min(uint64(f.Witness[len(f.Witness)-1].Call.TimeNs-s.firstNs)>>s.slotShift, uint64(len(p.slots)-1))
			marks += fmt.Sprintf("M%.1f 0V%.0f", p.x(int(i)), plotUnits)
		}
	}
	p.addLayer("witness", "a finding's witness", marks)
	return &p.chart
}

// counterCharts shows the counter twice, because one lost increment in a million is invisible at full scale.
func counterCharts(s *summary, timed bool) []chart {
	charts := []chart{boundsChart(s, timed, chart{
		ID: "counter", Title: "The counter between its bounds",
		Caption: "The lower bound counts committed increments. The upper bound adds those in flight or unknown.",
	}, func(s *slot) [3]span { return [3]span{s.bounds, s.good, s.bad} })}
	closeUp := boundsChart(s, timed, chart{
		ID: "counter-close-up", Title: "Each read, less its lower bound",
		Caption: "Below the band, committed increments are missing. Above it, increments that failed or were never sent are counted.",
	}, func(s *slot) [3]span { return [3]span{s.room, s.goodExcess, s.badExcess} })
	if len(closeUp.Layers) > 0 {
		charts = append(charts, closeUp)
	}
	return charts
}

// boundsChart draws what of picks from each slot: the bounds, the reads within them and those outside.
func boundsChart(s *summary, timed bool, c chart, of func(*slot) [3]span) chart {
	var axis span
	for i := range s.usedSlots() {
		for _, part := range of(&s.slots[i]) {
			axis.join(part)
		}
	}
	p := newPlotter(s, timed, c, axis)
	for _, v := range roundValues(p.axis.low, p.axis.high, 5) {
		p.yTick(v, describe.Number(int64(v)))
	}
	p.band("bounds", "allowed", func(s *slot) span { return of(s)[0] })
	p.bars("within", "reads within the bounds", func(s *slot) span { return of(s)[1] })
	p.bars("outside", "reads outside them", func(s *slot) span { return of(s)[2] })
	return p.chart
}
