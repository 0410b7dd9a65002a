package faultlog

import (
	"fmt"

	"github.com/stampede/stampede/formats"
)

// Style is how a cut chooses among the unsynced changes. One that is not known loses all.
type Style string

// The styles.
const (
	LoseAll  Style = "all"
	LoseNone Style = "none"
	// LoseNewest keeps the changes up to some moment.
	LoseNewest Style = "newest"
	// LoseOneFile takes all from one file, and nothing from the others.
	LoseOneFile Style = "one-file"
	// LoseSome decides for each change by itself, and tears some between sectors.
	LoseSome Style = "some"
	// LoseListed takes what Cut.Dropped has, as far as that is unsynced, and nothing else.
	LoseListed Style = "listed"
)

// Cut is a power cut. One that was logged drops the same again: a style that
// draws by the Seed is logged as LoseListed, unless it dropped over MaxDropped pieces.
type Cut struct {
	Style  Style  `json:"style"`
	Seed   uint64 `json:"seed,omitempty"`
	Ending Ending `json:"ending,omitzero"`
	// Dropped is empty if there would be more than MaxDropped.
	Dropped []Piece `json:"dropped,omitempty"`
}

// MaxDropped bounds Cut.Dropped.
const MaxDropped = 4096

// Note is the cut as a row of a log.
func (c Cut) Note() formats.Event { return note(NoteCut, c) }

// Ending is how the last moments before a cut go. A server has most to lose while it waits for a sync.
type Ending struct {
	// After PassSyncs more syncs, all others hang if Stall is set, and fail if Fail is.
	Stall     bool  `json:"stall,omitempty"`
	Fail      bool  `json:"fail,omitempty"`
	PassSyncs int64 `json:"pass_syncs,omitempty"`
	// PassSmall lets the sync of a file pass if another has more to lose, as a map's would before that of its data.
	PassSmall bool `json:"pass_small,omitempty"`
}

// Part is what of a file a Piece is about.
type Part string

// The parts.
const (
	Data Part = "data"
	Size Part = "size"
	Name Part = "name"
)

// Piece takes back the newest unsynced change to a range, to a size or to a name.
// Where two pieces overlap, the two newest are taken back.
type Piece struct {
	File   string `json:"file"`
	Part   Part   `json:"part"`
	Offset int64  `json:"offset,omitempty"`
	Bytes  int64  `json:"bytes,omitempty"`
}

// String is a line of a listing.
func (p Piece) String() string {
	if p.Part == Data {
		return fmt.Sprintf("%d bytes at %d of %q", p.Bytes, p.Offset, p.File)
	}
	return fmt.Sprintf("a change to the %s of %q", p.Part, p.File)
}
