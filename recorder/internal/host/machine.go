package host

import (
	"context"
	"io"
	"os"
)

// Hypervisor boots guests. Package guest has the one that runs QEMU, which a program that may be root does not link.
type Hypervisor interface {
	// Boot returns once the guest's init is ready to be the agent. Cancelling ctx afterwards has no effect.
	Boot(ctx context.Context, h Hardware) (Machine, error)
}

// Hardware is what a guest has besides processors, memory and this host's files.
type Hardware struct {
	// Arguments are added to QEMU's.
	Arguments []string
	// Modules are loaded at boot, if the kernel has them as modules.
	Modules []string
	// Disks has a sysfs pattern for each disk, whose one match ends in the device's name. They make $STAMPEDE_DISKS.
	Disks []string
	// VhostUser is nil for most guests.
	VhostUser *VhostUser
	// Portal, unless empty, is the one HOST:PORT that the guest can reach.
	Portal string
}

// VhostUser is a vhost-user-blk disk.
type VhostUser struct {
	// Listener is a Unix socket on which the hypervisor accepts the server, and each later one.
	Listener *os.File
	// Queues is the most that the server has.
	Queues int
	// Connect is called before each try to boot, and has the server connect.
	Connect func() error
}

// Machine is a running guest. It reads and writes the link to its init, and Close cuts its power.
type Machine interface {
	io.ReadWriteCloser
	// Console returns what the kernel has printed from an offset on, also after Close.
	Console(fromBytes int) []byte
	// Explain adds the end of the console, and what the hypervisor said, to an error.
	Explain(err error) error
}
