package recorder

import (
	"context"
	"io"

	"github.com/stampede/stampede/recorder/internal/agent"
	"github.com/stampede/stampede/recorder/internal/host"
)

// Agent is the far end of Options.Via, and what `stampede-record --agent` does. It
// sends this host's devices what the recorder at the other end of in and out
// asks for, and returns when that link or ctx ends.
func Agent(ctx context.Context, in io.Reader, out io.Writer) error {
	return agent.Serve(ctx, in, out, host.Local{}, nil)
}
