package report

import (
	"bytes"
	"cmp"
	"embed"
	"fmt"
	"html/template"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/stampede/stampede/checker/internal/result"
	"github.com/stampede/stampede/formats"
)

// maxPageBytes keeps a page small enough to attach to a bug report.
const maxPageBytes = 500 << 10

// maxListed bounds every list on a page whose length a log could choose.
const maxListed = 40

//go:embed page.html page.css
var pageFiles embed.FS

var pages = template.Must(template.New("").Funcs(template.FuncMap{
	"percent": func(step, steps int) string { return fmt.Sprintf("%.1f%%", 100*float64(step)/float64(steps)) },
	"minus":   func(a, b int) int { return a - b },
}).ParseFS(pageFiles, "page.html", "page.css"))

// Extras are what a page shows beyond its result.
type Extras struct {
	// Index is the file beside the page that lists it, or empty.
	Index    string
	Commands []Command
}

// Command is a command line made from a log, and what it is for.
type Command struct {
	Purpose string
	Words   []string
}

type page struct {
	Log, Verdict, Scope string
	Reasons             []string
	Findings            []pageFinding
	MoreFindings        int
	Evidence, Facts     []pair
	Map                 *deviceMap
	Charts              []chart
	// Partial says that the charts end where the log was cut or damaged.
	Partial bool
}

type pair struct{ Name, Value string }

type pageFinding struct {
	Rule, Summary, Times, Blocks string
	Notes                        []string
	Timeline                     timeline
	// Picture goes into a sandboxed frame, apart from the rest of the page.
	Picture       string
	PicturePixels int
}

// HTML writes a self-contained page of less than 500 KiB. It reads log to its
// end for the charts, and leaves them out if log is nil.
func HTML(w io.Writer, r result.Result, log formats.Reader, extras Extras) error {
	p := page{Log: name(r.Log), Verdict: name(string(r.Verdict)), Scope: scope(r), Facts: facts(r.Header)}
	for _, reason := range firstFew(r.Reasons) {
		p.Reasons = append(p.Reasons, strings.Join(paragraph(reason), "\n"))
	}
	for _, note := range firstFew(r.Notes) {
		p.Reasons = append(p.Reasons, "Note: "+sentence(note))
	}
	for _, f := range r.Findings[:min(len(r.Findings), maxFindings)] {
		p.Findings = append(p.Findings, newPageFinding(r, f))
	}
	for _, f := range firstFew(r.Evidence) {
		p.Evidence = append(p.Evidence, pair{figureLabel(f), number(f.Count)})
	}
	if r.Linearizable != "" && len(r.Findings) == 0 {
		p.Evidence = append(p.Evidence, pair{"linearizable too, which this contract does not require", name(r.Linearizable)})
	}
	if log != nil {
		p.addCharts(r, log)
	}
	for {
		p.MoreFindings = len(r.Findings) - len(p.Findings)
		var b bytes.Buffer
		if err := pages.ExecuteTemplate(&b, "log", p); err != nil {
			return err
		}
		if b.Len() < maxPageBytes || !p.shed() {
			_, err := b.WriteTo(w)
			return err
		}
	}
}

func firstFew[T any](items []T) []T { return items[:min(len(items), maxListed)] }

func (p *page) addCharts(r result.Result, log formats.Reader) {
	s, whole := surveyLog(log)
	timed := !r.Header.Started.IsZero()
	p.Map = newDeviceMap(s, r)
	if r.Model == formats.ModelCounter && !s.unbounded {
		p.Charts = counterCharts(s, timed)
	}
	if c := latencyChart(s, timed, r.Findings[:len(p.Findings)]); c != nil {
		p.Charts = append(p.Charts, *c)
	}
	p.Partial = !whole && len(p.Charts) > 0
}

// shed drops the part of the page that is missed least, and reports whether there was one.
func (p *page) shed() bool {
	for i := range slices.Backward(p.Findings) {
		if p.Findings[i].Picture != "" {
			p.Findings[i].Picture = ""
			return true
		}
	}
	switch {
	case len(p.Reasons) > 1:
		p.Reasons = p.Reasons[:len(p.Reasons)/2]
	case len(p.Findings) > 1:
		p.Findings = p.Findings[:len(p.Findings)-1]
	case p.Facts != nil:
		p.Facts = nil
	case p.Map != nil:
		p.Map = nil
	default:
		return false
	}
	return true
}

func newPageFinding(r result.Result, f result.Finding) pageFinding {
	const maxNotes = 8
	shown := pageFinding{
		Rule: name(f.Rule), Summary: standalone(f.Summary), Blocks: otherBlocks(f), Timeline: newTimeline(r, f.Witness),
		Picture: framed(f.Page), PicturePixels: pictureHeight(f.Witness),
	}
	if f.Count > 1 {
		shown.Times = "first of " + number(f.Count)
	}
	for _, note := range f.Notes[:min(len(f.Notes), maxNotes)] {
		shown.Notes = append(shown.Notes, standalone(note))
	}
	return shown
}

// pictureHeight leaves room for a row for each number up to the highest
// client's or, where that would be too many, for each operation.
func pictureHeight(witness []formats.Operation) (pixels int) {
	const marginPixels, rowPixels, maxRows = 70, 45, 12
	rows := 2
	for _, op := range witness {
		rows = max(rows, int(op.Call.Client)+1)
	}
	if rows > maxRows {
		rows = min(len(witness), maxRows)
	}
	return marginPixels + rowPixels*rows
}

// framed makes porcupine's page wait to be laid out. It sizes each box by
// measuring its text, and a sandboxed frame starts with no size at all.
func framed(picture []byte) string {
	const (
		draw    = "render(data)"
		whenFit = "new ResizeObserver((_, o) => { if (innerWidth) { o.disconnect(); render(data) } }).observe(document.documentElement)"
	)
	last := bytes.LastIndex(picture, []byte(draw))
	if last < 0 {
		return string(picture)
	}
	return string(picture[:last]) + whenFit + string(picture[last+len(draw):])
}

// facts lists what a header says of its run.
func facts(h formats.Header) []pair {
	var all []pair
	add := func(label, text string) {
		if text != "" && text != "0" {
			all = append(all, pair{plain(label, maxValueBytes), sentence(text)})
		}
	}
	add("Command", commandLine(h.Command))
	if !h.Started.IsZero() {
		add("Started", h.Started.UTC().Format(time.DateTime)+" UTC")
	}
	add("Target", h.Target)
	if d := h.Device; d.SizeBytes > 0 {
		add("Device", fmt.Sprintf("%s in sectors of %d bytes, checked in blocks of %d", byteSize(float64(d.SizeBytes)), d.SectorBytes, d.BlockBytes))
		add("Write cache", map[bool]string{true: "volatile", false: "none advertised"}[d.WriteCache])
		add("Connections", fmt.Sprint(d.Connections))
	}
	add("Injected fault", h.Fault)
	add("Workload", h.Workload)
	add("Workers", fmt.Sprint(h.Workers))
	add("Crashes planned", fmt.Sprint(h.Crashes))
	add("Seed", fmt.Sprint(h.Seed))
	add("Kernel", h.Kernel)
	add("Run", h.RunID)
	for _, key := range firstFew(slices.Sorted(maps.Keys(h.Settings))) {
		add(key, name(h.Settings[key]))
	}
	return all
}

type indexPage struct {
	Verdict, Scope string
	Rows           []indexRow
	More           int
}

type indexRow struct{ Log, Link, Verdict, Gist string }

// Index writes a page of less than 500 KiB that lists results, worst first.
// links[i] is the file beside it that holds the page of results[i].
func Index(w io.Writer, results []result.Result, links []string) error {
	var rows []indexRow
	for i, r := range results {
		rows = append(rows, indexRow{name(r.Log), links[i], name(string(r.Verdict)), plain(gist(r), maxNameBytes)})
	}
	slices.SortStableFunc(rows, func(a, b indexRow) int {
		return cmp.Compare(severity(result.Verdict(b.Verdict)), severity(result.Verdict(a.Verdict)))
	})
	p := indexPage{Verdict: string(Worst(results)), Scope: Tally(results), Rows: rows}
	for {
		p.More = len(rows) - len(p.Rows)
		var b bytes.Buffer
		if err := pages.ExecuteTemplate(&b, "index", p); err != nil {
			return err
		}
		if b.Len() < maxPageBytes {
			_, err := b.WriteTo(w)
			return err
		}
		p.Rows = p.Rows[:len(p.Rows)*3/4]
	}
}
