package agent

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/stampede/stampede/recorder/internal/device"
)

// Procedure names a call that only some agents take, such as a guest's init. Both of its types travel as JSON.
type Procedure[Arguments, Reply any] string

// None is the arguments or the reply of a Procedure that has none.
type None struct{}

// Handlers are the procedures that an agent takes. Each call runs on a goroutine of its own.
type Handlers map[string]func(ctx context.Context, arguments json.RawMessage) (json.RawMessage, error)

type invocation struct {
	Procedure string
	Arguments json.RawMessage
}

// Call has the agent carry out the procedure.
func (p Procedure[Arguments, Reply]) Call(ctx context.Context, l *Link, arguments Arguments) (reply Reply, err error) {
	encoded, err := json.Marshal(arguments)
	if err != nil {
		return reply, err
	}
	return ask[Reply](ctx, l, jsonFrame(kindInvoke, 0, invocation{string(p), encoded}), nil)
}

// Handle enters the procedure in an agent's handlers.
func (p Procedure[Arguments, Reply]) Handle(h Handlers, work func(context.Context, Arguments) (Reply, error)) {
	h[string(p)] = func(ctx context.Context, encoded json.RawMessage) (json.RawMessage, error) {
		var arguments Arguments
		if err := json.Unmarshal(encoded, &arguments); err != nil {
			return nil, err
		}
		reply, err := work(ctx, arguments)
		if err != nil {
			return nil, err
		}
		return json.Marshal(reply)
	}
}

func (h Handlers) invoke(ctx context.Context, i invocation) (json.RawMessage, error) {
	work, ok := h[i.Procedure]
	if !ok {
		return nil, device.Unusable(fmt.Errorf("this agent has no procedure %.40q", i.Procedure))
	}
	return work(ctx, i.Arguments)
}
