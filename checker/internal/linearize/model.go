package linearize

import "math"

// Kind is what an Op does.
type Kind uint8

// The kinds.
const (
	Read Kind = iota
	Write
	// Discard makes every read legal until the next write.
	Discard
	// Outage leaves some earlier content. Which ones may be left is a matter of
	// durability, not of order, so any read that is not Fresh is legal after it.
	Outage
	// CAS writes Value if it finds Expect. One with an unknown outcome may also have found something else.
	CAS
	// Append adds the text of Value to the register's: see History.Texts.
	Append
	// Mismatch finds any value but Expect, as a compare-and-set that matched nothing does. It is never unknown.
	Mismatch
)

// Never is the Return of a write that may take effect at any time after its call, or not at all.
const Never = math.MaxInt64

// Op is one operation. Its times are above 0, and no call is at the time of another Op's return.
type Op struct {
	Call, Return  int64
	Value, Expect uint64
	// ID and Client only lead back to the log.
	ID     uint64
	Client uint32
	Kind   Kind
	// Foreign marks a read of something that no write wrote, such as garbage or a mix.
	Foreign bool
	// Fresh marks a read of a value that did not exist at the last Outage. Zeros never are.
	Fresh bool
}

// observed returns the value that op found, if it took effect.
func (op *Op) observed() (value uint64, observes bool) {
	if op.Kind == CAS {
		return op.Expect, true
	}
	return op.Value, op.Kind == Read && !op.Foreign
}

// compared returns the value that op found, or found to be absent.
func (op *Op) compared() (value uint64, compares bool) {
	if op.Kind == Mismatch {
		return op.Expect, true
	}
	return op.observed()
}

// changes reports whether op may leave another content than it found.
func (op *Op) changes() bool { return op.Kind != Read && op.Kind != Mismatch }

// stores reports whether op leaves its own Value.
func (op *Op) stores() bool { return op.Kind == Write || op.Kind == CAS }

// Holds says how much is known of a register's content.
type Holds uint8

// A register holds a value, or what a Discard or an Outage left.
const (
	Value Holds = iota
	Anything
	Old
)

// State is a register's content. The zero State holds zeros.
type State struct {
	Value uint64
	Holds Holds
}

// Step is the model: whether op is legal in s, and the state after it. A CAS is a Read and a Write in one step.
func Step(s State, op *Op) (bool, State) {
	switch {
	case op.Kind == Write:
		return true, State{Value: op.Value}
	case op.Kind == Discard:
		return true, State{Holds: Anything}
	case op.Kind == Outage:
		return true, State{Holds: Old}
	case op.Kind == Mismatch:
		return s != State{Value: op.Expect}, s
	case s.Holds == Value:
		return !op.Foreign && op.Value == s.Value, s
	}
	return s.Holds == Anything || !op.Fresh, s
}
