package block

import (
	"math"
	"slices"

	"github.com/anishathalye/porcupine"

	"github.com/stampede/stampede/formats"
)

// plainPorcupine says whether a story without crashes is linearizable, sharing no code with the checker.
func plainPorcupine(s story) bool {
	for _, block := range s.blocks {
		var ops []porcupine.Operation
		firsts := []formats.Run{{}}
		for _, a := range s.actions {
			if !a.covers(block) || a.outcome == formats.Fail || !a.changes() && a.outcome != formats.OK {
				continue
			}
			in := registerInput{value: formats.Run{Value: a.value}}
			switch a.op {
			case formats.Read, formats.Extents:
				if in = (registerInput{true, a.saw[block-a.block].plain().head()}); in.value.Content == formats.Unstated {
					continue
				}
				if s.header.Device.Used && s.mayPredate(in.value) && !slices.Contains(firsts, in.value) {
					firsts = append(firsts, in.value)
				}
			case formats.Discard:
				in.value = anything
			default:
			}
			op := porcupine.Operation{Input: in, Call: int64(a.call), Return: int64(a.ret)}
			if a.outcome != formats.OK {
				op.Return = math.MaxInt32
			}
			ops = append(ops, op)
		}
		if s.header.Has(formats.FeatureBase) {
			firsts = content{s.first[block]}.plain()
		}
		if !slices.ContainsFunc(firsts, func(first formats.Run) bool { return porcupine.CheckOperations(register(first), ops) }) {
			return false
		}
	}
	return true
}

type registerInput struct {
	read  bool
	value formats.Run
}

// anything is what a discard leaves.
var anything = formats.Run{Count: 1}

func register(first formats.Run) porcupine.Model {
	return porcupine.Model{
		Init: func() any { return first },
		Step: func(state, in, _ any) (bool, any) {
			op := in.(registerInput)
			if op.read {
				return state == anything || state == op.value, state
			}
			return true, op.value
		},
	}
}

// mayPredate reports whether a piece can have been there before the run.
func (s story) mayPredate(piece formats.Run) bool {
	return piece.Content == formats.Garbage || piece.Content == formats.OtherRun || piece.Content == formats.Base ||
		piece.Content == formats.Stamped && (piece.Value == 0 || s.header.RunID == "")
}
