package arrowlog

import (
	"bytes"
	"slices"
	"strings"
	"testing"

	"github.com/apache/arrow/go/v17/arrow"
	"github.com/apache/arrow/go/v17/arrow/ipc"

	"github.com/stampede/stampede/formats/internal/arrowlog/frame"
	"github.com/stampede/stampede/formats/internal/arrowlog/message"
)

func TestForeignAndOversizedLogsAreRefused(t *testing.T) {
	framed := func(content []byte) []byte {
		stored, err := new(frame.Encoder).Encode(content)
		if err != nil {
			t.Fatal(err)
		}
		return stored
	}
	stream := func(version string, fields ...arrow.Field) []byte {
		var content bytes.Buffer
		metadata := arrow.NewMetadata([]string{versionKey}, []string{version})
		if err := ipc.NewWriter(&content, ipc.WithSchema(arrow.NewSchema(fields, &metadata))).Close(); err != nil {
			t.Fatal(err)
		}
		return framed(content.Bytes())
	}
	nested := arrow.PrimitiveTypes.Uint8
	for range message.MaxDepth {
		nested = arrow.ListOf(nested)
	}
	// A header with a checksum flag and no size, then blocks that each repeat one byte 128 Ki times.
	bomb := frame.Magic + "\x04\x38" + strings.Repeat("\x02\x00\x10x", 8192) + "\x01\x00\x00abcd"
	for want, stored := range map[string][]byte{
		"format version 3":   stream("3", arrow.Field{Name: "when", Type: arrow.PrimitiveTypes.Float64}),
		"not a Stampede log": stream("", fieldsOf(1)...),
		"column 1 is not":    stream("1", slices.Concat(fieldsOf(1)[1:], logFields[:1])...),
		"64 fields":          stream("1", slices.Repeat(fieldsOf(1), 5)...),
		"4 levels":           stream("1", arrow.Field{Name: "deep", Type: nested}),
		"limit of 24 MiB":    []byte(bomb),
		"limit of 1 MiB":     framed([]byte("\xff\xff\xff\xff\xff\xff\xff\x7f")),
		"no checksum":        []byte(frame.Magic + "\x00\x38\x01\x00\x00"),
	} {
		if _, err := NewReader(bytes.NewReader(stored)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("want %q, got %v", want, err)
		}
	}
}
