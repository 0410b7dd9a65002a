package report

import (
	"bytes"
	_ "embed"
	"html"
	"io"
	"slices"

	"github.com/stampede/stampede/checker/internal/result"
	"github.com/stampede/stampede/formats"
)

//go:embed picture.js
var pictureScript []byte

// Picture makes porcupine's page work in a sandboxed frame, by keyboard and in the dark.
func Picture(page []byte) []byte {
	// The page draws itself last, so no text from a log can come after this.
	const draw = "render(data)"
	last := bytes.LastIndex(page, []byte(draw))
	if last < 0 {
		return page
	}
	return slices.Concat(page[:last], pictureScript, page[last+len(draw):])
}

// PicturePage writes a finding's picture as a page of its own. index is the report beside it, or empty.
func PicturePage(w io.Writer, r result.Result, f result.Finding, index string) error {
	title := name(f.Rule) + " in " + name(r.Log)
	var body bytes.Buffer
	body.WriteString("<body>")
	if err := pages.ExecuteTemplate(&body, "picture", struct{ Index, Title, Summary string }{index, title, standalone(f.Summary)}); err != nil {
		return err
	}
	// Both marks come before any text from the log.
	page := bytes.Replace(f.Page, []byte("<body>"), body.Bytes(), 1)
	_, err := w.Write(bytes.Replace(page, []byte("<title>Porcupine"), []byte("<title>"+html.EscapeString(title)), 1))
	return err
}

// pictureHeight leaves room for a row for each number up to the highest
// client's or, where that would be too many, for each operation.
func pictureHeight(witness []formats.Operation) (pixels int) {
	const marginPixels, rowPixels, maxRows = 170, 35, 12
	rows := 2
	for _, op := range witness {
		rows = max(rows, int(op.Call.Client)+1)
	}
	if rows > maxRows {
		rows = min(len(witness), maxRows)
	}
	return marginPixels + rowPixels*rows
}
