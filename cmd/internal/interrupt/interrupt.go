// Package interrupt says which signals stop a command, the same for both programs.
package interrupt

import (
	"context"
	"os"
	"os/signal"
	"syscall"
)

// underNohup is decided at the start, since asking for a signal ends its being ignored.
var underNohup = signal.Ignored(syscall.SIGHUP)

// Context ends at the first Ctrl-C, SIGTERM or SIGHUP, so that the command can
// finish properly. A second Ctrl-C or SIGTERM ends the program at once. A second
// SIGHUP does not, because a closing terminal and its shell send one each.
func Context(ctx context.Context) (context.Context, context.CancelFunc) {
	signals, hangups := []os.Signal{os.Interrupt, syscall.SIGTERM}, make(chan os.Signal, 1)
	if !underNohup {
		signals = append(signals, syscall.SIGHUP)
		signal.Notify(hangups, syscall.SIGHUP)
	}
	ctx, stop := signal.NotifyContext(ctx, signals...)
	context.AfterFunc(ctx, stop)
	return ctx, func() {
		stop()
		signal.Stop(hangups)
	}
}
