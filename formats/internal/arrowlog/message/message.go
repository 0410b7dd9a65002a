// Package message splits an Arrow IPC stream into messages and bounds every
// length in them, because Arrow allocates from those lengths unchecked.
//
// The slot numbers are those of Message.fbs and Schema.fbs in the Arrow format.
package message

import (
	"encoding/binary"
	"errors"
	"fmt"
	"iter"

	flatbuffers "github.com/google/flatbuffers/go"
)

// Limits on the metadata of one message.
const (
	MaxMetadataBytes = 1 << 20
	MaxFields        = 64
	MaxDepth         = 4
	maxKeyValues     = 16
)

// Kind tells messages apart.
type Kind uint8

// The kinds that a log may hold.
const (
	End    Kind = 0
	Schema Kind = 1
	Batch  Kind = 3
)

// Message is one message, as slices of its stream.
type Message struct {
	Kind Kind
	// Rows, Nulls and Buffers belong to a Batch. Nulls says that some column has one.
	Rows    int64
	Nulls   bool
	Buffers [][]byte
}

const (
	continuation = 0xffffffff
	prefixBytes  = 8

	messageKind, messageHeader, messageBodyLength          = 1, 2, 3
	schemaEndianness, schemaFields, schemaMetadata         = 0, 1, 2
	fieldName, fieldTypeKind, fieldChildren, fieldMetadata = 0, 2, 5, 6
	batchRows, batchNodes, batchBuffers, batchCompression  = 0, 1, 2, 3

	// typeUnion is the one type with a vector of its own to allocate.
	typeUnion = 14
	// A batch lists its columns and its buffers as pairs of 64-bit numbers.
	pairBytes = 16
)

var errMalformed = errors.New("its Arrow message is malformed")

// Next returns the first message in stream, and what follows it.
func Next(stream []byte) (m Message, rest []byte, err error) {
	// Flatbuffers reports an offset that points outside the message by panicking.
	defer func() {
		if recover() != nil {
			err = errMalformed
		}
	}()
	if len(stream) < prefixBytes || binary.LittleEndian.Uint32(stream) != continuation {
		return m, nil, errors.New("it does not hold an Arrow IPC stream")
	}
	size, rest := int64(binary.LittleEndian.Uint32(stream[4:])), stream[prefixBytes:]
	switch {
	case size == 0:
		return Message{Kind: End}, rest, nil
	case size > MaxMetadataBytes:
		return m, nil, fmt.Errorf("its Arrow metadata is over the limit of %d MiB", MaxMetadataBytes>>20)
	case size > int64(len(rest)):
		return m, nil, errMalformed
	}
	metadata, rest := rest[:size:size], rest[size:]
	root := table{flatbuffers.Table{Bytes: metadata, Pos: flatbuffers.GetUOffsetT(metadata)}}
	if size = root.GetInt64Slot(slot(messageBodyLength), 0); size < 0 || size > int64(len(rest)) || !root.has(messageHeader) {
		return m, nil, errMalformed
	}
	body, rest := rest[:size:size], rest[size:]
	header := root.at(root.Pos + root.offset(messageHeader))
	switch m.Kind = Kind(root.GetByteSlot(slot(messageKind), 0)); m.Kind {
	case Schema:
		err = checkSchema(header)
	case Batch:
		err = m.readBatch(header, body)
	default:
		err = fmt.Errorf("it holds an Arrow message of type %d, which logs do not use", m.Kind)
	}
	return m, rest, err
}

func checkSchema(schema table) error {
	if schema.GetInt16Slot(slot(schemaEndianness), 0) != 0 {
		return errors.New("its Arrow schema is not little-endian")
	}
	if _, n := schema.vector(schemaMetadata); n > maxKeyValues {
		return fmt.Errorf("its Arrow schema has over %d metadata keys", maxKeyValues)
	}
	left := MaxFields
	return checkFields(schema, schemaFields, 1, &left)
}

// checkFields counts the fields as they are reached, since a flatbuffer may share or loop them.
func checkFields(parent table, vectorSlot, depth int, left *int) error {
	start, n := parent.vector(vectorSlot)
	if *left -= n; *left < 0 || n > 0 && depth > MaxDepth {
		return fmt.Errorf("its Arrow schema is over the limit of %d fields or %d levels", MaxFields, MaxDepth)
	}
	for i := range n {
		field := parent.at(start + flatbuffers.UOffsetT(i)*flatbuffers.SizeUOffsetT)
		kind := field.GetByteSlot(slot(fieldTypeKind), 0)
		_, nameBytes := field.vector(fieldName)
		if _, keys := field.vector(fieldMetadata); keys > 0 || nameBytes > 255 || kind == typeUnion {
			return errors.New("its Arrow schema is not that of a log")
		}
		if err := checkFields(field, fieldChildren, depth+1, left); err != nil {
			return err
		}
	}
	return nil
}

// readBatch makes sure that the buffers add up to no more than the body, so that none can be counted twice.
func (m *Message) readBatch(batch table, body []byte) error {
	if batch.has(batchCompression) {
		return errors.New("it uses Arrow's own buffer compression, which logs do not")
	}
	m.Rows = batch.GetInt64Slot(slot(batchRows), 0)
	for _, nulls := range batch.pairs(batchNodes) {
		m.Nulls = m.Nulls || nulls != 0
	}
	left := int64(len(body))
	for offset, length := range batch.pairs(batchBuffers) {
		if offset < 0 || length < 0 || length > left || offset > int64(len(body))-length {
			return errMalformed
		}
		left -= length
		m.Buffers = append(m.Buffers, body[offset:offset+length:offset+length])
	}
	return nil
}

type table struct{ flatbuffers.Table }

func slot(n int) flatbuffers.VOffsetT { return flatbuffers.VOffsetT(4 + 2*n) }

func (t table) offset(n int) flatbuffers.UOffsetT { return flatbuffers.UOffsetT(t.Offset(slot(n))) }

func (t table) has(n int) bool { return t.offset(n) != 0 }

func (t table) at(pointer flatbuffers.UOffsetT) table {
	return table{flatbuffers.Table{Bytes: t.Bytes, Pos: t.Indirect(pointer)}}
}

func (t table) vector(n int) (start flatbuffers.UOffsetT, length int) {
	if !t.has(n) {
		return 0, 0
	}
	return t.Vector(t.offset(n)), t.VectorLen(t.offset(n))
}

func (t table) pairs(n int) iter.Seq2[int64, int64] {
	return func(yield func(int64, int64) bool) {
		at, length := t.vector(n)
		for ; length > 0 && yield(t.GetInt64(at), t.GetInt64(at+8)); length-- {
			at += pairBytes
		}
	}
}
