// Package spec is the typed run: one value that says what is tested, how it is
// reached, and what happens to it. One table, in flags.go, gives its flags and
// plan keys, checks each value, and spells the command line that a log holds.
//
// A zero field stands for its default. Errors name each field by its flag.
package spec

import (
	"os"
	"slices"
	"strings"
	"time"

	"github.com/stampede/stampede/formats"
	"github.com/stampede/stampede/ublk"
)

// The built-in disk, or a Backend, is behind a ublk device or in process.
const (
	TargetUblk = "ublk"
	TargetMem  = "mem"
)

// The workloads. That of a replay is its log.
const (
	Basic    = "basic"
	Mixed    = "mixed"
	Replayed = "replay"
)

// BaseZeros is the Base of a volume that starts empty.
const BaseZeros = "zeros"

// Run describes a run. The zero value is the basic workload on the built-in disk behind ublk.
type Run struct {
	// Target is TargetUblk, TargetMem, the path of a block device or a file, or a
	// URI. The default is TargetUblk, and with a Backend TargetMem.
	Target string
	// Overwrite is the consent that a path or a URI needs.
	Overwrite bool
	// OffsetBytes and LengthBytes confine the run. A length of 0 reaches to the end.
	OffsetBytes, LengthBytes int64
	// Base is the raw image that the volume starts as, or BaseZeros. It is only read.
	Base string
	// Contract is stored in the log. The default is linearizable for the built-in disk, and otherwise relaxed.
	Contract formats.Contract

	// Backend is tested in place of the built-in disk, and needs SizeBytes.
	Backend ublk.Backend
	// SizeBytes and SectorBytes shape the built-in disk or the Backend. Disks have such sectors too.
	SizeBytes, SectorBytes int64
	// WriteCache gives the built-in disk a volatile cache, as Crashes also does.
	WriteCache bool
	// Fault makes the built-in disk faulty.
	Fault string

	// Workload is Basic or Mixed. The default is Basic only for the built-in disk without actions.
	Workload string
	// Ops or Duration bounds the run, apart from its final reads.
	Ops      int64
	Duration time.Duration
	// Workers is the most requests in flight.
	Workers int
	// Blocks confines the run to so many blocks of 4 KiB.
	Blocks int64
	// Seed is chosen at random if it is 0.
	Seed uint64
	// Idle is one pause, on top of Duration, in place of those that Mixed would choose.
	Idle time.Duration
	// Skip lists the parts of the workload to leave out.
	Skip []string

	// Crashes may lose what is not durable. Restarts stop the Server with SIGTERM, and may lose nothing.
	Crashes, Restarts int
	// Snapshots are taken by the SnapshotCommand, the built-in disk or the Backend.
	Snapshots     int
	SnapshotHolds formats.Holds
	// Act migrates the built-in disk again and again under load, or has the Backend act.
	Act bool

	Paths
	Commands
	Underside
	Guest
	SQL
	Checking
	Plan Plan
}

// Paths say how requests reach the volume.
type Paths struct {
	// Also lists further paths to the volume that Target names.
	Also []string
	// Via has one command for each host from which to reach them, such as "ssh host1".
	Via []string
	// Connections is the most to open to an NBD server that allows several.
	Connections int
	// SimpleReplies keeps an NBD server from sending structured replies.
	SimpleReplies bool
	// IO is "direct" or "buffered", for a file or a device.
	IO string
	// IOTimeout ends a run in which a request hangs.
	IOTimeout time.Duration
}

// Commands are the user's shell commands.
type Commands struct {
	// ResetCommand makes a fresh volume, before the Server starts.
	ResetCommand string
	// Server serves the Target, and runs for as long as the run does.
	Server string
	// AllowServed permits a Target that answers without the Server, because a front end stands before it.
	AllowServed bool
	// CrashCommand replaces the SIGKILL of the Server. RecoverCommand runs before the target is reopened.
	CrashCommand, RecoverCommand string
	// During take turns under load, and may lose nothing.
	During []string
	// SnapshotCommand takes a snapshot under load, and prints its address as its last line.
	SnapshotCommand string
	// StartTimeout bounds each command, and each wait for the target.
	// A run without a Server waits for its target to appear only if this is set.
	StartTimeout time.Duration
	// KeepCommands stores the commands whole in the log and the reports.
	KeepCommands bool
}

// Underside is what the target stands on, and how that fails.
type Underside struct {
	// Storage is the folder in which the Server keeps its files.
	Storage string
	// DiskBytes has the size of each of the guest's disks.
	DiskBytes []int64
	// StorageFaults apply to both.
	StorageFaults []string
	// Links are proxies, each as LISTEN=UPSTREAM.
	Links, LinkFaults []string
}

// Guest describes a throwaway QEMU guest. Any of its fields implies VM.
type Guest struct {
	VM bool
	// Setup is a shell command that runs at every boot, before the target is opened.
	Setup string
	// Kernel is a path, a version or "download".
	Kernel string
	// Copy lists files, each as SOURCE or SOURCE:DESTINATION.
	Copy []string
	// Accel is "auto", "kvm" or "tcg".
	Accel string
}

// SQL is the part of a run that only a database has.
type SQL struct {
	// DSN is a URL or a list of keyword=value settings, as for psql.
	DSN string
	// Actions are mixed. None means all that the server allows.
	Actions []Action
	// Isolation applies to every statement. If it is empty, transactions are
	// serializable, and autocommit statements keep the server's default.
	Isolation Isolation
	// NoReturning, NoKeys and Autocommit are for servers that lack RETURNING,
	// primary keys, and transactions that both read and write.
	NoReturning, NoKeys, Autocommit bool
	// NotCommitted lists SQLSTATEs, and parts of messages, with which this server says that a
	// transaction certainly did not commit. Unknown lists those that leave the outcome open.
	NotCommitted, Unknown []string
	// ReconnectTimeout bounds the wait for a server that is down.
	ReconnectTimeout time.Duration
}

// Action is one way to make a SQL write depend on a read.
type Action string

// Isolation is a transaction isolation level.
type Isolation string

// Checking is what a run asks of its checker.
type Checking struct {
	AllowUnstable, AllowUnzeroed bool
	// KeepGoing records to the end, whatever is found.
	KeepGoing bool
}

// Plan says where a run's settings came from, if not all from its caller.
type Plan struct {
	// Name is as --plan takes it, and Dir is the plan's folder.
	Name, Dir string
	// Shipped says that the plan is one of Stampede's own, and so holds no secret.
	Shipped bool
	// Variables has the choice for each, in the plan's order.
	Variables []Variable
	// Keys lists the flags whose values are the plan's, and Overridden those that the command line took from it.
	Keys, Overridden []string
}

// Variable is a choice among a plan's values.
type Variable struct {
	Name, Value string
	// Public says that a shipped plan lists the value, which is then no secret.
	Public bool
}

// IsEnvironment tells a variable of the commands' environment, whose name is in capitals, from a flag.
func IsEnvironment(name string) bool { return name == strings.ToUpper(name) }

// Environment lists what every command gets on top of its host's environment, as NAME=VALUE.
func (r Run) Environment() (env []string) {
	if r.Plan.Name == "" {
		return nil
	}
	// An ordinary user's PATH lacks the folders of mkfs and its kind. A guest's has them.
	if env = []string{"STAMPEDE_PLAN_DIR=" + r.Plan.Dir}; !r.InGuest() {
		env = append(env, "PATH="+os.Getenv("PATH")+":/usr/sbin:/sbin")
	}
	for _, v := range r.Plan.Variables {
		if IsEnvironment(v.Name) {
			env = append(env, v.Name+"="+v.Value)
		}
	}
	return env
}

// External reports whether the target is neither the built-in disk nor a Backend.
func (r Run) External() bool {
	return r.Target != "" && !strings.EqualFold(r.Target, TargetUblk) && !strings.EqualFold(r.Target, TargetMem)
}

// BuiltIn reports whether the target is the built-in disk.
func (r Run) BuiltIn() bool { return !r.External() && r.Backend == nil }

// Addresses lists the Target, and each further path to it.
func (r Run) Addresses() []string { return slices.Concat([]string{r.Target}, r.Also) }

// PathCount is the number of ways to the volume.
func (r Run) PathCount() int { return max(len(r.Via), 1) * len(r.Addresses()) }

// Acts reports whether anything is to happen to the volume.
func (r Run) Acts() bool { return r.Crashes+r.Restarts+r.Snapshots+len(r.During) > 0 || r.Act }

// NeedsInitiator reports whether only a guest can speak to an address. Its server and the commands stay on the host.
func NeedsInitiator(address string) bool {
	scheme, _, found := strings.Cut(strings.ToLower(address), ":")
	return found && (scheme == "vhost-user" || scheme == "iscsi" || scheme == "nvme-tcp")
}

// InGuest reports whether the target and the commands are a guest's. Any of the guest's flags says so: ignoring
// one would aim at the host a run that was meant for a guest's device of the same name.
func (r Run) InGuest() bool {
	asked := r.VM || r.Setup+r.Kernel+r.Accel != "" || len(r.Copy)+len(r.DiskBytes) > 0
	return asked && !slices.ContainsFunc(r.Addresses(), NeedsInitiator)
}
