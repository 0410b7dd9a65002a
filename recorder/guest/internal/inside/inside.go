// Package inside is what the host and a guest's init agree on.
//
// Init loads the modules of the initramfs, writes one byte to its port, and reads a Config in JSON from
// it. The guest may be saved and restored in between. Then init prepares the system, and is the agent.
package inside

import (
	"time"

	"github.com/stampede/stampede/recorder/internal/agent"
)

const (
	// PortName names the virtio-serial port on which init is the agent.
	PortName = "stampede"
	// MountTag names the 9p export of the host's root.
	MountTag = "host"
	// Portal is where the guest finds host.Hardware.Portal, on QEMU's own network.
	Portal = "10.0.2.100:3260"
	// ModuleList names the initramfs's modules in order, one a line. Its presence also tells a guest from a container.
	ModuleList = "/.stampede-guest"
)

// Config says how to prepare the system. Its paths are absolute.
type Config struct {
	// Now and Seed set the clock and the random numbers, which in a restored guest are old.
	Now  time.Time
	Seed string
	// Modules are files of the host's, to be loaded in this order.
	Modules []string
	// ModuleDir is the host's folder that becomes /lib/modules/RELEASE, or is empty.
	ModuleDir string
	// WorkDir and Env are those of every command.
	WorkDir string
	Env     []string
	// Copies are made from the host's files.
	Copies []Copy
	// Init is the name under which init is on PATH.
	Init string
	// Disks is host.Hardware.Disks.
	Disks []string
	// Network says that there is a Portal.
	Network bool
}

// Copy is a file or a folder, and its place in the guest.
type Copy struct{ Source, Destination string }

// Program is one to run, with what it needs beyond the guest's own environment.
type Program struct{ Args, Env []string }

// Output is a piece of what a program printed, or else its end.
type Output struct {
	Stdout, Stderr []byte
	Exited         bool
	ExitCode       int
}

// One program runs at a time.
const (
	// Start starts a program. A failure to do so shows in its Output.
	Start agent.Procedure[Program, agent.None] = "program.start"
	// Collect waits for the next Output.
	Collect agent.Procedure[agent.None, Output] = "program.collect"
	// Interrupt sends the program SIGINT.
	Interrupt agent.Procedure[agent.None, agent.None] = "program.interrupt"
)
