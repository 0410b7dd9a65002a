package volatile

// Style is how a cut chooses among the unsynced changes.
type Style int

// The styles.
const (
	LoseAll Style = iota
	LoseNone
	// LoseNewest keeps the changes up to some moment.
	LoseNewest
	// LoseOneFile takes all from one file, and nothing from the others.
	LoseOneFile
	// LoseSome decides for each change by itself, and tears some between sectors.
	LoseSome
)

// Cut describes a power cut.
type Cut struct {
	Style Style
	Seed  uint64
	// SectorBytes is the unit that is never torn.
	SectorBytes int64
}

// Loss is what a cut took from one file, or from the names in one folder.
type Loss struct {
	// Name is the path from the root. That of a folder ends in a slash.
	Name           string
	Changes, Bytes int64
	NeverSynced    bool
}
