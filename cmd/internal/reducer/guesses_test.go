package reducer

import (
	"slices"
	"testing"

	"github.com/stampede/stampede/checker"
	"github.com/stampede/stampede/formats"
)

func TestAGuessHasAFarDiscardWithTheWriteBeforeIt(t *testing.T) {
	var ops []formats.Operation
	add := func(op formats.Op, block uint64) formats.Operation {
		ops = append(ops, formats.Operation{Call: formats.Event{ID: uint64(len(ops)), Op: op, Block: block, Count: 1}})
		oneByOne(&ops[len(ops)-1], len(ops)-1)
		return ops[len(ops)-1]
	}
	const far = 1 << 20
	neighbour, victim := add(formats.Write, far), add(formats.Write, 0)
	for i := range uint64(200) {
		add(formats.Write, 2*far+i)
	}
	discard, read := add(formats.Discard, far), add(formats.Read, 0)
	f := newFailure(Run{Ops: ops}, checker.Finding{Witness: []formats.Operation{victim, read}})
	want := []formats.Operation{neighbour, victim, discard, read}
	if !slices.ContainsFunc(f.guesses(), func(guess []formats.Operation) bool { return slices.EqualFunc(guess, want, sameRequest) }) {
		t.Error("no guess has just those four requests")
	}
}
