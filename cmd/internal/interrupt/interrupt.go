// Package interrupt says which signals stop a command, the same for both programs.
package interrupt

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/stampede/stampede/recorder"
)

// echoWithin is how soon a further signal is only a copy of the first: timeout(1) sends one to its command, and one to its group.
const echoWithin = 500 * time.Millisecond

// underNohup is decided at the start, since asking for a signal ends its being ignored.
var underNohup = signal.Ignored(syscall.SIGHUP)

// Context ends at the first Ctrl-C, SIGTERM or SIGHUP, so that the command can finish
// properly. A later Ctrl-C or SIGTERM ends the program at once. A later SIGHUP does
// not, because a closing terminal and its shell send one each. Nor does a closed pipe,
// since dying of that would leave a device or a server behind.
func Context(ctx context.Context) (context.Context, context.CancelFunc) {
	signals, ignored := make(chan os.Signal, 1), make(chan os.Signal, 1)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	signal.Notify(ignored, syscall.SIGPIPE)
	if !underNohup {
		signal.Notify(signals, syscall.SIGHUP)
		signal.Notify(ignored, syscall.SIGHUP)
	}
	ctx, cancel := context.WithCancelCause(ctx)
	go func() {
		select {
		case s := <-signals:
			cause := fmt.Errorf("%v signal received: %w", s, context.Canceled)
			// A person may end a soak. A job that was timed out or evicted has not passed.
			if s == os.Interrupt {
				cause = fmt.Errorf("%w: %w", recorder.ErrWindUp, context.Canceled)
			}
			cancel(cause)
			time.Sleep(echoWithin)
		case <-ctx.Done():
			signal.Stop(ignored)
		}
		signal.Stop(signals)
	}()
	return ctx, func() { cancel(nil) }
}
