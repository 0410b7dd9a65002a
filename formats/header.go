package formats

import "time"

// Version is the newest log format that this package reads, and the one it writes.
const Version = 1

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
	// Command is the command line that made the log. It is only ever shown.
	Command  []string `json:"command,omitempty"`
	Seed     uint64   `json:"seed,omitempty"`
	Workload string   `json:"workload,omitempty"`
	Workers  int      `json:"workers,omitempty"`
	Target   string   `json:"target,omitempty"`
	Fault    string   `json:"fault,omitempty"`
	Kernel   string   `json:"kernel,omitempty"`
	// Crashes is the number planned. A block log with a Crash must announce
	// at least one, so that a checker knows to remember what is not durable.
	Crashes  int               `json:"crashes,omitempty"`
	Device   Device            `json:"device,omitzero"`
	Settings map[string]string `json:"settings,omitempty"`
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
