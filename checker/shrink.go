package checker

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/stampede/stampede/formats"
)

// Shrink returns the witness of one of r's findings as a compressed Arrow log
// of its own, having made sure that it breaks the same rule. o are the options
// that gave r. A witness leaves out the cause, so its header has the setting
// "witness", which keeps it from being replayed.
func Shrink(ctx context.Context, r Result, f Finding, o Options) ([]byte, error) {
	header := r.Header
	header.Model = r.Model
	header.Settings.Witness = f.Rule
	if r.Model == formats.ModelBlock {
		header.Contract = r.Contract
	}
	var log bytes.Buffer
	w, err := formats.NewLogWriter(&log, header)
	if err != nil {
		return nil, err
	}
	events := formats.Events(f.Witness)
	if f.Note != nil {
		events = append(events, *f.Note)
	}
	if err := errors.Join(w.Write(events), w.Close()); err != nil {
		return nil, err
	}
	again := CheckStream(ctx, "witness", bytes.NewReader(log.Bytes()), witnessOptions(o))
	if rules := again.Rules(); !slices.Contains(rules, f.Rule) {
		return nil, fmt.Errorf("the witness of %q does not break that rule by itself (%s, rules %q, reasons %q): keep the whole log, and report this as a fault in Stampede",
			f.Rule, again.Verdict, rules, again.Reasons)
	}
	return log.Bytes(), nil
}

// witnessOptions drops what a witness's own header says.
func witnessOptions(o Options) Options {
	o.Model, o.Contract, o.IndependentKeys, o.OnViolation = "", "", false, nil
	return o
}
