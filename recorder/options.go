package recorder

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"strings"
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
	// or an NBD URI. The default is "ublk", and with a Backend "mem".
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

	// Workload is "basic" or "mixed". The default is basic for the built-in disk without Crashes.
	Workload string
	// Contract is stored in the log. The default is Linearizable for the built-in disk, and otherwise Regular.
	Contract formats.Contract
	// Ops or Duration bounds the run, apart from its final reads. The default
	// is 200 operations for basic and 10 s for mixed.
	Ops      int64
	Duration time.Duration
	// Workers is the most requests in flight. The default is 4 for basic and 16 for mixed.
	Workers int
	// Blocks confines the run to so many blocks of 4 KiB. The default for basic is 64.
	Blocks int64
	// Seed is chosen at random if it is 0.
	Seed uint64
	// Idle is one pause, on top of Duration, in place of those that mixed would choose.
	Idle time.Duration

	// Server is a shell command that serves Target, and runs for as long as the run does.
	Server string
	// Crashes are spread over the run. The time to recover comes on top of Duration.
	Crashes int
	// CrashCommand replaces the SIGKILL of Server. RecoverCommand runs before the target is reopened.
	CrashCommand, RecoverCommand string
	// IOTimeout ends a run in which a request hangs. The default is 30 s.
	IOTimeout time.Duration
	// StartTimeout bounds the two commands, and each wait for the target to come up. The default is 30 s.
	StartTimeout time.Duration

	// LogPath names the log if it is not written straight to an *os.File, so that a target that holds it is refused.
	LogPath string
	// Command is stored in the log, for people.
	Command []string
	// Progress is a terminal on which to show the rate and the time left.
	Progress io.Writer
}

// Crasher is a Backend that can lose its cache.
type Crasher interface {
	// Crash drops all that is not durable. No request that began before it returns may take effect afterwards.
	Crash() error
	// Recover is called when no request is in flight any more.
	Recover() error
}

// FaultHelp is a table of the built-in disk's faults, for help text.
func FaultHelp() string { return disk.FaultHelp() }

const (
	targetUblk = "ublk"
	targetMem  = "mem"

	basic  = "basic"
	mixed  = "mixed"
	replay = "replay"

	basicBlockBytes = 4096
	basicBlocks     = 64
	// mixedSizeBytes is the built-in disk's default under mixed. It is sparse.
	mixedSizeBytes = 256 << 30

	maxWorkers = 1024
	maxCrashes = 100_000
	maxBlocks  = 1 << 40
)

// external reports whether the target lives outside this process.
func (o Options) external() bool { return o.Target != targetUblk && o.Target != targetMem }

func (o Options) builtIn() bool { return !o.external() && o.Backend == nil }

// withTargetDefaults fills in what does not depend on the workload.
func (o Options) withTargetDefaults() Options {
	switch name := strings.ToLower(o.Target); {
	case name == targetUblk || name == targetMem:
		o.Target = name
	case name == "" && o.Backend != nil:
		o.Target = targetMem
	case name == "":
		o.Target = targetUblk
	}
	o.Contract = formats.Contract(strings.ToLower(string(o.Contract)))
	o.Connections = cmp.Or(o.Connections, 4)
	o.IOTimeout = cmp.Or(o.IOTimeout, 30*time.Second)
	o.StartTimeout = cmp.Or(o.StartTimeout, 30*time.Second)
	// Seeds are short enough to copy by eye, and for any reader of JSON.
	o.Seed = cmp.Or(o.Seed, 1+rand.Uint64N(1e9))
	return o
}

func (o Options) withWorkloadDefaults() (Options, error) {
	o.Workload = strings.ToLower(o.Workload)
	if o.Workload == "" && o.builtIn() && o.Crashes == 0 {
		o.Workload = basic
	}
	unbounded := o.Ops == 0 && o.Duration == 0
	switch o.Workload = cmp.Or(o.Workload, mixed); o.Workload {
	case basic:
		o.Workers = cmp.Or(o.Workers, 4)
		if unbounded {
			o.Ops = 200
		}
	case mixed:
		o.Workers = cmp.Or(o.Workers, 16)
		if unbounded {
			o.Duration = 10 * time.Second
		}
	default:
		return o, fmt.Errorf("there is no workload %q: use basic or mixed", o.Workload)
	}
	if fault, _ := disk.ParseFault(o.Fault); fault.Durability() && o.Crashes == 0 {
		return o, fmt.Errorf("the fault %s shows only after a crash: add --crashes 10", fault.Name)
	}
	return o, nil
}

// check refuses options that make no sense, before anything is touched.
func (o Options) check() error {
	_, canCrash := o.Backend.(Crasher)
	for _, rule := range []struct {
		broken  bool
		message string
	}{
		{min(o.Ops, o.Blocks, o.SizeBytes, o.SectorBytes, o.OffsetBytes, o.LengthBytes) < 0 || min(o.Crashes, o.Connections) < 0 ||
			min(o.Duration, o.Idle, o.IOTimeout, o.StartTimeout) < 0, "no count, size or time may be negative"},
		{o.Workers < 1 || o.Workers > maxWorkers, fmt.Sprintf("--workers must be from 1 to %d", maxWorkers)},
		{o.Crashes > maxCrashes, fmt.Sprintf("--crashes must be at most %d", maxCrashes)},
		{o.Blocks > maxBlocks, fmt.Sprintf("--blocks must be at most %d", int64(maxBlocks))},
		{o.Ops > 0 && o.Duration > 0, "give --ops or --duration, not both"},
		{o.Contract != "" && o.Contract != formats.Linearizable && o.Contract != formats.Regular,
			fmt.Sprintf("there is no contract %q: use linearizable or regular", o.Contract)},
		{o.Backend != nil && o.external(), "a Backend's Target is mem or ublk"},
		{o.Backend != nil && o.SizeBytes == 0, "a Backend needs SizeBytes"},
		{o.Backend != nil && o.Crashes > 0 && !canCrash, "for Crashes, a Backend must be a Crasher"},
		{!o.builtIn() && (o.Fault != "" || o.WriteCache), "--fault and --write-cache apply to the built-in disk: use --target ublk or mem"},
		{o.external() && (o.SizeBytes != 0 || o.SectorBytes != 0), "--size and --sector shape the built-in disk; to use a part of your target, give --offset and --length"},
		{!o.external() && o.Server+o.CrashCommand+o.RecoverCommand != "", "--server, --crash-cmd and --recover-cmd need --target with the path or NBD URI that they serve"},
		{o.Crashes == 0 && o.CrashCommand+o.RecoverCommand != "", "--crash-cmd and --recover-cmd need --crashes"},
		{o.external() && o.Crashes > 0 && o.Server+o.CrashCommand == "", "crashes need a way to crash the target: give --server or --crash-cmd"},
		{o.external() && !o.Overwrite, fmt.Sprintf("a run destroys the data on %s; if that is what you want, add --overwrite", redact(o.Target))},
	} {
		if rule.broken {
			return errors.New(rule.message)
		}
	}
	return nil
}
