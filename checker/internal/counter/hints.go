package counter

import (
	"strings"

	"github.com/stampede/stampede/checker/internal/keyed"
	"github.com/stampede/stampede/formats"
)

// hints name the settings of a run that would explain a finding without a bug in the server.
func hints(broken rule, h formats.Header) []string {
	var notes []string
	isolation := h.Settings.Isolation
	if (broken == lostUpdate || broken == lostWrite) && strings.Contains(h.Workload, "select-update") &&
		(isolation == "read-committed" || isolation == "read-uncommitted") {
		notes = append(notes, "PostgreSQL allows this at "+isolation+": to read and then write needs repeatable-read or a lock.")
	}
	if broken.isLoss() {
		for _, name := range []string{"synchronous_commit", "fsync"} {
			if h.Settings.Facts[name] == "off" {
				notes = append(notes, "The server had "+name+"=off, with which a crash may lose commits.")
			}
		}
	}
	if (broken == failedWriteCommitted || broken == failedInsertCommitted || broken == keyed.Rule) && h.Settings.NotCommitted {
		notes = append(notes, "This depends on --not-committed: check that those errors always mean a rollback, and give those that do not to --unknown.")
	}
	return notes
}
