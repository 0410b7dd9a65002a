package device

// FileID tells a file from all others, also in another process. The zero FileID is no file's.
type FileID struct {
	// Boot names the running kernel, to which the numbers belong.
	Boot string
	// On is the device that holds the file, and Inode its number there.
	On, Inode uint64
}

// Spared is a file that a run must not change, such as its log.
type Spared struct {
	ID FileID
	// Reason ends the refusal of a target that holds the file.
	Reason string
}
