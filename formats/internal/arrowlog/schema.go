// Package arrowlog stores a log's rows as an Arrow IPC stream in checksummed
// zstd frames, one batch to a frame. It knows the columns, their limits and how
// frames follow each other, and nothing of what a row means.
// docs/log-format.md gives the layout.
package arrowlog

import (
	"bytes"
	"errors"
	"fmt"
	"strconv"

	"github.com/apache/arrow/go/v17/arrow"
	"github.com/apache/arrow/go/v17/arrow/ipc"
)

// Version is the newest set of columns.
const Version = 2

// Two phases exist only in the stored log. Each has as its value the number of events before it.
const (
	// phaseBatch opens every batch, so that a missing or repeated frame is noticed where it happens.
	phaseBatch = 254
	// phaseEnd is the closing row.
	phaseEnd = 255
)

const (
	versionKey = "stampede.version"
	headerKey  = "stampede.header"
)

// Texts is the number of text columns: key, data, expect, code and text.
const Texts = 5

// version1Fields is how many of logFields version 1 has.
const version1Fields = 15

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
		return logFields[:version1Fields]
	}
	return logFields
}

func newSchema(header []byte) *arrow.Schema {
	metadata := arrow.NewMetadata([]string{versionKey, headerKey}, []string{strconv.Itoa(Version), string(header)})
	return arrow.NewSchema(logFields, &metadata)
}

// readSchema takes a message that is already bounded. It checks the version first, since a newer log may have any columns.
func readSchema(message []byte) (version int, header []byte, err error) {
	stream, err := ipc.NewReader(bytes.NewReader(message))
	if err != nil {
		return 0, nil, errors.New("its Arrow schema is malformed")
	}
	defer stream.Release()
	schema := stream.Schema()
	text, _ := schema.Metadata().GetValue(versionKey)
	version, err = strconv.Atoi(text)
	switch {
	case err != nil || version < 1:
		return 0, nil, errors.New("it is an Arrow stream, but not a Stampede log")
	case version > Version:
		return 0, nil, fmt.Errorf("it has format version %d, and this Stampede reads up to version %d: upgrade it", version, Version)
	}
	fields := fieldsOf(version)
	if schema.NumFields() != len(fields) {
		return 0, nil, fmt.Errorf("it has %d columns, not %d", schema.NumFields(), len(fields))
	}
	for i, want := range fields {
		if got := schema.Field(i); got.Name != want.Name || !sameLayout(got.Type, want.Type) {
			return 0, nil, fmt.Errorf("column %d is not %s of type %s", i+1, want.Name, want.Type)
		}
	}
	text, _ = schema.Metadata().GetValue(headerKey)
	return version, []byte(text), nil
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
