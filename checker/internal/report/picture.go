package report

import (
	"bytes"
	_ "embed"
	"slices"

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
