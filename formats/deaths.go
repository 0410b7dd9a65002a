package formats

// FeatureDeaths says that the log notes each end of its server, each bug that its guest's
// kernel reported, and a request that was given up on. An Aborted note has a title in Detail.Data.
const FeatureDeaths Feature = "deaths"

// The subjects of a Note that FeatureDeaths permits. Each has in Detail.Data a title that is the same
// from run to run, and may have in Detail.Text the last output, of several lines.
const (
	// NoteEnded says that the server, or one of its processes, ended. Detail.Code is an Ending.
	NoteEnded = "ended"
	// NoteKernelBug says that the guest's console showed an oops, a warning or the like.
	NoteKernelBug = "kernel-bug"
	// NoteUnanswered says that the recorder gave up on the oldest call without an outcome,
	// after Value nanoseconds in which no action ran and no fault was on.
	NoteUnanswered = "unanswered"
)

// Ending says what lay behind the end of a server.
type Ending string

// The endings.
const (
	// EndedByCrash and EndedByStop are the run's own doing, and EndedByCommand that of one of its commands.
	EndedByCrash   Ending = "crash"
	EndedByStop    Ending = "stop"
	EndedByCommand Ending = "command"
	// EndedAfterError is an abort, a panic, SIGBUS or an exit that followed an injected error.
	EndedAfterError Ending = "after-error"
	// EndedByBug is any other fatal signal, panic or sanitizer's report.
	EndedByBug Ending = "bug"
	// EndedUnasked is any other end.
	EndedUnasked Ending = "unasked"
)

// These are the Detail.Code of a Note without a subject.
const (
	// RunStopped, on an Aborted note, says that the run was told to stop, as it is after a violation.
	RunStopped = "stopped"
	// RunWoundUp says that the user had the run skip to its final reads.
	RunWoundUp = "wound-up"
)
