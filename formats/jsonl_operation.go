package formats

import (
	"encoding/json"
	"math"
	"slices"

	"github.com/stampede/stampede/formats/internal/edn"
	"github.com/stampede/stampede/formats/internal/ignored"
	"github.com/stampede/stampede/formats/internal/jsonl"
)

// MarshalJSON writes o as a line of the short form of JSON Lines, with its ID and rows.
func (o Operation) MarshalJSON() ([]byte, error) {
	line := encodeOperation(&o)
	text, err := json.Marshal(line)
	var back Operation
	if err != nil || back.UnmarshalJSON(text) == nil && sameEvent(&back.Call, &o.Call) && sameEvent(&back.Outcome, &o.Outcome) {
		return text, err
	}
	line.Exact = []*jsonl.Row{encodeRow(&o.Call)}
	if o.Outcome.Phase != 0 {
		line.Exact = append(line.Exact, encodeRow(&o.Outcome))
	}
	return json.Marshal(line)
}

// UnmarshalJSON reads what MarshalJSON wrote.
func (o *Operation) UnmarshalJSON(text []byte) error {
	v, err := new(edn.Parser).ParseJSON(text)
	if err != nil || v.Kind() == edn.Nil {
		return err
	}
	var r edn.Record
	r.Reset(v)
	*o = Operation{}
	d := decoder{version: Version, ignored: new(ignored.Keys)}
	if exact := slices.Collect(r.Peek("exact").Items()); len(exact) > 0 {
		var row edn.Record
		for i, e := range []*Event{&o.Call, &o.Outcome}[:min(len(exact), 2)] {
			row.Reset(exact[i])
			if d.model = ""; row.Peek("block") != nil && row.Uint("count", 1, maxCount) != 0 {
				d.model = ModelBlock
			}
			if *e = d.row(&row); row.Err() != nil {
				return row.Err()
			}
		}
	} else {
		d.model = modelOfLine(&r)
		o.Call, o.Outcome = d.operation(&r)
		o.Call.ID = r.Uint("id", 0, math.MaxUint64)
	}
	if o.Outcome.Phase != 0 {
		o.Outcome.ID, o.Outcome.Op, o.Outcome.Client = o.Call.ID, o.Call.Op, o.Call.Client
		o.Outcome.Block, o.Outcome.Count = o.Call.Block, o.Call.Count
		o.Outcome.Path, o.Outcome.Snapshot = o.Call.Path, o.Call.Snapshot
	}
	rows := slices.Collect(r.Peek("rows").Items())
	for i, row := range []*uint64{&o.CallRow, &o.OutcomeRow}[:min(len(rows), 2)] {
		*row = r.Bits("rows", rows[i])
	}
	return r.Err()
}

// modelOfLine tells the model from one line that encodeOperation wrote.
func modelOfLine(r *edn.Record) Model {
	switch op := decodeOp(r); {
	case op == Increment || op == Insert || op == Scan:
		return ModelCounter
	case r.Peek("key") != nil || op == CAS || op == Append:
		return ModelKV
	case op == Read && r.Peek("block") == nil:
		return ModelCounter
	}
	return ModelBlock
}

// sameEvent leaves out what an outcome only repeats.
func sameEvent(a, b *Event) bool {
	return a.Phase == b.Phase && a.TimeNs == b.TimeNs && a.Value == b.Value && a.Flags == b.Flags &&
		slices.Equal(a.Seen, b.Seen) && textsOf(a) == textsOf(b) &&
		(a.Phase != Call || a.Block == b.Block && a.Count == b.Count && a.Path == b.Path && a.Snapshot == b.Snapshot)
}

func encodeOperation(o *Operation) *jsonl.Operation {
	call, outcome := &o.Call, &o.Outcome
	asked, told := textsOf(call), textsOf(outcome)
	line := &jsonl.Operation{
		Client: call.Client, Op: nameOf(opNames, call.Op), Call: call.TimeNs, Outcome: phaseNames[Unknown],
		Flags: encodeFlags(call.Flags | outcome.Flags), Text: asked.Text, Code: told.Code, Error: told.Text,
		ID: call.ID, Rows: []uint64{o.CallRow}, Seen: encodeSeen(outcome.Seen), Path: call.Path, Snapshot: call.Snapshot,
	}
	if outcome.Phase != 0 {
		line.Return, line.Outcome, line.Rows = &outcome.TimeNs, nameOf(phaseNames, outcome.Phase), append(line.Rows, o.OutcomeRow)
	}
	switch {
	case call.Op == Action:
		line.Kind, line.Command = asked.Key, call.Value
	case call.Count > 0:
		line.Block = &call.Block
		if call.Count > 1 {
			line.Count = call.Count
		}
		if call.Op == Write {
			line.Value = encodeNumber(call.Value, false)
		} else if seen := outcome.Seen; len(seen) == 1 && seen[0] == (Run{Value: seen[0].Value, Count: call.Count}) {
			line.Value, line.Seen = encodeNumber(seen[0].Value, false), nil
		}
	case call.Op == Write || call.Op == CAS || call.Op == Append || call.Op == Read && outcome.Flags&HasValue == 0 && asked.Key+told.Data != "":
		line.Key, line.Expect, line.Value = jsonl.Data(asked.Key), jsonl.Data(asked.Expect), jsonl.Data(asked.Data+told.Data)
		if line.Key == nil {
			line.Key = jsonl.Data("nil")
		}
	default:
		line.Key, line.Generation = jsonl.Data(asked.Key), call.Block
		if call.Flags&HasValue != 0 && call.Op == Insert {
			line.Attempt = encodeNumber(call.Value, true)
		} else if call.Flags&HasValue != 0 {
			line.Amount = encodeNumber(call.Value, true)
		}
		if outcome.Flags&HasValue != 0 {
			line.Value = encodeNumber(outcome.Value, true)
		}
	}
	return line
}
