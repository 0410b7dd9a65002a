package block

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/stampede/stampede/checker/internal/block/contract"
	"github.com/stampede/stampede/checker/internal/block/scan"
	"github.com/stampede/stampede/checker/internal/describe"
	"github.com/stampede/stampede/formats"
)

// untested gives the reason why a log without a violation is still no pass. Later reasons tend to follow from earlier ones, so only the first is given.
func (d *decider) untested() []string {
	if reason := cmp.Or(d.unjudged(), d.failedRequests(), d.unfinished(), d.untestedCrashes(), d.untestedActions(), d.untestedSnapshots(), d.incomplete()); reason != "" {
		return []string{reason}
	}
	return nil
}

func (d *decider) unjudged() string {
	switch {
	case d.OutOfMemory:
		return fmt.Sprintf("the log has too many blocks or open requests for the memory limit of %d MiB, so only its start was checked; raise --memory", d.job.MemoryBytes>>20)
	case d.JudgedUntil != contract.Never:
		failed := d.Actions[slices.IndexFunc(d.Actions, func(a scan.Action) bool { return a.End == d.JudgedUntil })]
		return describe.Name(formats.ModelBlock, failed.Call) + " did not succeed, so nothing after it was judged"
	case d.Of(formats.Read).OK == 0:
		return "no read succeeded, so nothing was tested"
	}
	return ""
}

// failedRequests is for a recorder's log. An imported one need not set out to test anything.
func (d *decider) failedRequests() string {
	if d.Failing > 0 {
		return describe.Count(d.Failing, "block") + " with acknowledged data never read again, but too few others read meanwhile to tell lost data from a target that is down; look in the server's log"
	}
	if !d.config.Recorded() {
		return ""
	}
	switch changes := d.changes(); {
	case !d.SawData:
		return "no write was read back, so nothing was tested; see whether the writes failed, or run more operations"
	case d.MostReadsFailed || d.ReadBalance < 0:
		return "most reads failed, in the whole run or after a recovery; a store with checksums reports lost data that way, so look in the server's log"
	case 10*changes.Unknown > 9*changes.Sent:
		return "over nine writes in ten failed, so little was tested; look in the server's log"
	}
	for _, c := range []struct {
		*scan.Outcomes
		noun, skip string
	}{
		{&d.FUAWrites, "write with FUA", "fua"},
		{d.Of(formats.Zero), describe.Noun(formats.Zero), "zero"},
		{d.Of(formats.Discard), describe.Noun(formats.Discard), "discard"},
		{d.Of(formats.Flush), describe.Noun(formats.Flush), "flush"},
		{d.Of(formats.Extents), describe.Noun(formats.Extents), "extents"},
	} {
		if c.OK == 0 && c.Refused > 0 {
			return fmt.Sprintf("no %s ever succeeded, though the target offers it (%s failed, the last with %s); fix the target, or leave the command out with --skip %s",
				c.noun, describe.Number(c.Refused), describe.Value(cmp.Or(c.Code, "an error")), c.skip)
		}
	}
	return ""
}

// unfinished is for a recorder's log that ends without a look at the target.
func (d *decider) unfinished() string {
	// A target that fails half of all reads ends so once in four billion runs.
	const deadAfterReads = 32
	switch down := len(d.Outages) > 0 && d.Outages[len(d.Outages)-1].End == contract.Never; {
	case !d.config.Recorded() || d.Aborted:
	case d.Unanswered > 0:
		return fmt.Sprintf("the log ends with %s unanswered, and with no final read; if the target hung, look in the server's log", describe.Count(d.Unanswered, "request"))
	case down:
		return "the target did not come back after the last crash, so there was no final read"
	case !d.ReadSinceReopening:
		return "no read succeeded after the target was last reopened, so there was no final read"
	case d.FailedSinceRead >= deadAfterReads:
		return fmt.Sprintf("the last %s failed, so there was no final read; look in the server's log", describe.Count(d.FailedSinceRead, "read"))
	}
	return ""
}

func (d *decider) untestedCrashes() string {
	const untested = "so durability was not tested"
	h := &d.config.Header
	switch recovered := d.Outages.EndedBy(contract.Never - 1); {
	case h.Crashes == 0 || len(d.Durable) > 0:
		return ""
	case h.Settings.NoFlush && !h.Device.FUA:
		return "the server offers no flush, so it promises to keep nothing across a crash, and durability cannot be tested; turn its flush on, or test it with --restarts"
	case len(d.Outages) == 0:
		return "the run ended before its first crash, " + untested
	case recovered == 0:
		return "the target did not come back after the crash, " + untested
	case h.Device.WriteCache && d.Of(formats.Flush).OK == 0 && d.FUAWrites.OK == 0:
		return "no flush and no write with FUA succeeded, and without them the target promises nothing, " + untested
	case d.Aborted || recovered < h.Crashes:
		return "the run ended before a durable write was read after a crash, " + untested
	}
	return "no durable write was read after a crash and a recovery, " + untested + "; run longer between crashes"
}

func (d *decider) untestedActions() string {
	done := map[formats.ActionKind]int{}
	for i, g := range d.Groups {
		switch {
		case g.Done == 0:
			return actionName(g) + " never ended, so it was not tested"
		case g.Kind != formats.ActionSnapshot && len(d.Tested[i]) == 0 && d.config.Header.Settings.ReducedFrom == "":
			// A reduced run may need its action only to set the scene.
			return "no write from before or during " + actionName(g) + " was read after it, so it was not tested"
		}
		done[g.Kind]++
	}
	for _, kind := range slices.Sorted(maps.Keys(d.config.Header.Actions)) {
		planned := d.config.Header.Actions[kind]
		switch known := kind == formats.ActionRestart || kind == formats.ActionSnapshot; {
		case known && planned > 0 && done[kind] == 0:
			return fmt.Sprintf("the run ended before its first %s, so none was tested", kind)
		case !known && done[formats.ActionCommand] < planned && len(d.Groups) < scan.MaxGroups-2:
			return fmt.Sprintf("the run ended before each of its commands had run (%d of %d), so not all were tested", done[formats.ActionCommand], planned)
		}
	}
	return ""
}

func (d *decider) untestedSnapshots() string {
	for _, number := range slices.Sorted(maps.Keys(d.Snapshots)) {
		// Reads that a crash left unjudged are no fault of the run's.
		switch s := d.Snapshots[number]; {
		case s.Judged+s.Unjudged == 0:
			return fmt.Sprintf("snapshot %d was never read, so it was not tested", number)
		case len(s.Unread) > 0:
			return fmt.Sprintf("a part of snapshot %d could not be read, so it was not tested in full", number)
		}
	}
	switch h := &d.config.Header; {
	case len(d.Snapshots) == 0:
	case len(d.InSnapshots) == 0:
		return "no snapshot was seen to hold a write, so none was tested; run longer before the snapshots"
	case h.SnapshotHolds != formats.HoldsAcknowledged && h.Device.WriteCache && d.Of(formats.Flush).OK == 0 && d.FUAWrites.OK == 0:
		return "no flush and no write with FUA succeeded, so the snapshots had to hold nothing; allow one of them, or give --snapshot-holds acknowledged"
	}
	return ""
}

// incomplete is for a run that did less than it set out to do.
func (d *decider) incomplete() string {
	h := &d.config.Header
	if !h.Settings.MustComplete {
		return ""
	}
	made := map[formats.ActionKind]int64{}
	for _, g := range d.Groups {
		made[g.Kind] += g.Done
	}
	for _, c := range []struct {
		made    int64
		planned int
		noun    string
	}{
		{int64(d.Outages.EndedBy(contract.Never - 1)), h.Crashes, "crashes"},
		{made[formats.ActionRestart], h.Actions[formats.ActionRestart], "restarts"},
		{made[formats.ActionSnapshot], h.Actions[formats.ActionSnapshot], "snapshots"},
	} {
		if c.made < int64(c.planned) && !d.WoundUp {
			return fmt.Sprintf("the run ended after %d of its %d %s; let it finish, or plan fewer", c.made, c.planned, c.noun)
		}
	}
	switch {
	case h.Workload != "mixed" || d.RacingReads+d.RacingWrites > 0:
		return ""
	case h.Workers == 1:
		return "one worker cannot race, and races are what the mixed workload tests; give more --workers, or --workload basic"
	}
	return "no request raced a write, so concurrency was not tested; run more operations"
}
