package spec

import (
	"slices"

	"github.com/spf13/pflag"

	"github.com/stampede/stampede/formats"
)

// Use is a set of things that are done with a Run. Each takes some of its flags.
type Use uint8

// The uses.
const (
	Record Use = 1 << iota
	Replay
	Serve
	RecordSQL
	Check
	// Unprivileged comes on top of another use, for the flags that stampede-record lacks.
	Unprivileged

	block = Record | Replay
	live  = block | RecordSQL
)

// The limits of a run.
const (
	MaxWorkers = 1024
	// MaxOutages bounds its crashes, and its restarts.
	MaxOutages   = 100_000
	maxPaths     = 256
	maxSnapshots = 1000
	maxBlocks    = 1 << 40
	// maxSQLWorkers is far above the connections that servers allow.
	maxSQLWorkers = 10_000
)

// Buffered is the IO that goes through the page cache.
const Buffered = "buffered"

// Skippable lists what Skip may name.
var Skippable = []string{"zero", "discard", "flush", "fua", "extents", "duplicates", "compressible"}

type flag struct {
	name  string
	uses  Use
	value *value
	usage string
}

type group struct {
	heading string
	flags   []flag
}

// table has a row for every flag, bound to its field of r.
func (r *Run) table() []group {
	contract := word(&r.Contract, formats.Linearizable, formats.Regular, formats.Relaxed)
	return []group{{"Target", []flag{
		{"target", block, address(&r.Target), "what to test: ublk (the default) or mem for the built-in disk, a block device, a file, or an nbd://, iscsi://, nvme-tcp:// or vhost-user: address"},
		{"target", Serve, address(&r.Target), "where to serve: ublk (the default) or an NBD `URI`"},
		{"dsn", RecordSQL, address(&r.DSN), "the server, as a `URL` or as keyword=value settings (default from the PG* variables)"},
		{"overwrite", block, toggle(&r.Overwrite), "allow the data on your target to be destroyed"},
		{"offset", block, size(&r.OffsetBytes, 0), "touch nothing before this offset, such as 1GiB"},
		{"length", block, size(&r.LengthBytes, 1), "touch no more than this from the offset (default: all the rest)"},
		{"contract", block, contract, "what the target promises (default: relaxed, and linearizable for the built-in disk)"},
		{"base", block, plain(&r.Base), "the volume starts as this raw image: a `FILE`, or zeros"},
		{"also", block, each(&r.Also, address), "another `TARGET` that is the same volume; may be repeated"},
		{"via", block, each(&r.Via, command), "reach the target through \"`COMMAND` stampede-record --agent\", such as 'ssh host1'; one for each host"},
		{"connections", block, count(&r.Connections, 1, MaxWorkers), "most NBD connections, where the server allows several (default 4)"},
		{"simple-replies", block, toggle(&r.SimpleReplies), "do not ask an NBD server for structured replies"},
		{"io", block, word(&r.IO, "direct", Buffered), "how a file or a device is opened (default direct)"},
		{"io-timeout", block, period(&r.IOTimeout), "end the run when a request hangs for this long (default 30s)"},
		{"io-timeout", RecordSQL, period(&r.IOTimeout), "give up on one attempt or connection after this long (default 10s)"},
		{"reconnect-timeout", RecordSQL, period(&r.ReconnectTimeout), "give up on a server that is down after this long (default 1m)"},
	}}, {"Built-in disk", []flag{
		{"fault", block | Serve, plain(&r.Fault), "give it the fault `NAME`[:KEY=VALUE,...]; --fault list shows them"},
		{"size", block | Serve, size(&r.SizeBytes, 1), "its size, which is sparse (default 256GiB; for basic, its blocks; with --base, the image's)"},
		{"sector", block | Serve, size(&r.SectorBytes, 0), "its sector size, and that of each --disk (default 512)"},
		{"write-cache", block | Serve, toggle(&r.WriteCache), "give it a volatile write cache"},
		{"migrate", Record, toggle(&r.Act), "migrate it again and again under load"},
	}}, {"Workload", []flag{
		{"workload", Record, word(&r.Workload, Basic, Mixed), "what is sent (default: mixed, and basic for the built-in disk without actions)"},
		{"action", RecordSQL, words(&r.Actions, "update", "select-update", "insert-select", "compare-and-set"), "the actions to mix (default all)"},
		{"isolation", RecordSQL, word(&r.Isolation, "strict-serializable", "serializable", "repeatable-read", "read-committed", "read-uncommitted"), "the `LEVEL` (default serializable, but the server's own for update)"},
		{"ops", Record, count(&r.Ops, 1, unlimited), "operations to send (default: $UBLK_LINZ_OPS, or 200 for basic)"},
		{"ops", RecordSQL, count(&r.Ops, 1, unlimited), "stop after so many attempts to write"},
		{"duration", Record | RecordSQL, period(&r.Duration), "time to run, in place of --ops (default 10s, except for basic)"},
		{"workers", Record, count(&r.Workers, 1, MaxWorkers), "most requests in flight (default: $UBLK_LINZ_WORKERS, or 4 for basic; for mixed 16, with spells of up to 256)"},
		{"workers", RecordSQL, count(&r.Workers, 1, maxSQLWorkers), "clients, each with a connection (default 8)"},
		{"blocks", Record, count(&r.Blocks, 1, maxBlocks), "use only this many blocks of 4 KiB (default for basic: 64)"},
		{"idle", Record, period(&r.Idle), "pause once for this long, in place of the pauses that mixed chooses"},
		{"skip", block, words(&r.Skip, Skippable...), "what to leave out"},
		{"seed", live | Serve, seed(&r.Seed), "seed of the workload and the faults (default: random)"},
		{"no-returning", RecordSQL, toggle(&r.NoReturning), "leave out RETURNING, for a server that lacks it"},
		{"no-keys", RecordSQL, toggle(&r.NoKeys), "make tables without a primary key, for a server that refuses one"},
		{"autocommit", RecordSQL, toggle(&r.Autocommit), "send no BEGIN, for a server or pooler that refuses transactions; leaves out select-update"},
		{"unknown", RecordSQL, each(&r.Unknown, plain), "a SQLSTATE, or `TEXT` in a message, that on this server is an ordinary outage and leaves the outcome open; may be repeated"},
		{"not-committed", RecordSQL, each(&r.NotCommitted, plain), "a SQLSTATE, or `TEXT` in a message, that on this server means a certain rollback; may be repeated"},
	}}, {"Server and actions", []flag{
		{"reset-cmd", live, command(&r.ResetCommand), "make a fresh volume with this, before the server starts"},
		{"server", live, command(&r.Server), "start this, wait for the target, and stop it at the end"},
		{"allow-served", live, toggle(&r.AllowServed), "the target answers without --server, because a front end such as a gateway stands before it"},
		{"start-timeout", live, period(&r.StartTimeout), "longest wait for the target to come up, or for a command to end (default 30s, with a guest 5m)"},
		{"crashes", Record | RecordSQL, count(&r.Crashes, 0, MaxOutages), "crash the target so many times, and read back what was durable"},
		{"crash-cmd", live, command(&r.CrashCommand), "crash the target with this, not by SIGKILL to the server"},
		{"recover-cmd", live, command(&r.RecoverCommand), "run this after each crash, before the target is reopened"},
		{"restarts", Record | RecordSQL, count(&r.Restarts, 0, MaxOutages), "stop the --server with SIGTERM and start it again so many times, and lose nothing"},
		{"during", live, each(&r.During, command), "run this again and again under load, and lose nothing; may be repeated"},
		{"snapshot-cmd", block, command(&r.SnapshotCommand), "take a snapshot under load with this; its last line is the copy's path or URI"},
		{"snapshots", Record, count(&r.Snapshots, 1, maxSnapshots), "take so many snapshots (default with --snapshot-cmd: 5); the built-in disk takes its own"},
		{"snapshot-holds", block, word(&r.SnapshotHolds, formats.HoldsFlushed, formats.HoldsAcknowledged), "the `WRITES` that a snapshot must hold (default flushed)"},
		{"keep-commands", live, toggle(&r.KeepCommands), "store commands whole in logs and reports, with any secrets in them"},
	}}, {"Faults under the target", []flag{
		{"storage", live, plain(&r.Storage), "put a file system that can lose power and fail under `DIR`, where the server keeps its files"},
		{"disk", block | Unprivileged, each(&r.DiskBytes, func(at *int64) *value { return size(at, 1) }), "give the guest an empty disk that can lose power and fail; may be repeated"},
		{"storage-faults", live, words(&r.StorageFaults, "power", "delay", "errors", "full", "names", "writeback"), "how the folder or the disks fail (default power,delay)"},
		{"link", live | Unprivileged, each(&r.Links, address), "put a proxy that fails, `LISTEN=UPSTREAM`, before the target or what it depends on; may be repeated"},
		{"link-faults", live | Unprivileged, words(&r.LinkFaults, "delay", "cut", "stall", "late", "errors"), "how links fail (default all)"},
	}}, {"Guest", []flag{
		{"vm", block | Unprivileged, toggle(&r.VM), "run in a throwaway QEMU guest, without root; --disk and each flag below imply it"},
		{"setup", block | Unprivileged, command(&r.Setup), "run this in the guest at every boot, before the target is opened"},
		{"kernel", block | Unprivileged, plain(&r.Kernel), "the `PATH` of an image, a build tree or a .deb, a version that apt offers, or \"download\" (default an installed one, else download)"},
		{"copy", block | Unprivileged, each(&r.Copy, plain), "copy `SOURCE[:DESTINATION]` into the guest; may be repeated"},
		{"accel", block | Unprivileged, word(&r.Accel, "auto", "kvm", "tcg"), "how the guest runs (default auto)"},
	}}, {"Checking", []flag{
		{"contract", Check, contract, "what the device promises, if not what the log says"},
		{"allow-unstable", block | Check | Unprivileged, toggle(&r.AllowUnstable), "let all reads at rest disagree, as on space that some drives have discarded"},
		{"allow-unzeroed", block | Check | Unprivileged, toggle(&r.AllowUnzeroed), "let blocks that the run never wrote change, as on thin storage that does not zero new chunks"},
		{"keep-going", live | Unprivileged, toggle(&r.KeepGoing), "record to the end, instead of stopping soon after the first violation"},
	}}}
}

func (f flag) serves(use Use) bool {
	return f.uses&use&^Unprivileged != 0 && f.uses&Unprivileged <= use&Unprivileged
}

// flags lists the rows for a use, in the table's order.
func (r *Run) flags(use Use) (rows []flag) {
	for _, g := range r.table() {
		rows = append(rows, slices.DeleteFunc(g.flags, func(f flag) bool { return !f.serves(use) })...)
	}
	return rows
}

// The annotations of the flags that Bind adds.
const (
	// Heading has the heading of the flag's group, for help text.
	Heading = "heading"
	// Choices has the words that the flag takes, if it takes only some.
	Choices = "choices"
	// Repeated marks a flag that adds to its value each time that it is given.
	Repeated = "repeated"
)

// Bind adds the flags of a use to set. Parsing them fills r.
func (r *Run) Bind(set *pflag.FlagSet, use Use) {
	for _, g := range r.table() {
		for _, f := range g.flags {
			if !f.serves(use) {
				continue
			}
			bound := set.VarPF(f.value, f.name, "", f.usage+f.value.listChoices())
			bound.Annotations = map[string][]string{Heading: {g.heading}, Choices: f.value.choices}
			if f.value.repeated {
				bound.Annotations[Repeated] = []string{}
			}
			if f.value.kind == kindSwitch {
				bound.NoOptDefVal = "true"
			}
		}
	}
}
