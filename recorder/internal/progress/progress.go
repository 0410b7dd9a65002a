// Package progress shows how far a run has got.
package progress

import (
	"fmt"
	"io"
	"strings"
	"time"
)

const (
	drawEvery = 250 * time.Millisecond
	barWidth  = 20
	eraseLine = "\r\x1b[K"
)

// Show draws a bar with the rate and the time left until hide is called, unless
// terminal is nil. The run ends when count reaches ops or after length,
// whichever is set and comes first.
func Show(terminal io.Writer, ops int64, length time.Duration, count func() int64) (hide func()) {
	if terminal == nil {
		return func() {}
	}
	stop, stopped := make(chan struct{}), make(chan struct{})
	// A terminal that cannot be drawn on is no reason to end a run.
	go func() {
		defer close(stopped)
		defer fmt.Fprint(terminal, eraseLine)
		for started, ticks := time.Now(), time.Tick(drawEvery); ; {
			select {
			case <-stop:
				return
			case <-ticks:
			}
			done, elapsed := count(), time.Since(started)
			fmt.Fprint(terminal, eraseLine, line(done, elapsed, max(share(done, ops), share(elapsed, length))))
		}
	}()
	return func() {
		close(stop)
		<-stopped
	}
}

func line(done int64, elapsed time.Duration, fraction float64) string {
	// Outages and the final reads come on top, so the bar is never full.
	fraction = min(fraction, 0.99)
	left := "?"
	if fraction > 0 {
		left = time.Duration(float64(elapsed) * (1 - fraction) / fraction).Round(time.Second).String()
	}
	return fmt.Sprintf("%d operations, %.0f/s %3.0f%% |%-*s| [%v:%s]", done, float64(done)/elapsed.Seconds(), 100*fraction,
		barWidth, strings.Repeat("=", int(fraction*barWidth)), elapsed.Round(time.Second), left)
}

func share[T ~int64](part, whole T) float64 {
	if whole == 0 {
		return 0
	}
	return float64(part) / float64(whole)
}
