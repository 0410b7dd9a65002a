// Package progress shows how far a run has got.
package progress

import (
	"fmt"
	"io"
	"time"

	"github.com/schollz/progressbar/v3"
)

const drawEvery = 250 * time.Millisecond

// Show draws a bar with the rate and the time left until hide is called, unless
// terminal is nil. The run ends when count reaches ops or after length,
// whichever is set and comes first.
func Show(terminal io.Writer, ops int64, length time.Duration, count func() int64) (hide func()) {
	if terminal == nil {
		return func() {}
	}
	const steps = 1000
	bar := progressbar.NewOptions(steps, progressbar.OptionSetWriter(terminal), progressbar.OptionSetWidth(20),
		progressbar.OptionSetPredictTime(true), progressbar.OptionClearOnFinish())
	stop, stopped := make(chan struct{}), make(chan struct{})
	// A terminal that cannot be drawn on is no reason to end a run, so the bar's errors are dropped.
	go func() {
		defer close(stopped)
		for started, ticks := time.Now(), time.Tick(drawEvery); ; {
			select {
			case <-stop:
				_ = bar.Finish()
				return
			case <-ticks:
			}
			done, elapsed := count(), time.Since(started)
			bar.Describe(fmt.Sprintf("%d operations, %.0f/s", done, float64(done)/elapsed.Seconds()))
			// Outages and the final reads come on top, and a full bar would vanish.
			_ = bar.Set(min(int(steps*max(share(done, ops), share(elapsed, length))), steps-1))
		}
	}()
	return func() {
		close(stop)
		<-stopped
	}
}

func share[T ~int64](part, whole T) float64 {
	if whole == 0 {
		return 0
	}
	return float64(part) / float64(whole)
}
