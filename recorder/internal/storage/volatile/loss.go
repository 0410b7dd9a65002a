package volatile

// Loss is what a cut took from one file, or from the names in one folder.
type Loss struct {
	// Name is the path from the root. That of a folder ends in a slash.
	Name           string
	Changes, Bytes int64
	NeverSynced    bool
}
