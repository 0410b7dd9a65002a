package linearize

import (
	"fmt"
	"math"

	"github.com/anishathalye/porcupine"
)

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
)

// Never is the Return of a write that may take effect at any time after its call, or not at all.
const Never = math.MaxInt64

// Op is one operation. Its times are above 0, and no call is at the time of another Op's return.
type Op struct {
	Call, Return int64
	Value        uint64
	// ID and Client only lead back to the log.
	ID     uint64
	Client uint32
	Kind   Kind
	// Foreign marks a read of something that no write wrote, such as garbage or a mix.
	Foreign bool
	// Fresh marks a read of a value that did not exist at the last Outage. Zeros never are.
	Fresh bool
}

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

// Step is the model: whether op is legal in s, and the state after it.
func Step(s State, op *Op) (bool, State) {
	switch {
	case op.Kind == Write:
		return true, State{Value: op.Value}
	case op.Kind == Discard:
		return true, State{Holds: Anything}
	case op.Kind == Outage:
		return true, State{Holds: Old}
	case s.Holds == Value:
		return !op.Foreign && op.Value == s.Value, s
	}
	return s.Holds == Anything || !op.Fresh, s
}

func model(start State) porcupine.Model {
	return porcupine.Model{
		Init: func() any { return start },
		Step: func(state, input, _ any) (bool, any) {
			legal, next := Step(state.(State), input.(*Op))
			if next == state.(State) {
				return legal, state
			}
			return legal, next
		},
		Hash:              func(state any) uint64 { return state.(State).Value },
		DescribeOperation: func(input, _ any) string { return input.(*Op).String() },
		DescribeState:     func(state any) string { return state.(State).String() },
	}
}

func operations(ops []Op) []porcupine.Operation {
	var end int64
	for i := range ops {
		end = max(end, ops[i].Call)
		if ops[i].Return != Never {
			end = max(end, ops[i].Return)
		}
	}
	out := make([]porcupine.Operation, len(ops))
	for i := range ops {
		op := &ops[i]
		out[i] = porcupine.Operation{ClientId: int(op.Client), Input: op, Call: op.Call, Return: min(op.Return, end+1)}
	}
	return out
}

func (s State) String() string {
	switch {
	case s.Holds == Anything:
		return "anything"
	case s.Holds == Old:
		return "earlier content"
	case s.Value == 0:
		return "zeros"
	}
	return fmt.Sprint(s.Value)
}

func (op *Op) String() string {
	text := "crash"
	switch {
	case op.Foreign:
		text = "read what no one write wrote"
	case op.Kind == Read:
		text = "read " + State{Value: op.Value}.String()
	case op.Kind == Write:
		text = "write " + State{Value: op.Value}.String()
	case op.Kind == Discard:
		text = "discard"
	}
	if op.Return == Never {
		text += " (outcome unknown)"
	}
	return text
}
