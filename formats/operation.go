package formats

// Operation is a call together with its outcome.
type Operation struct {
	Call Event
	// Outcome has a Phase of 0 if the log holds none, which counts as Unknown.
	Outcome Event
	// CallRow and OutcomeRow are the positions of the two events in their log.
	CallRow, OutcomeRow uint64
}
