// Package fabric knows the addresses of iSCSI and NVMe/TCP targets, and has a guest's kernel log in to them.
package fabric

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"

	"github.com/stampede/stampede/recorder/internal/device"
)

// The protocols, as their URIs begin.
const (
	ISCSI   = "iscsi"
	NVMeTCP = "nvme-tcp"
)

// Target is iscsi://HOST[:PORT]/IQN/LUN or nvme-tcp://HOST[:PORT]/NQN[/NSID].
type Target struct {
	Protocol string
	// Portal is HOST:PORT, and Name the IQN or NQN.
	Portal, Name string
	// Unit is the LUN or the namespace. Namespace 0 is the only one that there is.
	Unit uint32
}

// A name becomes part of the kernel's list of options, and of a file's name.
var unitPath = regexp.MustCompile(`^/(\w[\w.:@+-]{0,222})(?:/(\d{1,9}))?$`)

// Parse reads an address that Portals takes.
func Parse(address string) (Target, error) {
	const forms = "the address must be iscsi://HOST:PORT/IQN/LUN or nvme-tcp://HOST:PORT/NQN, without a login"
	u, err := url.Parse(address)
	if err != nil {
		return Target{}, device.Unusable(errors.New(forms))
	}
	port, m := map[string]string{ISCSI: "3260", NVMeTCP: "4420"}[u.Scheme], unitPath.FindStringSubmatch(u.Path)
	if port == "" || m == nil || u.Scheme == ISCSI && m[2] == "" || u.Hostname() == "" || u.User != nil || u.RawQuery+u.Fragment != "" {
		return Target{}, device.Unusable(errors.New(forms))
	}
	unit, _ := strconv.ParseUint(m[2], 10, 32) // None is 0.
	return Target{u.Scheme, net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), port)), m[1], uint32(unit)}, nil
}

// Modules are the drivers of the initiator.
func (t Target) Modules() []string {
	if t.Protocol == ISCSI {
		return []string{"sd_mod", "iscsi_tcp"}
	}
	return []string{"nvme_tcp"}
}

// RefuseAttached fails if this machine's own kernel has a session with the target. A guest cannot see that it is mounted here.
func (t Target) RefuseAttached(sysfs string) error {
	for _, pattern := range []string{"class/iscsi_session/*/targetname", "class/nvme-subsystem/*/subsysnqn"} {
		files, _ := filepath.Glob(filepath.Join(sysfs, pattern))
		for _, file := range files {
			if name, _ := os.ReadFile(file); strings.EqualFold(strings.TrimSpace(string(name)), t.Name) {
				return device.Unusable(fmt.Errorf("refusing to write to %s: this machine is logged in to it, and may have it mounted; log out, or name its device here as the target", t.Name))
			}
		}
	}
	return nil
}

// Reach fails unless something accepts a connection at the portal.
func (t Target) Reach(ctx context.Context) error {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", t.Portal)
	if err != nil {
		return err
	}
	return conn.Close()
}

// Portals is the host's view of such addresses, as package address uses it.
type Portals struct{}

// Takes goes by the scheme.
func (Portals) Takes(address string) bool {
	scheme, _, found := strings.Cut(strings.ToLower(address), ":")
	return found && (scheme == ISCSI || scheme == NVMeTCP)
}

// Open refuses, since only a guest's kernel is asked to log in.
func (Portals) Open(context.Context, string, device.Options) (device.Device, error) {
	return nil, device.Unusable(errors.New("an iSCSI or NVMe/TCP target needs a guest of its own: use `stampede run`, without --via; a command in a guest must print a device's path"))
}

// Answers is Served.
func (p Portals) Answers(ctx context.Context, address string) bool { return p.Served(ctx, address) }

// Served reports whether anything accepts a connection.
func (Portals) Served(ctx context.Context, address string) bool {
	t, err := Parse(address)
	return err == nil && t.Reach(ctx) == nil
}

// ClearRemains has nothing to do, since a port goes with its server.
func (Portals) ClearRemains(string) error { return nil }

// Same goes by the name, which is unique in the world, through whatever portal.
func (Portals) Same(a, b string) bool {
	x, errA := Parse(a)
	y, errB := Parse(b)
	anyUnit := x.Protocol == NVMeTCP && min(x.Unit, y.Unit) == 0
	return errA == nil && errB == nil && strings.EqualFold(x.Name, y.Name) && (x.Unit == y.Unit || anyUnit)
}
