package counter

import (
	"strconv"
	"strings"

	"github.com/stampede/stampede/formats"
)

func hasValue(e *formats.Event) bool { return e.Flags&formats.HasValue != 0 }

// amount is what the call of an increment adds, and 0 for any other call.
func amount(call *formats.Event) int64 {
	switch {
	case call.Op != formats.Increment:
		return 0
	case hasValue(call):
		return int64(call.Value)
	}
	return 1
}

var noDetail formats.Detail

// detail gives the texts of e, for reading only. A call may name its counter in
// Key and its action in Text. An outcome may hold a SQLSTATE in Code, a message
// in Text, a command tag in Data, and in Expect the user's reason to expect the error.
func detail(e *formats.Event) *formats.Detail {
	if e.Detail == nil {
		return &noDetail
	}
	return e.Detail
}

// hasOddTag says whether an outcome has a command tag such as "UPDATE 0", which counts other than one row.
func hasOddTag(e *formats.Event) bool {
	tag := detail(e).Data
	space := strings.LastIndexByte(tag, ' ')
	if space < 0 {
		return false
	}
	rows, err := strconv.ParseUint(tag[space+1:], 10, 64)
	return err == nil && rows != 1
}

// foundNoTable says whether an outcome is the error undefined_table. A crash
// that loses commits can lose the young table with them, and no read succeeds again.
func foundNoTable(e *formats.Event) bool {
	return e.Phase != formats.OK && strings.EqualFold(detail(e).Code, "42P01") && detail(e).Expect == ""
}
