package block

import (
	"fmt"
	"strings"

	"github.com/stampede/stampede/checker/internal/result"
	"github.com/stampede/stampede/formats"
)

var singular = strings.NewReplacer(
	"reads", "read", "writes", "write", "discards", "discard", "flushes", "flush", "crashes", "crash", "blocks", "block", " were ", " was ")

// evidence lists what the verdict rests on. The figures that every run should have are there even if they are 0.
func (d *decider) evidence() (figures []result.Figure) {
	always := func(name, label string, count, of int64) {
		if count == 1 {
			label = singular.Replace(label)
		}
		figures = append(figures, result.Figure{Name: name, Label: label, Count: count, Of: of})
	}
	ifAny := func(name, label string, count, of int64) {
		if count > 0 {
			always(name, label, count, of)
		}
	}
	n := &d.commands
	changes := d.changes()
	always("reads", "reads", n[formats.Read], 0)
	always("writes", "writes", n[formats.Write], 0)
	ifAny("fua_writes", "of them with FUA", d.fua, 0)
	ifAny("zeroes", "write-zeroes", n[formats.Zero], 0)
	ifAny("discards", "discards", n[formats.Discard], 0)
	ifAny("flushes", "flushes", n[formats.Flush], 0)
	ifAny("failed_flushes", "of them did not succeed", d.failedFlushes, n[formats.Flush])
	ifAny("crashes", "crashes", n[formats.Crash], 0)
	ifAny("failed_reads", "reads did not succeed", n[formats.Read]-d.reads, n[formats.Read])
	ifAny("unknown_writes", "writes may or may not have taken effect", d.unknown, changes)
	always("racing_reads", "reads raced a write", d.racingReads, d.reads)
	always("racing_writes", "writes raced another", d.racingWrites, changes)
	always("writes_read_back", "writes were read back", d.writesReadBack, n[formats.Write])
	ifAny("blocks_unconstrained", "blocks read could have held anything", d.blocksUnconstrained, d.blocksRead)
	ifAny("tears", "blocks read were torn in a race, which the contract allows", d.tears, 0)
	if d.terms.header.Crashes > 0 {
		always("durable_writes_verified", "durable writes were verified across a crash", d.verified.size(), 0)
	}
	return figures
}

func (c *census) changes() int64 {
	return c.commands[formats.Write] + c.commands[formats.Zero] + c.commands[formats.Discard]
}

// gaps are the reasons why a log without a violation still proves nothing.
func (d *decider) gaps() []string {
	switch {
	case d.outOfRoom:
		return []string{fmt.Sprintf("the log has too many blocks or open requests for the memory limit of %d MiB, so only its start was checked; raise --memory", d.job.MemoryBytes>>20)}
	case d.reads == 0:
		return []string{"no read succeeded, so nothing was tested"}
	case d.terms.recorded() && !d.sawAWrite:
		return []string{"no write was read back, so nothing was tested; see whether the writes failed, or run more operations"}
	case d.terms.recorded() && (d.unreadable || d.readBalance < 0):
		return []string{"most reads failed, in the whole run or after a recovery; a store with checksums reports lost data that way, so look in the server's log"}
	case d.terms.recorded() && 10*d.unknown > 9*d.changes():
		return []string{"over nine writes in ten failed, so little was tested; look in the server's log"}
	case d.terms.header.Crashes > 0 && len(d.verified) == 0:
		return []string{"no durable write was read after a crash and a recovery, so durability was not tested; run longer between crashes"}
	}
	return nil
}
