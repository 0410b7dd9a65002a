package report

import (
	"io"
	"regexp"
	"slices"

	"github.com/stampede/stampede/checker/internal/result"
	"github.com/stampede/stampede/formats"
)

// keyFigure matches the figures of a block log that say how hard it was tested.
var keyFigure = regexp.MustCompile(`^(racing_reads|writes_read_back|failed_reads|crashes|restarts|snapshots|command_\d+_runs|dropped_bytes|injected_.*|.*_verified)$`)

// Brief is Text with only the figures that matter most. Beside a finding none does.
func Brief(w io.Writer, r result.Result) error {
	r.Evidence = slices.DeleteFunc(slices.Clone(r.Evidence), func(f result.Figure) bool {
		return len(r.Findings) > 0 || r.Model == formats.ModelBlock && !keyFigure.MatchString(f.Name)
	})
	return Text(w, r)
}
