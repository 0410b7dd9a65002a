package formats

import "time"

// Version is the log format that this package writes. It reads every older one too.
const Version = 2

// Feature names something in a log that a reader must know to judge it.
type Feature string

// The features.
const (
	// FeatureActions permits Action and Reopen, and in a counter log Crash and Recover.
	FeatureActions Feature = "actions"
	// FeatureSnapshots permits Event.Snapshot.
	FeatureSnapshots Feature = "snapshots"
	// FeaturePaths permits Event.Path and Reopen.
	FeaturePaths Feature = "paths"
	// FeatureBase says that every block read that equals the base image is logged as Base.
	FeatureBase Feature = "base"
	// FeatureExtents permits Extents.
	FeatureExtents Feature = "extents"
	// FeatureStorage says that the server's storage is made to fail. A server
	// may exit on that, so it permits a Crash that Header.Crashes does not announce.
	FeatureStorage Feature = "storage"
	// FeatureRegisters permits CAS and Write in a counter log. Those, and a Read with a
	// Detail.Key, are about the row of that number: a register that is "nil" while it is absent.
	FeatureRegisters Feature = "registers"
)

// Holds names the writes that a snapshot must hold.
type Holds string

// The promises of a snapshot.
const (
	// HoldsFlushed is what a crash at the snapshot's moment could have left.
	HoldsFlushed Holds = "flushed"
	// HoldsAcknowledged is what a read at that moment could have returned.
	HoldsAcknowledged Holds = "acknowledged"
)

// Model names the kind of system that a log describes.
type Model string

// The models.
const (
	ModelBlock       Model = "block"
	ModelCounter     Model = "counter"
	ModelRegister    Model = "register"
	ModelCASRegister Model = "cas-register"
	ModelKV          Model = "kv"
)

// Contract names what a block device promises.
type Contract string

// The contracts.
const (
	// Linearizable makes each block an atomic register.
	Linearizable Contract = "linearizable"
	// Regular is what ordinary block devices give: races may tear or go either way.
	Regular Contract = "regular"
	// Relaxed is what Linux promises: Regular, except that after writes that raced, or one that a crash
	// cut off, reads may return any of them, and change their minds, until the next write.
	Relaxed Contract = "relaxed"
)

// Header describes a run. It never holds a password.
type Header struct {
	Model Model `json:"model"`
	// Contract is the one to check when the user names none. Empty means Linearizable.
	Contract Contract `json:"contract,omitempty"`
	RunID    string   `json:"run_id,omitempty"`
	// Started is the wall-clock time at which Event.TimeNs was 0. It is zero
	// for a history whose times have no known unit.
	Started time.Time `json:"started,omitzero"`
	// Command is the command line that made the log. It is only ever shown. Unless Settings.KeepCommands
	// is set, a command in it may be only its program's name.
	Command  []string `json:"command,omitempty"`
	Seed     uint64   `json:"seed,omitempty"`
	Workload string   `json:"workload,omitempty"`
	Workers  int      `json:"workers,omitempty"`
	Target   string   `json:"target,omitempty"`
	Fault    string   `json:"fault,omitempty"`
	Kernel   string   `json:"kernel,omitempty"`
	// Crashes is the number planned. A block log with a Crash must announce
	// at least one, so that a checker knows to remember what is not durable.
	Crashes  int      `json:"crashes,omitempty"`
	Device   Device   `json:"device,omitzero"`
	Settings Settings `json:"settings,omitzero"`

	// Features name what a reader must know to judge the log. A reader refuses one that it does not know.
	Features []Feature `json:"features,omitempty"`
	// Actions counts those planned. For ActionCommand it counts the different commands, each of which runs at least once.
	Actions map[ActionKind]int `json:"actions,omitempty"`
	// SnapshotHolds is HoldsFlushed if it is empty.
	SnapshotHolds Holds `json:"snapshot_holds,omitempty"`
	// Paths describes each way to the volume, for people. It is empty if there is only one.
	Paths []string `json:"paths,omitempty"`
}

// Device holds what a block target said of itself.
type Device struct {
	// BlockBytes is the unit of Event.Block and Event.Count: the run's smallest I/O.
	BlockBytes  int64 `json:"block_bytes,omitempty"`
	SectorBytes int64 `json:"sector_bytes,omitempty"`
	SizeBytes   int64 `json:"size_bytes,omitempty"`
	// WriteCache says that an acknowledged write needs a flush or FUA to be durable.
	WriteCache bool `json:"write_cache,omitempty"`
	FUA        bool `json:"fua,omitempty"`
	// Used says that the first content is unknown, though constant. Otherwise it is zeros.
	Used bool `json:"used,omitempty"`
	// Connections counts NBD connections. Client c used number c modulo Connections.
	Connections int `json:"connections,omitempty"`
}

// version is the oldest format that can hold the log.
func (h Header) version() int {
	if len(h.Features) == 0 {
		return 1
	}
	return Version
}
