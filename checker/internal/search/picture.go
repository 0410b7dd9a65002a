package search

import (
	"bytes"
	"cmp"
	"fmt"
	"html"
	"slices"
	"time"

	"github.com/anishathalye/porcupine"
)

const (
	// maxPictureOps keeps a page narrow enough to read.
	maxPictureOps = 200
	// maxClientRows is the most rows drawn for clients that do nothing in the witness.
	maxClientRows  = 12
	pictureTimeout = time.Second
)

// Picture returns porcupine's page for a witness, or nil if it is too large to
// draw. The model's descriptions are plain text, and stay text in the page.
func Picture(model porcupine.Model, ops []porcupine.Operation) []byte {
	if len(ops) == 0 || len(ops) > maxPictureOps {
		return nil
	}
	rows, renumbered := intoRows(ops)
	// Each operation carries its original as input, to be described under its real client.
	drawn := porcupine.Model{
		Init: model.Init, Equal: model.Equal, Hash: model.Hash,
		Step: func(state, input, output any) (bool, any) {
			return model.Step(state, input.(porcupine.Operation).Input, output)
		},
		// The page sets this one as text content, and the other two as HTML.
		DescribeOperation: func(input, output any) string {
			op := input.(porcupine.Operation)
			text := fmt.Sprintf("%v -> %v", op.Input, output)
			if model.DescribeOperation != nil {
				text = model.DescribeOperation(op.Input, output)
			}
			if renumbered {
				return fmt.Sprintf("client %d: %s", op.ClientId, text)
			}
			return text
		},
		DescribeState:             escaped(model.DescribeState),
		DescribeOperationMetadata: escaped(model.DescribeOperationMetadata),
	}
	verdict, info := porcupine.CheckOperationsVerbose(drawn, rows, pictureTimeout)
	var page bytes.Buffer
	if verdict == porcupine.Unknown || porcupine.Visualize(drawn, info, &page) != nil {
		return nil
	}
	return page.Bytes()
}

func escaped(describe func(any) string) func(any) string {
	return func(v any) string {
		switch {
		case v == nil:
			return ""
		case describe == nil:
			return html.EscapeString(fmt.Sprint(v))
		}
		return html.EscapeString(describe(v))
	}
}

// intoRows gives each operation a row of the page. Porcupine draws a row for
// every number up to the largest client's, and a client's overlapping
// operations on top of each other; in either case the rows are packed anew.
func intoRows(ops []porcupine.Operation) (rows []porcupine.Operation, renumbered bool) {
	rows = slices.Clone(ops)
	slices.SortStableFunc(rows, func(a, b porcupine.Operation) int { return cmp.Compare(a.Call, b.Call) })
	busyUntil := map[int]int64{}
	for i, op := range rows {
		rows[i].Input = op
		until, seen := busyUntil[op.ClientId]
		renumbered = renumbered || op.ClientId < 0 || op.ClientId >= maxClientRows || seen && op.Call <= until
		busyUntil[op.ClientId] = op.Return
	}
	if !renumbered {
		return rows, false
	}
	var last []porcupine.Operation
	for i, op := range rows {
		row := slices.IndexFunc(last, func(l porcupine.Operation) bool { return l.ClientId == op.ClientId && l.Return < op.Call })
		if row < 0 {
			row, last = len(last), append(last, op)
		}
		last[row], rows[i].ClientId = op, row
	}
	return rows, true
}
