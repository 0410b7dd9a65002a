package disk

import (
	"fmt"
	"strings"
	"text/tabwriter"
)

// FaultInfo describes one fault to a user.
type FaultInfo struct {
	Name string
	// Kind is the family of real bugs that it belongs to.
	Kind    string
	Summary string
	// Defaults lists the parameters that it takes, as ParseFault reads them.
	Defaults string
}

// The kinds of fault.
const (
	kindPlain      = "plain"
	kindRMW        = "read-modify-write"
	kindCold       = "first touch"
	kindAddress    = "offset or buffer"
	kindZero       = "zeroes and discard"
	kindOld        = "old data"
	kindIdle       = "idle"
	kindDurability = "durability"
	kindHarmless   = "harmless"
)

type model struct {
	FaultInfo
	wrap func(in *injector, below layer) layer
}

var catalog = []model{
	{FaultInfo{"lost-write", kindPlain, "a write is acknowledged and never submitted", "rate=32"}, lostWrite},
	{FaultInfo{"stale-read", kindPlain, "a write fails to invalidate the read cache", "chunk=4KiB,rate=16"}, staleRead},
	{FaultInfo{"torn-write", kindPlain, "a short write is taken for a whole one", "rate=32"}, tornWrite},
	{FaultInfo{"write-error", kindHarmless, "a write fails with EIO, which is not a violation", "rate=32"}, writeError},

	{FaultInfo{"rmw-race", kindRMW, "partial writes rewrite their chunk without a lock", "chunk=4KiB,window=20us,rate=1"}, rmwRace},
	{FaultInfo{"rmw-bypass", kindRMW, "whole-chunk writes skip the lock that partial writes take", "chunk=64KiB,window=20us,rate=1"}, rmwBypass},

	{FaultInfo{"alloc-race", kindCold, "two first writes to a chunk both clear it", "chunk=64KiB,window=20us,rate=1"}, allocRace},
	{FaultInfo{"copy-on-read", kindCold, "the first read of a chunk copies it up over a racing write", "chunk=64KiB,window=20us,rate=1"}, copyOnRead},
	{FaultInfo{"dirty-alloc", kindCold, "a new chunk is not cleared beyond its first write", "chunk=64KiB,rate=8"}, dirtyAlloc},

	{FaultInfo{"offset-wrap", kindAddress, "offsets are cut to 32 bits", "rate=1"}, offsetWrap},
	{FaultInfo{"split-write", kindAddress, "a write split at a chunk boundary restarts its buffer", "chunk=1MiB,rate=1"}, splitWrite},
	{FaultInfo{"short-read", kindAddress, "a read longer than a chunk leaves its tail unfilled", "chunk=256KiB,rate=1"}, shortRead},
	{FaultInfo{"shared-buffer", kindAddress, "two queues use one bounce buffer for reads", "chunk=64KiB,window=20us,rate=64"}, sharedBuffer},
	{FaultInfo{"stray-byte", kindAddress, "a late status byte lands in another write's buffer", "rate=500"}, strayByte},

	{FaultInfo{"zero-spill", kindZero, "write-zeroes is rounded out to whole chunks", "chunk=4KiB,rate=1"}, zeroSpill},
	{FaultInfo{"zero-short", kindZero, "unmapping write-zeroes skips its partial last chunk", "chunk=64KiB,rate=1"}, zeroShort},
	{FaultInfo{"zero-stale", kindZero, "write-zeroes does not invalidate the read cache", "chunk=4KiB,rate=1"}, zeroStale},
	{FaultInfo{"discard-spill", kindZero, "discard is rounded out to whole chunks", "chunk=64KiB,rate=1"}, discardSpill},
	{FaultInfo{"unmap-race", kindZero, "a write racing an unmap keeps a freed chunk, which is then shared", "chunk=64KiB,window=20us,rate=1"}, unmapRace},

	{FaultInfo{"fill-race", kindOld, "a read caches what it fetched before a racing write", "chunk=4KiB,window=20us,rate=1"}, fillRace},
	{FaultInfo{"late-retry", kindOld, "a write is retried, and its first copy lands later", "window=2ms,rate=200"}, lateRetry},
	{FaultInfo{"replica-lag", kindOld, "a write is acknowledged before it reaches the replica that is read", "window=100us,rate=200"}, replicaLag},
	{FaultInfo{"mirror-order", kindOld, "two mirrors apply racing writes in different orders", "window=20us,rate=1"}, mirrorOrder},
	{FaultInfo{"expiry-loss", kindOld, "a buffered write expires without being written back", "chunk=4KiB,idle=100ms,rate=200"}, expiryLoss},

	{FaultInfo{"idle-free", kindIdle, "an idle timer frees the buffer of the next write", "idle=20s,rate=1"}, idleFree},

	{FaultInfo{"flush-ignored", kindDurability, "a flush does nothing", "rate=1"}, flushIgnored},
	{FaultInfo{"flush-early", kindDurability, "a flush is answered before its writeback", "window=5ms,rate=1"}, flushEarly},
	{FaultInfo{"fua-ignored", kindDurability, "a FUA write is cached like any other", "rate=1"}, fuaIgnored},
	{FaultInfo{"dirty-race", kindDurability, "writeback clears the dirty mark of a racing write", "window=20us,rate=1"}, dirtyRace},
	{FaultInfo{"map-before-data", kindDurability, "a new chunk's mapping is durable before its data", "chunk=64KiB,rate=1"}, mapBeforeData},
	{FaultInfo{"stale-replay", kindDurability, "recovery replays journal records over newer data", "rate=1"}, staleReplay},
}

// Faults lists every fault, grouped by kind.
func Faults() []FaultInfo {
	list := make([]FaultInfo, len(catalog))
	for i, m := range catalog {
		list[i] = m.FaultInfo
	}
	return list
}

// FaultHelp is an indented table of the faults for help text, one line each.
func FaultHelp() string {
	var text strings.Builder
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	for _, m := range catalog {
		_, _ = fmt.Fprintf(table, "  %s\t%s (%s)\n", m.Name, m.Summary, m.Defaults)
	}
	_ = table.Flush() // a strings.Builder cannot fail
	return text.String()
}
