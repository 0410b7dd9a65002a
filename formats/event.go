package formats

// Phase says which moment of an operation an Event records.
type Phase uint8

// The phases. Their numbers are part of the log format.
const (
	// Call is logged before the request goes out.
	Call Phase = 1 + iota
	// OK means that the operation took effect.
	OK
	// Fail means that it certainly had no effect.
	Fail
	// Unknown means that it may take effect at any time after its call, or never.
	Unknown
	// Note is a remark in Detail.Text that belongs to no operation. One that
	// programs read too names its subject in Detail.Key.
	Note
)

// The subjects of a Note.
const (
	// NoteDropped says what a power cut took from the file Detail.Data: Value
	// bytes, of Block changes. Detail.Code is "never-synced" if the file never was.
	NoteDropped = "dropped"
	// NoteInjected says that the storage injected Value faults of the
	// kind Detail.Code since the last such note.
	NoteInjected = "injected"
	// NoteConnected says that Client reached the SQL server Detail.Data.
	NoteConnected = "connected"
	// NoteRetired says that no later call is about a row whose number is below Value.
	NoteRetired = "retired"
)

// CodeMismatch is the Detail.Code of a CAS that failed because it found another
// value than it expected. Under FeatureRegisters that is held against the register.
const CodeMismatch = "mismatch"

// IsMismatch reports whether e is such an outcome.
func (e *Event) IsMismatch() bool {
	return e.Op == CAS && e.Phase == Fail && e.Detail != nil && e.Detail.Code == CodeMismatch
}

// Op is the kind of an operation.
type Op uint8

// The operations. Their numbers are part of the log format.
const (
	// Read returns Seen for blocks, Value for a counter and Detail.Data for a key.
	Read Op = 1 + iota
	// Write stores Value in every block of its range, or Detail.Data in a key.
	Write
	// Zero stores 0 in every block of its range.
	Zero
	// Discard leaves its range undefined.
	Discard
	// Flush makes the writes that returned before its call durable.
	Flush
	// Crash loses whatever is not durable. The outage lasts until a Recover succeeds.
	Crash
	// Recover brings the target back after a Crash.
	Recover
	// Increment adds one to a counter. Its outcome may carry the new total.
	Increment
	// Insert adds a row that holds its attempt's id and the largest number it read plus one.
	Insert
	// Scan lists the rows that Insert added.
	Scan
	// CAS replaces Detail.Expect with Detail.Data.
	CAS
	// Append adds Detail.Data to the end of a key's text.
	Append
	// Action is something that happens to the target under load, and may lose
	// nothing. Its call has the ActionKind in Detail.Key, and in Value which of
	// the run's commands it is. One that takes a snapshot numbers it in Snapshot.
	Action
	// Reopen connects to a Path again, after it went away or was closed for an
	// Action. A Flush after it does not cover the writes before it.
	Reopen
	// Extents asks the allocation map about a range. Seen has zeros where the
	// map says that a read would find them, and is Unstated elsewhere.
	Extents
)

// ActionKind says what an Action does. A checker treats a kind that it does not know as a command.
type ActionKind string

// The kinds of Action.
const (
	ActionCommand  ActionKind = "command"
	ActionRestart  ActionKind = "restart"
	ActionSnapshot ActionKind = "snapshot"
)

// Flags qualify an Event. Their bits are part of the log format.
type Flags uint8

const (
	// FUA on a call asks that the write be durable when it returns.
	FUA Flags = 1 << iota
	// NoUnmap on the call of a Zero asks that its range stay allocated.
	NoUnmap
	// Replied on an Unknown outcome says that the target answered with an
	// error, as opposed to the client giving up or losing its connection.
	Replied
	// Fenced on the OK of a Crash or Action says that the old server is known to be
	// dead, so that no request sent to it can still take effect.
	Fenced
	// HasValue on a counter's event says that Value is meaningful.
	HasValue
	// Aborted on a Note says that the run ended early, for the reason in
	// Detail.Text. Such a log is never a pass.
	Aborted
	// Retry on the call of a Read says that it repeats all or part of one that
	// failed, while the recorder injects no fault.
	Retry
)

// Content classifies what a read found in a block.
type Content uint8

// The contents. Their numbers are part of the log format.
const (
	// Stamped blocks hold the write whose stamp is Value; 0 means zeros.
	Stamped Content = iota
	// Misplaced blocks hold write Value's data for another address. Other is
	// that address minus this one, in bytes, as a two's complement number.
	Misplaced
	// OtherRun blocks hold another run's stamps. Value is a hash of the block.
	OtherRun
	// Garbage blocks hold nothing of this run. Value is a hash of the block.
	// Other, unless it is 0, counts stray bytes: stretches too short to tell
	// which write they are from, among zeros or the other parts of a mix.
	Garbage
	// Untouched blocks still hold the poison put in the buffer before the read.
	Untouched
	// Mixed is one block made of several parts, at least one of them this
	// run's data or poison. Value is a hash of the block. The parts follow it
	// as Runs with a Count of 0; those of kind Garbage and OtherRun have no hash.
	Mixed
	// Base blocks hold what the base image has at their address. Value is 0 if
	// that is zeros, which a write may have put there too, the stamp if it is
	// Anonymous data, and otherwise 1.
	// Base is never a part of a Mixed block.
	Base
	// Unstated blocks are those that an answer to Extents does not call zeros.
	Unstated
	// Undefined blocks are those that such an answer calls a hole whose content may be anything, and may change.
	Undefined
)

// Run describes consecutive blocks of one read that held the same Content.
type Run struct {
	Value   uint64
	Other   uint64
	Count   uint32
	Content Content
}

// Detail holds the texts of the few events that have any.
type Detail struct {
	// Key, Data and Expect belong to imported register and key-value
	// operations. Equal values have equal texts, and a register starts as "nil".
	Key, Data, Expect string
	// Code is the raw error: an errno's name or a SQLSTATE.
	Code string
	// Text is for people: an error message, a SQL action or a note.
	Text string
}

// Event is one row of a log. The order of the rows is the order in which
// things happened; TimeNs never decreases but decides nothing.
//
// An outcome repeats the Op, Client, Path, Snapshot, Block and Count of its
// call. Writers ignore those on an outcome, and readers fill them in.
type Event struct {
	// ID numbers the operations 0, 1, 2... in the order of their calls.
	ID uint64
	// TimeNs is monotonic time since Header.Started.
	TimeNs int64
	// Block and Count give a range in units of Device.BlockBytes. Count is at
	// least 1 for a block log's Read, Write, Zero, Discard and Extents, and otherwise 0.
	Block uint64
	// Value is a write's stamp on its call, or a counter's total on an outcome.
	Value uint64
	// Seen is what a successful block Read found, in order; its counts add up to Count.
	Seen   []Run
	Detail *Detail
	Count  uint32
	Client uint32
	// Path is the index in Header.Paths of the way that a request took.
	Path uint16
	// Snapshot, counted from 1, is the one that an Action takes, or that a Read reads in place of the volume.
	Snapshot uint16
	Phase    Phase
	Op       Op
	Flags    Flags
}
