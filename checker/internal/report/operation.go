package report

import (
	"fmt"
	"math/big"
	"strconv"
	"strings"

	"github.com/stampede/stampede/formats"
)

var verbs = map[formats.Op]string{
	formats.Read: "read", formats.Write: "write", formats.Zero: "write zeroes", formats.Discard: "discard",
	formats.Flush: "flush", formats.Crash: "crash", formats.Recover: "recover", formats.Increment: "increment",
	formats.Insert: "insert", formats.Scan: "scan", formats.CAS: "compare-and-set", formats.Append: "append",
}

// describe says in a few words what was asked and what came back.
func describe(model formats.Model, op formats.Operation) string {
	words := verbs[op.Call.Op]
	switch model {
	case formats.ModelBlock:
		words += blockArguments(op)
	case formats.ModelCounter:
		words += counterArguments(op)
	default:
		words += keyArguments(op)
	}
	outcome := "no reply"
	switch op.Outcome.Phase {
	case formats.OK:
		return words
	case formats.Fail:
		outcome = "failed"
	case formats.Unknown:
		outcome = "unknown"
	}
	if code := detail(op.Outcome).Code; code != "" {
		outcome += ": " + value(code)
	}
	return words + " (" + outcome + ")"
}

func detail(e formats.Event) formats.Detail {
	if e.Detail == nil {
		return formats.Detail{}
	}
	return *e.Detail
}

func value(text string) string {
	if text == "" {
		return `""`
	}
	return plain(text, maxValueBytes)
}

func blockArguments(op formats.Operation) string {
	var words string
	if op.Call.Op == formats.Write {
		words = " " + strconv.FormatUint(op.Call.Value, 10)
	}
	if op.Call.Flags&formats.FUA != 0 {
		words += " with FUA"
	}
	if op.Call.Flags&formats.NoUnmap != 0 {
		words += ", no unmap"
	}
	if len(op.Outcome.Seen) > 0 {
		words += " saw " + seen(op.Outcome.Seen)
	}
	return words
}

func seen(runs []formats.Run) string {
	const maxRuns = 5
	var b strings.Builder
	for i, run := range runs {
		switch {
		case i == maxRuns:
			return b.String() + " ..."
		case run.Count == 0 && i > 0 && runs[i-1].Content == formats.Mixed:
			b.WriteString(" of ")
		case run.Count == 0:
			b.WriteString(" and ")
		case i > 0:
			b.WriteString(", then ")
		}
		b.WriteString(content(run))
	}
	return b.String()
}

func content(run formats.Run) string {
	switch run.Content {
	case formats.Stamped:
		if run.Value == 0 {
			return "zeros"
		}
		return strconv.FormatUint(run.Value, 10)
	case formats.Misplaced:
		return fmt.Sprintf("%d, meant for %+d bytes", run.Value, int64(run.Other))
	case formats.OtherRun:
		return "another run's data" + hashTag(run)
	case formats.Untouched:
		return "its buffer untouched"
	case formats.Mixed:
		return "a mix"
	default:
		if run.Other != 0 && run.Count == 0 {
			return "stray bytes"
		}
		return "garbage" + hashTag(run)
	}
}

// hashTag tells two unrecognised contents apart.
func hashTag(run formats.Run) string {
	if run.Count == 0 {
		return ""
	}
	return fmt.Sprintf(" #%06x", run.Value&0xffffff)
}

func counterArguments(op formats.Operation) string {
	var words string
	switch given := op.Call.Flags&formats.HasValue != 0; {
	case given && op.Call.Op == formats.Insert:
		words = fmt.Sprintf(" of attempt %d", op.Call.Value)
	case given && op.Call.Value != 1:
		words = fmt.Sprintf(" by %d", int64(op.Call.Value))
	}
	if action := detail(op.Call).Text; action != "" {
		words += " [" + plain(action, 2*maxValueBytes) + "]"
	}
	switch {
	case op.Outcome.Flags&formats.HasValue != 0:
		words += fmt.Sprintf(" returned %d", int64(op.Outcome.Value))
	case op.Call.Op == formats.Scan && op.Outcome.Phase == formats.OK:
		words += " saw " + count(len(op.Outcome.Seen), "row")
	}
	if tag := detail(op.Outcome).Data; tag != "" {
		words += " answered " + value(tag)
	}
	return words
}

func keyArguments(op formats.Operation) string {
	asked := detail(op.Call)
	switch {
	case op.Call.Op == formats.CAS:
		return " " + value(asked.Expect) + " to " + value(asked.Data)
	case op.Call.Op != formats.Read:
		return " " + value(asked.Data)
	case op.Outcome.Phase == formats.OK:
		return " saw " + value(detail(op.Outcome).Data)
	}
	return ""
}

// place names the key, or the blocks and their first byte, that a call touched.
func place(h formats.Header, call formats.Event) string {
	if key := detail(call).Key; key != "" {
		return "key " + value(key)
	}
	if call.Count == 0 {
		return ""
	}
	words := fmt.Sprintf("block %d", call.Block)
	if call.Count > 1 {
		words = fmt.Sprintf("blocks %d-%d", call.Block, call.Block+uint64(call.Count)-1)
	}
	if h.Device.BlockBytes <= 0 {
		return words
	}
	offsetBytes := new(big.Int).SetUint64(call.Block)
	offsetBytes.Mul(offsetBytes, big.NewInt(h.Device.BlockBytes))
	return fmt.Sprintf("%s at byte %d (%#x)", words, offsetBytes, offsetBytes)
}
