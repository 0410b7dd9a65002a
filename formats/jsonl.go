package formats

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/stampede/stampede/formats/internal/edn"
	"github.com/stampede/stampede/formats/internal/ignored"
	"github.com/stampede/stampede/formats/internal/jsonl"
)

// longForm is the value of "form" that announces a row a line.
const longForm = "long"

// headerLine opens the long form, and may open the short one.
type headerLine struct {
	Form    string `json:"form"`
	Version int    `json:"version"`
	Header  Header `json:"header"`
}

// longStart is how NewJSONWriter begins, by which a header that was cut short is known.
const longStart = `{"form":"` + longForm + `"`

func readJSONLines(t *textInput, o ReadOptions) (Reader, error) {
	lines := jsonl.NewLines(t, t.start.Line)
	line, err := lines.Next()
	if err != nil {
		return nil, jsonl.OnLine(lines.Number, err)
	}
	r, err := lines.Parse(line)
	if err != nil && !lines.Ended && bytes.HasPrefix(line, []byte(longStart)) {
		return nil, fmt.Errorf("%w inside its header", ErrCut)
	} else if err != nil {
		return nil, jsonl.OnLine(lines.Number, err)
	}
	short := &shortHistory{lines: lines, asked: o.Model}
	short.ignored.Lenient = o.IgnoreUnknownKeys
	if r.Peek("header") != nil && r.Peek("op") == nil {
		var h headerLine
		if err := h.decode(line, r, &short.ignored); err != nil {
			return nil, jsonl.OnLine(lines.Number, err)
		}
		if h.Form == longForm {
			return newRowReader(lines, h.Header, &short.ignored)
		}
		short.header, short.cacheStated, line = h.Header, statesCache(r), nil
	}
	if err := t.hold(); err != nil {
		return nil, err
	}
	log, err := short.read(line)
	if err != nil {
		return nil, errors.Join(err, short.waiting.Close(), short.sorter.Close())
	}
	return log, nil
}

func (h *headerLine) decode(line []byte, r *edn.Record, keys *ignored.Keys) error {
	// The version comes first, since a newer header may have any shape.
	if version := r.Uint("version", Version, 1<<31); version > Version {
		return fmt.Errorf("it has format version %d, and this Stampede reads up to version %d: upgrade it", version, Version)
	}
	if err := json.Unmarshal(line, h); err != nil {
		return fmt.Errorf("the header is malformed: %.200s", err.Error())
	}
	if form := r.Get("form"); form.Given() {
		forms := []string{"short", longForm}
		h.Form = forms[r.Choice("form", form, forms)]
	}
	var header edn.Record
	header.Reset(r.Peek("header"))
	h.Header.Model, h.Header.Contract = Model(header.Get("model").Name()), Contract(header.Get("contract").Name())
	h.Header.SnapshotHolds = Holds(header.Peek("snapshot_holds").Name())
	for i, f := range h.Header.Features {
		h.Header.Features[i] = Feature(strings.ToLower(string(f)))
	}
	for name := range r.Unread() {
		if slices.Contains([]string{"model", "contract", "device", "settings", "snapshot_holds"}, name) {
			r.Failf(`%q would be ignored: put it inside "header"`, name)
		}
		keys.Add(name)
	}
	return cmp.Or(r.Err(), header.Err(), checkHeaderKeys(&h.Header, r.Peek("header"), keys, h.Form == longForm))
}

// statesCache tells a header that denies a write cache from one that does not mention it.
func statesCache(line *edn.Record) bool {
	var r edn.Record
	r.Reset(line.Peek("header"))
	r.Reset(r.Peek("device"))
	return r.Peek("write_cache").Given()
}
