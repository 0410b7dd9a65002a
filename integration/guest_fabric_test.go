//go:build integration

package integration

import (
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

// fabricListener holds a port of the loopback interface.
func fabricListener(t *testing.T) net.Listener {
	t.Helper()
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = l.Close() })
	return l
}

func fabricPortal(t *testing.T) string {
	t.Helper()
	l := fabricListener(t)
	defer l.Close()
	return l.Addr().String()
}

func TestISCSISessionOutlivesItsServer(t *testing.T) {
	dir, portal := socketDir(t), fabricPortal(t)
	sparseFile(t, dir, 64<<20)
	server := `export PATH=$PATH:/usr/sbin TGT_IPC_SOCKET=$PWD/control
		[ ! -e started ] || sleep 3; touch started # So that a login fails first.
		tgtd -f --iscsi portal=127.0.0.1:0 &
		until tgtadm --op new --mode target --tid 1 -T iqn.2026-01.test:disk; do sleep 0.05; done
		tgtadm --op new --mode logicalunit --tid 1 --lun 1 -b $PWD/disk
		tgtadm --op bind --mode target --tid 1 -I ALL
		# The portal comes last, since an initiator that is told that there is no such target gives up.
		tgtadm --op new --mode portal --param portal=` + portal + `
		wait`
	flags := []string{"--overwrite", "--target", "iscsi://" + portal + "/iqn.2026-01.test:disk/1", "--server", server, "--ops", "1000", "--workers", "8", "--crashes", "1"}
	if r, boots := countingBoots(t, dir, flags); r.figure(t, "crashes") != 1 || boots != 1 {
		t.Errorf("%d boots, and %+v", boots, r.Evidence)
	}
}

// offerTakeover stands before qemu-storage-daemon, whose library keeps track of the requests in flight but does not say so.
func offerTakeover(front *net.UnixListener, back string) {
	const headerBytes, getProtocolFeatures, inflightByte, inflightBit = 12, 15, 13, 0x10
	pass := func(to, from *net.UnixConn) {
		defer to.Close()
		for {
			message, control := make([]byte, 4096), make([]byte, 4096)
			_, controlBytes, _, _, err := from.ReadMsgUnix(message[:headerBytes], control)
			message = message[:headerBytes+binary.NativeEndian.Uint32(message[8:])]
			if _, rest := io.ReadFull(from, message[headerBytes:]); err != nil || rest != nil {
				return
			}
			if message[0] == getProtocolFeatures && len(message) > headerBytes {
				message[inflightByte] |= inflightBit
			}
			_, _, _ = to.WriteMsgUnix(message, control[:controlBytes], nil)
		}
	}
	for client, err := front.AcceptUnix(); err == nil; client, err = front.AcceptUnix() {
		server, err := net.DialUnix("unix", nil, &net.UnixAddr{Name: back})
		if err != nil {
			_ = client.Close()
			continue
		}
		go pass(client, server)
		go pass(server, client)
	}
}

func TestVhostUserGuestOutlivesAServerThatTakesOver(t *testing.T) {
	t.Parallel()
	dir := socketDir(t)
	sparseFile(t, dir, 64<<20)
	front, err := net.ListenUnix("unix", &net.UnixAddr{Name: filepath.Join(dir, "front.sock")})
	if err != nil {
		t.Fatal(err)
	}
	defer front.Close()
	go offerTakeover(front, filepath.Join(dir, "v.sock"))
	flags := append(vhostUserFlags("raw", "2"), "--target", "vhost-user:front.sock", "--allow-served", "--ops", "1500", "--workers", "8", "--crashes", "2")
	if r, boots := countingBoots(t, dir, flags); r.figure(t, "crashes") != 2 || boots != 1 {
		t.Errorf("%d boots, and %+v", boots, r.Evidence)
	}
}

// qemuWrapper returns a PATH on which QEMU runs a shell line first, and gets further arguments.
func qemuWrapper(t *testing.T, line, arguments string) string {
	t.Helper()
	dir := t.TempDir()
	for _, name := range []string{"qemu-system-x86_64", "qemu-system-aarch64"} {
		if qemu, err := exec.LookPath(name); err == nil {
			writeFile(t, filepath.Join(dir, name), fmt.Sprintf("#!/bin/sh\n%s\nexec %s \"$@\" %s\n", line, qemu, arguments))
		}
	}
	return "PATH=" + dir + ":" + os.Getenv("PATH")
}

// countingBoots wants a run to pass.
func countingBoots(t *testing.T, dir string, flags []string) (r report, boots int) {
	t.Helper()
	cmd := command(t, dir, "stampede", append([]string{"run", "--json", "--accel=tcg"}, flags...)...)
	cmd.Env = append(os.Environ(), qemuWrapper(t, "echo >>boots", ""))
	r = start(t, cmd)().want(t, exitPass).report(t)
	return r, len(readFile(t, filepath.Join(dir, "boots")))
}

func TestFabricPortalThatIsServedAlreadyIsRefused(t *testing.T) {
	portal := fabricListener(t).Addr().String()
	for _, target := range []string{"iscsi://" + portal + "/iqn.a/1", "nvme-tcp://" + portal + "/nqn.a"} {
		stampede(t, "run", "--overwrite", "--target", target, "--server", "sleep 60").want(t, exitInvalid, "already served")
	}
}

// The only NVMe/TCP server to be had is Linux's own, so it runs in a second guest, whose --setup never ends.
func TestNVMeTCPWritesOnlyTheNamespaceThatWasNamed(t *testing.T) {
	t.Parallel()
	dir, portal := t.TempDir(), fabricPortal(t)
	const nvmet = `modprobe -a virtio_net nvmet_tcp; modprobe brd rd_nr=3 rd_size=16384
		ip link set eth0 up; ip address add 10.0.2.15/24 dev eth0
		mount -t configfs none /sys/kernel/config; cd /sys/kernel/config/nvmet
		mkdir subsystems/nqn.test ports/1; echo 1 >subsystems/nqn.test/attr_allow_any_host
		for n in 1 2; do d=subsystems/nqn.test/namespaces/$n; mkdir $d; echo /dev/ram$n >$d/device_path; echo 1 >$d/enable; done
		cd ports/1; echo tcp >addr_trtype; echo ipv4 >addr_adrfam; echo 10.0.2.15 >addr_traddr; echo 4420 >addr_trsvcid
		ln -s /sys/kernel/config/nvmet/subsystems/nqn.test subsystems/; sleep 600`
	server := command(t, dir, "stampede", "run", "--vm", "--accel=tcg", "--setup", nvmet)
	server.Env = append(os.Environ(), qemuWrapper(t, "", "-netdev user,id=n,restrict=on,hostfwd=tcp:"+portal+"-:4420 -device virtio-net-pci,netdev=n,romfile="))
	wait := start(t, server)
	defer wait()
	defer server.Process.Signal(os.Interrupt) //nolint:errcheck // The deadline ends it too.

	flags := []string{"--overwrite", "--start-timeout", "3m", "--ops", "1000", "--workers", "8", "--target"}
	runWith(t, dir, flags, "nvme-tcp://"+portal+"/nqn.test").want(t, exitInvalid, "namespaces [1 2]")
	runWith(t, dir, flags, "nvme-tcp://"+portal+"/nqn.test/2").want(t, exitPass)
}
