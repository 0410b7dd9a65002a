package report

import (
	"bytes"
	"cmp"
	"embed"
	"html/template"
	"io"
	"net/url"
	"path/filepath"
	"slices"
	"strings"

	"github.com/stampede/stampede/checker/internal/deaths"
	"github.com/stampede/stampede/checker/internal/describe"
	"github.com/stampede/stampede/checker/internal/result"
	"github.com/stampede/stampede/formats"
)

// maxPageBytes keeps a page small enough to attach to a bug report.
const maxPageBytes = 500 << 10

// maxListed bounds every list on a page whose length a log could choose.
const maxListed = 60

//go:embed page.html page.css
var pageFiles embed.FS

var pages = template.Must(template.New("").Funcs(template.FuncMap{
	"link": url.PathEscape,
}).ParseFS(pageFiles, "page.html", "page.css"))

// Extras are what a page shows beyond its result.
type Extras struct {
	// Index is the file beside the page that lists it, or empty.
	Index    string
	Commands []Command
}

type page struct {
	Log, Verdict, Scope, Index string
	Reasons, NotTested         []string
	Output                     string
	Findings                   []pageFinding
	MoreFindings               int
	Commands                   []pair
	CommandsWarning            string
	Evidence, Facts            []pair
	Map                        *deviceMap
	Charts                     []chart
	Actions                    []actionRow
	MoreActions                int
	// Partial says that the charts end where the log was cut or damaged.
	Partial bool
}

type pageFinding struct {
	Rule, Summary, Times, Damage string
	Notes                        []string
	Output                       string
	// InFlight says that the timeline is only what went on at the time.
	InFlight   bool
	Timeline   timeline
	Neighbours *neighbours
	// Picture goes into a sandboxed frame, apart from the rest of the page. PictureFile is its copy beside the page.
	Picture, PictureFile string
	PicturePixels        int
}

// HTML writes a self-contained page of less than 500 KiB. It reads log to its
// end for the charts, and leaves them out if log is nil.
func HTML(w io.Writer, r result.Result, log formats.Reader, extras Extras) error {
	p := page{Log: name(r.Log), Verdict: name(string(r.Verdict)), Scope: scope(r), Index: extras.Index}
	p.Commands, p.CommandsWarning = commandLines(extras.Commands), commandsWarning
	for _, gap := range firstFew(r.NotTested) {
		p.NotTested = append(p.NotTested, standalone(gap))
	}
	for _, reason := range firstFew(r.Reasons) {
		p.Reasons = append(p.Reasons, strings.Join(paragraph(reason), "\n"))
	}
	p.Output = output(r.Output)
	for _, note := range firstFew(r.Notes) {
		p.Reasons = append(p.Reasons, "Note: "+sentence(note))
	}
	for _, f := range r.Findings[:min(len(r.Findings), maxFindings)] {
		p.Findings = append(p.Findings, newPageFinding(r, f))
	}
	for _, f := range firstFew(r.Evidence) {
		p.Evidence = append(p.Evidence, figure(f))
	}
	for _, a := range asides(r) {
		p.Evidence = append(p.Evidence, pair{a.Name + ", which this contract does not require", a.Value})
	}
	var largest map[formats.Op]uint32
	if log != nil {
		s, whole := summarize(log)
		p.addCharts(r, s)
		p.Partial, largest = !whole && len(p.Charts) > 0, s.usage.largest
	}
	p.Facts = facts(r.Header, largest)
	if len(p.Commands) == 0 && len(r.Header.Command) > 0 {
		p.Facts = slices.Insert(p.Facts, 0, pair{"Recorded by", sentence(commandLine(r.Header.Command))})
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

func (p *page) addCharts(r result.Result, s *summary) {
	timed := !r.Header.Started.IsZero()
	p.Map = newDeviceMap(&s.usage, r)
	p.Actions, p.MoreActions = s.actions.rows(r)
	if r.Model == formats.ModelCounter && !s.unbounded {
		p.Charts = counterCharts(s, timed)
	}
	if c := latencyChart(s, timed, r.Findings[:len(p.Findings)]); c != nil {
		p.Charts = append(p.Charts, *c)
	}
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
	case len(p.NotTested) > 1:
		p.NotTested = p.NotTested[:len(p.NotTested)/2]
	case p.Facts != nil:
		p.Facts = nil
	case p.Map != nil:
		p.Map = nil
	case p.Actions != nil:
		p.Actions = nil
	default:
		return false
	}
	return true
}

func newPageFinding(r result.Result, f result.Finding) pageFinding {
	const maxNotes = 8
	shown := pageFinding{
		Rule: name(f.Rule), Summary: standalone(f.Summary), Times: occurrences(r.Model, f), Timeline: newTimeline(r, f), Neighbours: newNeighbours(r, f),
		Picture: string(f.Page), PicturePixels: pictureHeight(f.Witness),
	}
	shown.Output, shown.InFlight = output(f.Output), f.Note != nil && f.Rule != deaths.RequestLost
	if f.Damage != "" {
		shown.Damage = standalone(f.Damage)
	}
	if f.Picture != "" {
		shown.PictureFile = name(filepath.Base(f.Picture))
	}
	for _, note := range f.Notes[:min(len(f.Notes), maxNotes)] {
		shown.Notes = append(shown.Notes, standalone(note))
	}
	return shown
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
		rows = append(rows, indexRow{name(r.Log), links[i], name(string(r.Verdict)), describe.Text(gist(r), maxNameBytes)})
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
