package guestinit

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"structs"
	"sync"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/stampede/stampede/recorder/guest/internal/inside"
	"github.com/stampede/stampede/recorder/internal/device"
	"github.com/stampede/stampede/recorder/internal/device/address"
	"github.com/stampede/stampede/recorder/internal/device/fabric"
)

// initiator is the guest's one session. Once there is one, the kernel and iscsid recover it, and hold requests meanwhile.
type initiator struct {
	mu       sync.Mutex
	loggedIn bool
}

// attach returns the target's device, once that can be reached.
func (i *initiator) attach(ctx context.Context, t fabric.Target) (string, error) {
	i.mu.Lock()
	defer i.mu.Unlock()
	login, find := loginNVMe, findNamespace
	if t.Protocol == fabric.ISCSI {
		login, find = loginISCSI, findLUN
	}
	if !i.loggedIn {
		if err := login(ctx, t); err != nil {
			return "", fmt.Errorf("log in to %s: %w", t.Name, err)
		}
		i.loggedIn = true
	}
	return find(t)
}

const iscsidConfig = `node.session.timeo.replacement_timeout = 86400
node.session.initial_login_retry_max = 1
node.session.reopen_max = 0
node.session.scan = manual
node.session.cmds_max = 256
node.session.queue_depth = 128
`

// startISCSID hides the host's own sessions and secrets from it.
var startISCSID = sync.OnceValue(func() error {
	if _, err := exec.LookPath("iscsid"); err != nil {
		return errors.New("an iSCSI target needs iscsid and iscsiadm (on Debian and Ubuntu: sudo apt-get install open-iscsi)")
	}
	err := errors.Join(
		mountAll(mount{source: "tmpfs", target: "/etc/iscsi", kind: "tmpfs"}, mount{source: "tmpfs", target: "/var/lib/iscsi", kind: "tmpfs"}),
		os.MkdirAll("/run/lock/iscsi", 0o755),
		os.WriteFile("/etc/iscsi/iscsid.conf", []byte(iscsidConfig), 0o600),
		os.WriteFile("/etc/iscsi/initiatorname.iscsi", fmt.Appendf(nil, "InitiatorName=iqn.2026-01.invalid.stampede:%s\n", bootID()), 0o600),
	)
	if err != nil {
		return err
	}
	return exec.Command("iscsid").Run()
})

// bootID keeps the initiators of two paths from taking each other's sessions over.
func bootID() string { return attribute("/proc/sys/kernel/random/boot_id") }

func attribute(path string) string {
	text, _ := os.ReadFile(path) // A device may go away at any time.
	return strings.TrimSpace(string(text))
}

func loginISCSI(ctx context.Context, t fabric.Target) error {
	if err := startISCSID(); err != nil {
		return device.Unusable(err)
	}
	for _, order := range []string{"--op=new", "--login"} {
		said, err := exec.CommandContext(ctx, "iscsiadm", "--mode=node", "--targetname="+t.Name, "--portal="+inside.Portal, order).CombinedOutput()
		if err != nil {
			return fmt.Errorf("%w: %s", err, strings.TrimSpace(string(said)))
		}
	}
	return nil
}

// findLUN has the kernel ask again what the LUN is, so that the recorder sees if another has taken its place.
func findLUN(t fabric.Target) (string, error) {
	if state := attribute(firstMatch("/sys/class/iscsi_session/*/state")); state != "LOGGED_IN" {
		return "", fmt.Errorf("the iSCSI session is %s", state)
	}
	pattern := fmt.Sprintf("/sys/bus/scsi/devices/*:0:0:%d", t.Unit)
	if firstMatch(pattern) == pattern {
		if err := os.WriteFile(firstMatch("/sys/class/scsi_host/*/scan"), fmt.Append(nil, "0 0 ", t.Unit), 0); err != nil {
			return "", err
		}
	}
	lun := firstMatch(pattern)
	if attribute(lun+"/type") != "0" {
		return "", fmt.Errorf("%s has no disk at LUN %d", t.Name, t.Unit)
	}
	node, err := awaitDevice(lun+"/block/*", func(string) bool { return true })
	if err != nil {
		return "", err
	}
	// The session may not have noticed its end yet. A rescan would then wait with the device locked, which a read does not.
	if !address.Answers(context.Background(), node) {
		return "", fmt.Errorf("LUN %d cannot be read", t.Unit)
	}
	return node, os.WriteFile(lun+"/rescan", []byte("1"), 0)
}

func firstMatch(pattern string) string {
	matches, _ := filepath.Glob(pattern)
	return append(matches, pattern)[0]
}

func loginNVMe(_ context.Context, t fabric.Target) error {
	ip, port, _ := net.SplitHostPort(inside.Portal)
	options := fmt.Sprintf("transport=tcp,traddr=%s,trsvcid=%s,nqn=%s,reconnect_delay=1,ctrl_loss_tmo=-1", ip, port, t.Name)
	return os.WriteFile("/dev/nvme-fabrics", []byte(options), 0)
}

func findNamespace(t fabric.Target) (string, error) {
	controller := firstMatch("/sys/class/nvme/nvme*")
	if state := attribute(controller + "/state"); state != "live" {
		return "", fmt.Errorf("the NVMe controller is %s", state)
	}
	active, err := activeNamespaces("/dev/" + filepath.Base(controller))
	switch {
	case err != nil:
		return "", fmt.Errorf("list the namespaces of %s: %w", t.Name, err)
	case t.Unit == 0 && len(active) > 1:
		return "", device.Unusable(fmt.Errorf("%s has the namespaces %v: end the address with /NSID to say which may be overwritten", t.Name, active))
	case t.Unit == 0 && len(active) == 1:
		t.Unit = active[0]
	case !slices.Contains(active, t.Unit):
		return "", fmt.Errorf("%s has the namespaces %v, and not the one that was asked for", t.Name, active)
	}
	return awaitDevice("/sys/block/nvme*", func(dir string) bool { return attribute(dir+"/nsid") == fmt.Sprint(t.Unit) })
}

// adminCommand is struct nvme_passthru_cmd.
type adminCommand struct {
	_                        structs.HostLayout
	opcode                   uint8
	_                        [23]byte
	address                  uint64
	metadataBytes, dataBytes uint32
	dword10                  uint32
	_                        [7]uint32
}

// activeNamespaces asks the controller, since the kernel shows them only one by one as it finds them.
func activeNamespaces(controller string) ([]uint32, error) {
	const ioctlAdminCommand, identify, activeList = 0xc0484e41, 0x06, 2
	f, err := os.Open(controller)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	list := new([1024]uint32)
	var pinner runtime.Pinner
	pinner.Pin(list)
	defer pinner.Unpin()
	c := adminCommand{opcode: identify, address: uint64(uintptr(unsafe.Pointer(list))), dataBytes: uint32(unsafe.Sizeof(*list)), dword10: activeList}
	status, _, errno := unix.Syscall(unix.SYS_IOCTL, f.Fd(), ioctlAdminCommand, uintptr(unsafe.Pointer(&c)))
	if errno != 0 {
		return nil, errno
	} else if status != 0 {
		return nil, fmt.Errorf("status %#x", status)
	}
	return slices.DeleteFunc(list[:], func(id uint32) bool { return id == 0 }), nil
}
