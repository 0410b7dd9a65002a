package formats

import (
	"encoding/json"
	"errors"
	"fmt"
	"strconv"

	"github.com/apache/arrow/go/v17/arrow"
)

// Two phases exist only in the stored log. Each has as its value the number of events before it.
const (
	// phaseBatch opens every batch, so that a missing or repeated frame is noticed where it happens.
	phaseBatch Phase = 254
	// phaseEnd is the closing row.
	phaseEnd Phase = 255
)

const (
	versionKey = "stampede.version"
	headerKey  = "stampede.header"
)

// The positions of logFields.
const (
	columnPhase = iota
	columnOp
	columnFlags
	columnDelay
	columnClient
	columnBack
	columnBlock
	columnCount
	columnValue
	columnSeen
	columnFirstText
)

const textColumns = 5

// Version 2 adds these after the texts.
const (
	columnPath = columnFirstText + textColumns + iota
	columnSnapshot
)

// texts lists the fields of d in the order of their columns.
func (d *Detail) texts() [textColumns]*string {
	return [...]*string{&d.Key, &d.Data, &d.Expect, &d.Code, &d.Text}
}

var runType = arrow.StructOf(
	arrow.Field{Name: "content", Type: arrow.PrimitiveTypes.Uint8},
	arrow.Field{Name: "count", Type: arrow.PrimitiveTypes.Uint32},
	arrow.Field{Name: "value", Type: arrow.PrimitiveTypes.Uint64},
	arrow.Field{Name: "other", Type: arrow.PrimitiveTypes.Uint64},
)

var logFields = []arrow.Field{
	{Name: "phase", Type: arrow.PrimitiveTypes.Uint8},
	{Name: "op", Type: arrow.PrimitiveTypes.Uint8},
	{Name: "flags", Type: arrow.PrimitiveTypes.Uint8},
	{Name: "delay_ns", Type: arrow.PrimitiveTypes.Int64},
	{Name: "client", Type: arrow.PrimitiveTypes.Uint32},
	{Name: "back", Type: arrow.PrimitiveTypes.Uint64},
	{Name: "block", Type: arrow.PrimitiveTypes.Uint64},
	{Name: "count", Type: arrow.PrimitiveTypes.Uint32},
	{Name: "value", Type: arrow.PrimitiveTypes.Uint64},
	{Name: "seen", Type: arrow.ListOf(runType)},
	{Name: "key", Type: arrow.BinaryTypes.String},
	{Name: "data", Type: arrow.BinaryTypes.String},
	{Name: "expect", Type: arrow.BinaryTypes.String},
	{Name: "code", Type: arrow.BinaryTypes.String},
	{Name: "text", Type: arrow.BinaryTypes.String},
	{Name: "path", Type: arrow.PrimitiveTypes.Uint16},
	{Name: "snapshot", Type: arrow.PrimitiveTypes.Uint16},
}

func fieldsOf(version int) []arrow.Field {
	if version == 1 {
		return logFields[:columnPath]
	}
	return logFields
}

func logSchema(h Header) (*arrow.Schema, error) {
	header, err := json.Marshal(h)
	if err != nil {
		return nil, err
	}
	metadata := arrow.NewMetadata([]string{versionKey, headerKey}, []string{strconv.Itoa(h.version()), string(header)})
	return arrow.NewSchema(fieldsOf(h.version()), &metadata), nil
}

// schemaHeader checks the version first, since a newer log may have any columns.
func schemaHeader(schema *arrow.Schema) (h Header, err error) {
	text, _ := schema.Metadata().GetValue(versionKey)
	version, err := strconv.Atoi(text)
	switch {
	case err != nil || version < 1:
		return h, errors.New("it is an Arrow stream, but not a Stampede log")
	case version > Version:
		return h, fmt.Errorf("it has format version %d, and this Stampede reads up to version %d: upgrade it", version, Version)
	}
	fields := fieldsOf(version)
	if schema.NumFields() != len(fields) {
		return h, fmt.Errorf("it has %d columns, not %d", schema.NumFields(), len(fields))
	}
	for i, want := range fields {
		if got := schema.Field(i); got.Name != want.Name || !sameLayout(got.Type, want.Type) {
			return h, fmt.Errorf("column %d is not %s of type %s", i+1, want.Name, want.Type)
		}
	}
	text, _ = schema.Metadata().GetValue(headerKey)
	if err := json.Unmarshal([]byte(text), &h); err != nil {
		return h, fmt.Errorf("its header is malformed: %.200s", err.Error())
	}
	return h, nil
}

// sameLayout ignores whether a field may be null, where Arrow libraries differ in their defaults.
func sameLayout(got, want arrow.DataType) bool {
	nested, isNested := want.(arrow.NestedType)
	if got.ID() != want.ID() || !isNested {
		return got.ID() == want.ID()
	}
	other, ok := got.(arrow.NestedType)
	if !ok || other.NumFields() != nested.NumFields() {
		return false
	}
	for i, field := range nested.Fields() {
		if f := other.Fields()[i]; !sameLayout(f.Type, field.Type) || want.ID() == arrow.STRUCT && f.Name != field.Name {
			return false
		}
	}
	return true
}
