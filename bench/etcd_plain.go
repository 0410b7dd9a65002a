//go:build linux

package main

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"strconv"

	"github.com/anishathalye/porcupine"
	"github.com/zeebo/xxh3"

	"github.com/stampede/stampede/checker"
	"github.com/stampede/stampede/formats"
)

// history is a file as a user of porcupine would hand it over.
type history struct {
	path    string
	initial string
	keys    [][]porcupine.Operation
}

type request struct {
	op           formats.Op
	data, expect string
	unknown      bool
}

// load helps porcupine as far as is usual: it partitions by key, and leaves out failures and unanswered reads.
func load(path string) (history, error) {
	r, err := formats.Open(path, formats.ReadOptions{})
	if err != nil {
		return history{}, err
	}
	defer r.Close()
	ops, err := formats.Pair(r)
	keys := map[string][]porcupine.Operation{}
	for _, op := range ops {
		asked := detail(op.Call)
		q := &request{op: op.Call.Op, data: bare(asked.Data), expect: bare(asked.Expect), unknown: op.Outcome.Phase != formats.OK}
		end := int64(op.OutcomeRow)
		switch {
		case op.Outcome.Phase == formats.Fail, q.unknown && q.op == formats.Read:
			continue
		case q.unknown:
			end = math.MaxInt64
		case q.op == formats.Read:
			q.data = bare(detail(op.Outcome).Data)
		}
		keys[asked.Key] = append(keys[asked.Key], porcupine.Operation{Input: q, Call: int64(op.CallRow), Return: end})
	}
	h := history{path: path, initial: "nil", keys: slices.Collect(maps.Values(keys))}
	if r.Header().Model == formats.ModelKV {
		h.initial = ""
	}
	return h, err
}

func detail(e formats.Event) formats.Detail { return *cmp.Or(e.Detail, &formats.Detail{}) }

func bare(text string) string {
	if content, err := strconv.Unquote(text); err == nil {
		return content
	}
	return text
}

func (h history) plainVerdict() checker.Verdict {
	model := porcupine.Model{
		Partition: func([]porcupine.Operation) [][]porcupine.Operation { return h.keys },
		Init:      func() any { return h.initial },
		Hash:      func(state any) uint64 { return xxh3.HashString(state.(string)) },
		Step: func(state, input, _ any) (bool, any) {
			switch held, q := state.(string), input.(*request); {
			case q.op == formats.Read:
				return held == q.data, state
			case q.op == formats.Append:
				return true, held + q.data
			case q.op == formats.CAS && held != q.expect:
				return q.unknown, state
			default:
				return true, q.data
			}
		},
	}
	if porcupine.CheckOperations(model, nil) {
		return checker.Pass
	}
	return checker.Violation
}
