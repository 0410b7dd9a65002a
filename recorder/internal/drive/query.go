package drive

import (
	"github.com/stampede/stampede/formats"
	"github.com/stampede/stampede/recorder/internal/journal"
)

// query asks the allocation map. It repeats a query that is refused at once, since the next write may take the cause away.
func (e *Engine) query(clientID int, op Op) {
	for range formats.QueryTries {
		if err := e.sendWhenConnected(clientID, op); err == nil || !formats.RefusesQuery(journal.DetailOf(err).Code) {
			return
		}
	}
}

// shortened leaves all but the first blocks of an answer unstated.
func shortened(answer []formats.Run, blocks int64) []formats.Run {
	var rest uint32
	kept := answer[:0]
	for _, run := range answer {
		count := uint32(min(int64(run.Count), blocks))
		rest, blocks = rest+run.Count-count, blocks-int64(count)
		if run.Count = count; count > 0 {
			kept = append(kept, run)
		}
	}
	if rest == 0 {
		return kept
	}
	return append(kept, formats.Run{Content: formats.Unstated, Count: rest})
}
