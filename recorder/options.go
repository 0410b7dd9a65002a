package recorder

import (
	"context"
	"io"
	"time"

	"github.com/stampede/stampede/formats"
	"github.com/stampede/stampede/recorder/internal/disk"
	"github.com/stampede/stampede/ublk"
)

// Options describe a run. The zero value is the basic workload on the built-in
// disk behind ublk. Errors name each option by its command-line flag.
type Options struct {
	// Target is "ublk" or "mem" for the built-in disk or Backend, behind a ublk
	// device or in process. Otherwise it is the path of a block device or file,
	// an NBD URI or vhost-user:SOCKET. The default is "ublk", and with a Backend "mem".
	Target string
	// Backend is tested in place of the built-in disk, and needs SizeBytes. For
	// Crashes it must be a Crasher.
	Backend ublk.Backend
	// SizeBytes and SectorBytes shape the built-in disk or Backend.
	SizeBytes, SectorBytes int64
	// WriteCache gives the built-in disk a volatile cache, as Crashes also does.
	WriteCache bool
	// Fault makes the built-in disk faulty. FaultHelp lists the choices.
	Fault string

	// Overwrite is the consent that a path or an NBD URI needs.
	Overwrite bool
	// OffsetBytes and LengthBytes confine the run. A length of 0 reaches to the end.
	OffsetBytes, LengthBytes int64
	// Connections is the most to open to an NBD server that allows several. The default is 4.
	Connections int
	// SimpleReplies keeps an NBD server from sending structured replies.
	SimpleReplies bool
	// Also lists further paths to the volume that Target names.
	Also []string
	// Via has one command for each host from which to reach Target and Also, such as "ssh host1".
	// It is run with "stampede-record --agent" appended.
	Via []string
	// Guest is needed for a Target or an Also of the form vhost-user:SOCKET. It is guest.Attach, with the guest's options.
	Guest func(ctx context.Context, socket string) (io.ReadWriteCloser, error)
	// Base is the raw image that the volume starts as, or "zeros". It is only read. The built-in disk starts as it.
	Base string

	// Workload is "basic" or "mixed". The default is basic for the built-in disk without Crashes.
	Workload string
	// Contract is stored in the log. The default is Linearizable for the built-in disk, and otherwise Regular.
	Contract formats.Contract
	// Ops or Duration bounds the run, apart from its final reads. The default
	// is 200 operations for basic and 10 s for mixed.
	Ops      int64
	Duration time.Duration
	// Workers is the most requests in flight. The default is 4 for basic, and for mixed 16 with short spells of up to 256.
	Workers int
	// Blocks confines the run to so many blocks of 4 KiB. The default for basic is 64.
	Blocks int64
	// Seed is chosen at random if it is 0.
	Seed uint64
	// Idle is one pause, on top of Duration, in place of those that mixed would choose.
	Idle time.Duration
	// Skip leaves commands out: any of "zero", "discard", "flush", "fua" and "extents".
	Skip []string

	// Server is a shell command that serves Target, and runs for as long as the run does.
	Server string
	// AllowServed permits a Target that answers without Server, because a front end such as a gateway stands before it.
	AllowServed bool
	// ResetCommand runs once before anything else, to give the volume its first content.
	ResetCommand string
	// Crashes are spread over the run. The time to recover comes on top of Duration.
	Crashes int
	// CrashCommand replaces the SIGKILL of Server. RecoverCommand runs before the target is reopened.
	CrashCommand, RecoverCommand string
	// Restarts stop Server with SIGTERM and start it again. They may lose nothing.
	Restarts int
	// During lists shell commands that take turns under load. They may lose nothing.
	During []string
	// Act migrates the built-in disk again and again under load, or has Backend, which must be an Actor, act.
	Act bool
	// SnapshotCommand takes a snapshot under load, and prints its path or NBD URI as its last line.
	SnapshotCommand string
	// Snapshots is how many to take. The default with SnapshotCommand is 5.
	// Without one, the built-in disk takes them, or Backend, which must be a Snapshotter.
	Snapshots int
	// SnapshotHolds names the writes that a snapshot must hold. The default is formats.HoldsFlushed.
	SnapshotHolds formats.Holds
	// Storage is the folder in which Server keeps its files. For the run it is
	// replaced by a file system that has StorageFaults: any of "power", "names",
	// "delay", "errors" and "full". The default is power and delay.
	Storage       string
	StorageFaults []string
	// IOTimeout ends a run in which a request hangs. The default is 30 s.
	IOTimeout time.Duration
	// StartTimeout bounds each command, and each wait for the target to come up. The default is 30 s.
	// A run without a Server waits for its target to appear only if this is set.
	StartTimeout time.Duration

	// LogPath names the log if it is not written straight to an *os.File, so that a target that holds it is refused.
	LogPath string
	// Outputs lists the other files and folders that the caller will write, so that a Storage that holds one is refused.
	Outputs []string
	// Command is stored in the log, for people.
	Command []string
	// Progress is a terminal on which to show the rate and the time left.
	Progress io.Writer

	// patient says that the caller set StartTimeout.
	patient bool
	// usualDepth is set if the workload is to use all of the Workers only in spells.
	usualDepth int
	// unused lists the commands, named as in Skip, that the workload has no use for.
	unused []string
}

// Crasher is a Backend that can lose its cache.
type Crasher interface {
	// Crash drops all that is not durable. No request that began before it returns may take effect afterwards.
	Crash() error
	// Recover is called when no request is in flight any more.
	Recover() error
}

// Actor is a Backend that can do something to itself, such as a migration or a compaction.
type Actor interface {
	// Act is called under load, one call at a time. It may lose no write that was acknowledged.
	Act(ctx context.Context) error
}

// Snapshotter is a Backend that can take snapshots.
type Snapshotter interface {
	// Snapshot is called under load. Its result is read from many goroutines until the run ends, though not between Crash and Recover.
	Snapshot() (io.ReaderAt, error)
}

// FaultHelp is a table of the built-in disk's faults, for help text.
func FaultHelp() string { return disk.FaultHelp() }
