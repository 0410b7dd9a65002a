package hunt

import (
	_ "embed" // For the page.
	"html/template"
	"io"
	"time"

	"github.com/stampede/stampede/internal/text"
)

//go:embed page.html
var pageText string

var page = template.Must(template.New("").Funcs(template.FuncMap{
	"counting": counting,
	"line":     func(s string) string { return text.Line(s, 2*maxTitleBytes) },
	"time":     func(seconds float64) time.Duration { return time.Duration(seconds) * time.Second },
}).Parse(pageText))

func writePage(w io.Writer, r *Report) error { return page.Execute(w, r) }

// PairsTried counts the pairs of values that a run with a verdict has had.
func (t *Tried) PairsTried() (pairs int) {
	for _, count := range t.Pairs {
		if count.Runs > count.Undecided {
			pairs++
		}
	}
	// Single values are among them.
	for _, counts := range t.Values {
		for _, runs := range counts {
			pairs -= min(runs, 1)
		}
	}
	return pairs
}

// PairsInAll counts those that there are.
func (t *Tried) PairsInAll() (pairs int) {
	values := 0
	for _, counts := range t.Values {
		pairs, values = pairs+values*len(counts), values+len(counts)
	}
	return pairs
}
