package linearize

import (
	"github.com/stampede/stampede/checker/internal/describe"
	"github.com/stampede/stampede/checker/internal/search"
	"github.com/stampede/stampede/formats"
)

// Picture returns porcupine's page of a block's history.
func (h History) Picture() []byte {
	model := h.model()
	model.DescribeOperation = func(input, _ any) string { return input.(*Op).String() }
	model.DescribeState = func(state any) string { return state.(State).String() }
	return search.Picture(model, h.operations())
}

// PictureOfTexts returns porcupine's page of a history with Texts, in the caller's words.
func (h History) PictureOfTexts(operation func(*Op) string, content func(text string) string) []byte {
	model := h.textModel()
	model.DescribeOperation = func(input, _ any) string { return operation(input.(*Op)) }
	model.DescribeState = func(state any) string { return content(state.(string)) }
	return search.Picture(model, h.operations())
}

func (s State) String() string {
	switch s.Holds {
	case Anything:
		return "anything"
	case Old:
		return "earlier content"
	default:
		return describe.Stamp(s.Value)
	}
}

var loggedAs = [...]formats.Op{Read: formats.Read, Write: formats.Write, Discard: formats.Discard, Outage: formats.Crash, CAS: formats.CAS, Append: formats.Append, Mismatch: formats.CAS}

// String words op as an operation on a block.
func (op *Op) String() string {
	logged := formats.Operation{Call: formats.Event{Op: loggedAs[op.Kind], Value: op.Value}, Outcome: formats.Event{Phase: formats.OK}}
	switch {
	case op.Foreign:
		return describe.Noun(formats.Read) + " saw what no one write wrote"
	case op.Kind == Read:
		logged.Outcome.Seen = []formats.Run{{Value: op.Value, Count: 1}}
	case op.Return == Never:
		logged.Outcome.Phase = formats.Unknown
	}
	return describe.Operation(formats.ModelBlock, logged)
}
