package contract

import "github.com/stampede/stampede/formats"

// Rule is the name of a finding. Scripts and fixtures depend on these.
type Rule string

// The rules.
const (
	Lost            Rule = "lost"
	Stale           Rule = "stale"
	Torn            Rule = "torn"
	Misdirected     Rule = "misdirected"
	Corrupt         Rule = "corrupt"
	Unstable        Rule = "unstable"
	NotDurable      Rule = "not-durable"
	WrongBase       Rule = "wrong-base"
	Unreadable      Rule = "unreadable"
	MapRefused      Rule = "map-refused"
	SnapshotLost    Rule = "snapshot-lost"
	SnapshotTorn    Rule = "snapshot-torn"
	SnapshotChanged Rule = "snapshot-changed"
)

// Breach is how a read broke a rule, as far as one pass over the log can tell.
type Breach struct {
	// Rule is its name, unless Name finds a better one.
	Rule Rule
	// Why ends the sentence "client 3 read zeros from block 7, ..." where a witness has no more to say.
	Why string
	// Rank decides which piece of a mixed block is blamed: the highest.
	Rank int
}

// The breaches of the two regular rules.
var (
	ChangedAtRest    = &Breach{Unstable, "which changed with no write to explain it", 1}
	Missed           = &Breach{Lost, "which can no longer have been there", 2}
	MissedAfterCrash = &Breach{NotDurable, "which cannot have survived the crash", 3}
	Mixed            = &Breach{Torn, "but a block must change all at once", 4}
	Foreign          = &Breach{Corrupt, "which no write wrote", 5}
	Misplaced        = &Breach{Misdirected, "which was written to another address", 6}
)

// Circumstances are what a second reading of the log shows about a Violation.
type Circumstances struct {
	// Written says that a write of the value at fault to this block was called
	// before the read returned, and did not fail. Elsewhere says that there was one to another block.
	Written, Elsewhere bool
	// NewerSeen says that another read saw the write that this one missed.
	NewerSeen bool
	// NeedsEarlierRead says that the read is at fault only because of what an earlier one saw.
	NeedsEarlierRead bool
	// AfterSnapshot says that the value was written after the snapshot's command
	// returned, or that an earlier read of the snapshot saw something else.
	AfterSnapshot bool
}

// Name returns the rule under which a violation is reported.
func (s *Settings) Name(v *Violation, c Circumstances) Rule {
	if v.Breach != Missed && v.Breach != MissedAfterCrash && v.Breach != MissedInSnapshot {
		return v.Breach.Rule
	}
	// On a used device that no recorder stamped, any value may be first content.
	phantom := !c.Written && v.Piece.Content == formats.Stamped && v.Piece.Value != 0 && (s.Recorded() || !s.Used())
	switch {
	case phantom && c.Elsewhere:
		return Misdirected
	case phantom:
		return Corrupt
	case c.AfterSnapshot:
		return SnapshotChanged
	case v.Breach == MissedAfterCrash && c.NeedsEarlierRead:
		return Unstable
	case v.Breach == Missed && c.NewerSeen:
		return Stale
	}
	return v.Breach.Rule
}
