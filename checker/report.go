package checker

import (
	"io"

	"github.com/stampede/stampede/checker/internal/report"
	"github.com/stampede/stampede/formats"
)

// WriteText explains a result for a terminal. The wording may change: scripts
// should read the Result, or its JSON.
func WriteText(w io.Writer, r Result) error { return report.Text(w, r) }

// WriteBrief is WriteText with only the figures that matter most.
func WriteBrief(w io.Writer, r Result) error { return report.Brief(w, r) }

// Page is what a result's page shows beyond the result.
type Page struct {
	// Index names the file beside the page that lists it, if there is one.
	Index string
	// Commands are shown for pasting into a shell, and marked as coming from the log.
	Commands []Command
}

// Command is a command line: its Words, and the Purpose that it serves.
type Command = report.Command

// WriteCommands writes commands for pasting into a POSIX shell, and marks them as coming from the log.
func WriteCommands(w io.Writer, commands []Command) error {
	return report.Commands(w, commands)
}

// Write writes a self-contained page of less than 500 KiB. It reads log to its end for the
// charts, and leaves them out if log is nil. The page links to each finding's Picture as a file beside it.
func (p Page) Write(w io.Writer, r Result, log formats.Reader) error {
	return report.HTML(w, r, log, report.Extras{Index: p.Index, Commands: p.Commands})
}

// WritePicture writes the Page of one of r's findings under its name, with a link to p's Index.
func (p Page) WritePicture(w io.Writer, r Result, f Finding) error {
	return report.PicturePage(w, r, f, p.Index)
}

// WriteIndex writes a page that lists results, worst first. links[i] names the
// file beside it that holds the page of results[i].
func WriteIndex(w io.Writer, results []Result, links []string) error {
	return report.Index(w, results, links)
}

// WriteJUnit writes one test case for each result. With allowInconclusive, an
// inconclusive result is a skipped test instead of an error.
func WriteJUnit(w io.Writer, results []Result, allowInconclusive bool) error {
	return report.JUnit(w, results, allowInconclusive)
}

// Worst is the verdict of several logs together: Violation, then Invalid, then
// Inconclusive, then Pass. No logs at all are Inconclusive.
func Worst(results []Result) Verdict { return report.Worst(results) }

// Tally counts results by verdict, in one line for people.
func Tally(results []Result) string { return report.Tally(results) }
