package disk

import (
	"fmt"
	"strings"
	"text/tabwriter"
)

// faultInfo describes one fault to a user.
type faultInfo struct {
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
	kindMigration  = "migration"
	kindSnapshot   = "snapshot"
	kindBase       = "base image"
	kindUnreadable = "unreadable"
	kindDedup      = "deduplication"
	kindCompress   = "compression"
	kindFill       = "fill detection"
	kindGrowth     = "growth"
	kindPool       = "full pool"
	kindHarmless   = "harmless"
)

// needs holds the flags without which a kind of fault cannot show.
var needs = map[string]string{kindDurability: "--crashes 10", kindMigration: "--migrate", kindGrowth: "--migrate", kindSnapshot: "--snapshots 5", kindBase: "--base FILE"}

type model struct {
	faultInfo
	wrap func(in *injector, below layer) layer
}

var catalog = []model{
	{faultInfo{"lost-write", kindPlain, "a write is acknowledged and never submitted", "rate=32"}, lostWrite},
	{faultInfo{"stale-read", kindPlain, "a write fails to invalidate the read cache", "chunk=4KiB,rate=16"}, staleRead},
	{faultInfo{"torn-write", kindPlain, "a short write is taken for a whole one", "rate=32"}, tornWrite},
	{faultInfo{"write-error", kindHarmless, "a write fails with EIO, which is not a violation", "rate=32"}, writeError},

	{faultInfo{"rmw-race", kindRMW, "partial writes rewrite their chunk without a lock", "chunk=4KiB,window=20us,rate=1"}, rmwRace},
	{faultInfo{"rmw-bypass", kindRMW, "whole-chunk writes skip the lock that partial writes take", "chunk=64KiB,window=20us,rate=1"}, rmwBypass},

	{faultInfo{"alloc-race", kindCold, "two first writes to a chunk both clear it", "chunk=64KiB,window=20us,rate=1"}, allocRace},
	{faultInfo{"copy-on-read", kindCold, "the first read of a chunk copies it up over a racing write", "chunk=64KiB,window=20us,rate=1"}, copyOnRead},
	{faultInfo{"dirty-alloc", kindCold, "a new chunk is not cleared beyond its first write", "chunk=64KiB,rate=8"}, dirtyAlloc},

	{faultInfo{"offset-wrap", kindAddress, "offsets are cut to 32 bits", "rate=1"}, offsetWrap},
	{faultInfo{"split-write", kindAddress, "a write split at a chunk boundary restarts its buffer", "chunk=1MiB,rate=1"}, splitWrite},
	{faultInfo{"short-read", kindAddress, "a read longer than a chunk leaves its tail unfilled", "chunk=256KiB,rate=1"}, shortRead},
	{faultInfo{"shared-buffer", kindAddress, "two queues use one bounce buffer for reads", "chunk=64KiB,window=20us,rate=64"}, sharedBuffer},
	{faultInfo{"stray-byte", kindAddress, "a late status byte lands in another write's buffer", "rate=500"}, strayByte},

	{faultInfo{"zero-spill", kindZero, "write-zeroes is rounded out to whole chunks", "chunk=4KiB,rate=1"}, zeroSpill},
	{faultInfo{"zero-short", kindZero, "unmapping write-zeroes skips its partial last chunk", "chunk=64KiB,rate=1"}, zeroShort},
	{faultInfo{"zero-stale", kindZero, "write-zeroes does not invalidate the read cache", "chunk=4KiB,rate=1"}, zeroStale},
	{faultInfo{"discard-spill", kindZero, "discard is rounded out to whole chunks", "chunk=64KiB,rate=1"}, discardSpill},
	{faultInfo{"unmap-race", kindZero, "a write racing an unmap keeps a freed chunk, which is then shared", "chunk=64KiB,window=20us,rate=1"}, unmapRace},

	{faultInfo{"fill-race", kindOld, "a read caches what it fetched before a racing write", "chunk=4KiB,window=20us,rate=1"}, fillRace},
	{faultInfo{"late-retry", kindOld, "a write is retried, and its first copy lands later", "window=2ms,rate=200"}, lateRetry},
	{faultInfo{"replica-lag", kindOld, "a write is acknowledged before it reaches the replica that is read", "window=100us,rate=200"}, replicaLag},
	{faultInfo{"mirror-order", kindOld, "two mirrors apply racing writes in different orders", "window=20us,rate=1"}, mirrorOrder},
	{faultInfo{"expiry-loss", kindOld, "a buffered write expires without being written back", "chunk=4KiB,idle=100ms,rate=200"}, expiryLoss},

	{faultInfo{"idle-free", kindIdle, "an idle timer frees the buffer of the next write", "idle=20s,rate=1"}, idleFree},

	{faultInfo{"flush-ignored", kindDurability, "a flush does nothing", "rate=1"}, flushIgnored},
	{faultInfo{"flush-early", kindDurability, "a flush is answered before its writeback", "window=5ms,rate=1"}, flushEarly},
	{faultInfo{"fua-ignored", kindDurability, "a FUA write is cached like any other", "rate=1"}, fuaIgnored},
	{faultInfo{"dirty-race", kindDurability, "writeback clears the dirty mark of a racing write", "window=20us,rate=1"}, dirtyRace},
	{faultInfo{"map-before-data", kindDurability, "a new chunk's mapping is durable before its data", "chunk=64KiB,rate=1"}, mapBeforeData},
	{faultInfo{"stale-replay", kindDurability, "recovery replays journal records over newer data", "rate=1"}, staleReplay},

	{faultInfo{"mirror-start", kindMigration, "a migration misses the writes in flight as it starts", "window=20us,rate=1"}, mirrorStart},
	{faultInfo{"mirror-redirty", kindMigration, "copying a chunk clears the dirty mark of a racing write", "chunk=64KiB,window=20us,rate=1"}, mirrorRedirty},
	{faultInfo{"mirror-switch", kindMigration, "requests are held only after a migration's last pass", "window=20us,rate=1"}, mirrorSwitch},
	{faultInfo{"mirror-zero", kindMigration, "a migration does not track write-zeroes", "rate=1"}, mirrorZero},
	{faultInfo{"mirror-straddle", kindMigration, "a write across a boundary marks one chunk too few", "chunk=64KiB,rate=1"}, mirrorStraddle},

	{faultInfo{"snapshot-lag", kindSnapshot, "a snapshot lacks the writes since the last checkpoint", "window=2ms,rate=1"}, snapshotLag},
	{faultInfo{"snapshot-skew", kindSnapshot, "two shards are frozen one after the other", "chunk=64KiB,window=1ms,rate=1"}, snapshotSkew},
	{faultInfo{"snapshot-unmap", kindSnapshot, "unmapping frees a chunk that a snapshot shares", "chunk=64KiB,rate=1"}, snapshotUnmap},
	{faultInfo{"snapshot-copy-race", kindSnapshot, "two first writes to a shared chunk both save it", "chunk=64KiB,window=20us,rate=1"}, snapshotCopyRace},
	{faultInfo{"snapshot-chain", kindSnapshot, "a snapshot is no longer protected once there is a newer one", "rate=1"}, snapshotChain},

	{faultInfo{"fetch-short", kindBase, "a fetch that ends early is kept as whole", "chunk=64KiB,rate=50"}, fetchShort},
	{faultInfo{"fetch-ready", kindBase, "a chunk is marked present before its fetch has ended", "chunk=64KiB,window=20us,rate=1"}, fetchReady},
	{faultInfo{"fetch-mixup", kindBase, "of two fetches at once, one gets the other's chunk", "chunk=64KiB,window=20us,rate=8"}, fetchMixup},
	{faultInfo{"fetch-ahead", kindBase, "the next chunk is fetched ahead, over a racing write", "chunk=64KiB,window=1ms,rate=1"}, fetchAhead},
	{faultInfo{"zero-uncover", kindBase, "unmapping write-zeroes uncovers the base", "chunk=64KiB,rate=1"}, zeroUncover},

	{faultInfo{"collect-live", kindUnreadable, "garbage collection deletes a segment under a racing write", "chunk=64KiB,window=20us,rate=200"}, collectLive},
	{faultInfo{"checksum-race", kindUnreadable, "two writes to a chunk leave the wrong one's checksum", "chunk=4KiB,window=20us,rate=50"}, checksumRace},

	{faultInfo{"dedup-overwrite", kindDedup, "a shared chunk is overwritten where it lies", "chunk=4KiB,rate=1"}, dedupOverwrite},
	{faultInfo{"dedup-free", kindDedup, "unmapping one copy frees the chunk that others share", "chunk=4KiB,rate=1"}, dedupFree},
	{faultInfo{"dedup-count", kindDedup, "a reference count wraps at 256", "chunk=4KiB,rate=1"}, dedupCount},
	{faultInfo{"dedup-index", kindDedup, "the index points to a place that now holds other data", "chunk=4KiB,rate=1"}, dedupIndex},

	{faultInfo{"compress-overrun", kindCompress, "a chunk that shrinks less than before overruns its slot", "chunk=4KiB,rate=1"}, compressOverrun},
	{faultInfo{"compress-barely", kindCompress, "a chunk that barely shrinks leaves no room for its header", "chunk=4KiB,rate=1"}, compressBarely},

	{faultInfo{"fill-tail", kindFill, "the test for zeros misses a chunk's last byte", "chunk=4KiB,rate=1"}, fillTail},
	{faultInfo{"fill-byte", kindFill, "any one byte repeated is taken for zeros", "chunk=4KiB,rate=1"}, fillByte},
	{faultInfo{"fill-word", kindFill, "only half of a repeated word is kept", "chunk=4KiB,rate=1"}, fillWord},

	{faultInfo{"grow-wrap", kindGrowth, "new space shares the map of the start of the disk", "rate=1"}, growWrap},
	{faultInfo{"grow-clear", kindGrowth, "growing clears the chunk that the old end lay in", "chunk=64KiB,rate=1"}, growClear},

	{faultInfo{"full-ignored", kindPool, "a write that finds the pool full is acknowledged", "chunk=64KiB,pool=48MiB,rate=1"}, fullIgnored},
	{faultInfo{"full-reuse", kindPool, "a pool that was full hands out a freed chunk uncleared", "chunk=64KiB,pool=48MiB,rate=1"}, fullReuse},
}

// FaultHelp is an indented table of the faults for help text, one line each.
func FaultHelp() string {
	var text strings.Builder
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	for _, m := range catalog {
		_, _ = fmt.Fprintf(table, "  %s\t%s (%s)", m.Name, m.Summary, m.Defaults)
		if flags := needs[m.Kind]; flags != "" {
			_, _ = fmt.Fprintf(table, "; needs %s", flags)
		}
		_, _ = fmt.Fprintln(table)
	}
	_ = table.Flush() // a strings.Builder cannot fail
	return text.String()
}
