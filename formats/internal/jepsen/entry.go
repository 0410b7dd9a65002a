// Package jepsen splits the files that Jepsen and its relatives write into
// entries. It knows their syntax, and nothing of what an entry means.
package jepsen

import (
	"errors"
	"fmt"

	"github.com/stampede/stampede/formats/internal/edn"
)

// MaxEntryBytes bounds one entry, and one line of a text log.
const MaxEntryBytes = 4 << 20

// ErrUnclosed says that the file ends between two entries of a vector or list.
var ErrUnclosed = errors.New("the history has no closing bracket")

var errTooLong = fmt.Errorf("over the limit of %d MiB for one entry", MaxEntryBytes>>20)

// Entry is the invocation or completion of an operation. A part that the file
// does not give is nil. An Entry is valid only during the call that receives it.
type Entry struct {
	Process, Type, F, Key, Value, Error edn.Value
	// Fields has the rest of a map, and is nil for a line of a text log.
	Fields *edn.Record
	// Remark is set, and nothing else, for a line of a text log from a logger that prints no operations.
	Remark string
}

// Position is a place in a file, counted from 1 and in bytes.
type Position struct{ Line, Column int }

func (p Position) wrap(err error) error {
	if p.Column <= 2 {
		return fmt.Errorf("line %d: %w", p.Line, err)
	}
	return fmt.Errorf("line %d, column %d: %w", p.Line, p.Column, err)
}
