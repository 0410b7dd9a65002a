package guest

import (
	"bufio"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/stampede/stampede/recorder/guest/internal/inside"
	"github.com/stampede/stampede/recorder/internal/host"
)

const memoryMiB = 2048

// kernelArgs let the console show warnings, and make an oops end QEMU.
//
// One processor boots alone, and init starts the others. A kernel patches its own code most
// while it boots, and QEMU before 8.1 may let a second processor keep a half-patched version.
const kernelArgs = "loglevel=5 oops=panic panic=-1 maxcpus=1 noreplace-smp mitigations=off cryptomgr.notests"

var errStoppedBooting = errors.New("the guest stopped while it booted")

// machineSpec is all that QEMU needs but the accelerator.
type machineSpec struct {
	*parts
	config    inside.Config
	arguments []string
	// vhostUser is nil for most guests.
	vhostUser *host.VhostUser
	// saveAs, unless empty, is the name under which to save the guest. restore, unless nil, is a saved one to start from.
	saveAs  string
	restore *os.File
}

// processors is two even if the host has one, since races need them.
func processors() int { return min(max(runtime.NumCPU(), 2), 8) }

func optionValue(text string) string { return strings.ReplaceAll(text, ",", ",,") }

func (s machineSpec) args(accel accelerator, scratch string) []string {
	accelArg, cpu, bootArgs := "kvm", "host", s.arch.bootArgs+" "+kernelArgs
	if accel == accelTCG {
		// An emulated processor takes a second to measure its own speed, and fails.
		accelArg, cpu, bootArgs = "tcg,thread=multi", s.arch.emulatedCPU, bootArgs+" lpj=8000000 "+s.arch.emulatedBootArgs
	}
	args := []string{
		"-machine", s.arch.board, "-accel", accelArg, "-cpu", cpu,
		"-smp", strconv.Itoa(processors()), "-m", strconv.Itoa(memoryMiB),
		"-nodefaults", "-no-user-config", "-display", "none", "-nic", "none", "-no-reboot",
		"-kernel", s.kernel.image, "-initrd", filepath.Join(scratch, "initramfs"), "-append", bootArgs,
		"-virtfs", "local,path=/,readonly=on,security_model=none,multidevs=remap,mount_tag=" + inside.MountTag,
		"-chardev", "file,id=console,path=" + optionValue(filepath.Join(scratch, "console")), "-serial", "chardev:console",
		"-chardev", "stdio,id=port,signal=off",
		"-device", "virtio-serial-pci,max_ports=2", "-device", "virtserialport,chardev=port,name=" + inside.PortName,
	}
	if s.vhostUser != nil {
		// The server must be able to map all of the guest's memory.
		args = append(args,
			"-object", fmt.Sprintf("memory-backend-memfd,id=memory,size=%dM,share=on", memoryMiB), "-numa", "node,memdev=memory",
			"-chardev", "socket,id=disk,fd=3,server=on,wait=off",
			"-device", fmt.Sprint("vhost-user-blk-pci,chardev=disk,num-queues=", min(s.vhostUser.Queues, processors())))
	}
	if s.saveAs != "" || s.restore != nil {
		args = append(args, "-chardev", "socket,id=monitor,path="+optionValue(filepath.Join(scratch, "monitor")), "-mon", "chardev=monitor,mode=control")
	}
	if s.restore != nil {
		args = append(args, "-incoming", "fd:3")
	}
	return slices.Concat(args, s.arguments)
}

// machine is one QEMU process, whose standard input and output are the guest's port.
type machine struct {
	*bufio.Reader
	io.Writer
	*console
	stop context.CancelFunc
	// exited is closed once QEMU is gone.
	exited chan struct{}
}

// boot starts QEMU and waits for the guest's first word.
func (s machineSpec) boot(ctx context.Context, accel accelerator, timeout time.Duration) (*machine, error) {
	if s.vhostUser != nil {
		if err := s.vhostUser.Connect(); err != nil {
			return nil, err
		}
	}
	scratch, err := os.MkdirTemp("", "stampede-guest-")
	if err != nil {
		return nil, err
	}
	// QEMU has opened all that is in it by the time the guest answers.
	defer func() { _ = os.RemoveAll(scratch) }()
	monitor, err := net.Listen("unix", filepath.Join(scratch, "monitor"))
	if err == nil {
		defer monitor.Close()
	} else {
		// The folder's name is too long for a socket, which only costs time.
		s.saveAs, s.restore = "", nil
	}
	m, err := s.start(accel, scratch)
	if err != nil {
		return nil, fmt.Errorf("start %s: %w", s.qemu, err)
	}
	spoke := make(chan error, 1)
	go func() { spoke <- s.configure(m, monitor) }()
	stopped := fmt.Errorf("%w %s with %s", errStoppedBooting, s.kernel.image, accel)
	select {
	case err = <-spoke:
		if err == nil {
			return m, nil
		}
		err = fmt.Errorf("%w: %w", stopped, err)
	case <-m.exited:
		err = stopped
	case <-time.After(timeout):
		err = fmt.Errorf("the guest did not boot %s with %s in %v", s.kernel.image, accel, timeout)
	case <-ctx.Done():
		err = fmt.Errorf("boot the guest: %w", context.Cause(ctx))
	}
	_ = m.Close() // It only kills.
	return nil, m.Explain(err)
}

// configure tells init what to do, and waits for its first word as the agent.
func (s machineSpec) configure(m *machine, l net.Listener) (err error) {
	if s.restore != nil {
		err = converse(l, func(monitor) {})
	} else if _, err = m.ReadByte(); err == nil && s.saveAs != "" {
		err = converse(l, func(qemu monitor) { qemu.save(s.saveAs) })
	}
	if err != nil {
		return err
	}
	s.config.Now, s.config.Seed = time.Now(), rand.Text()
	config, err := json.Marshal(s.config)
	if err != nil {
		return err
	}
	if _, err := m.Write(config); err != nil {
		return err
	}
	_, err = m.Peek(1)
	return err
}

func (s machineSpec) start(accel accelerator, scratch string) (*machine, error) {
	archive, err := initramfs(s.init, s.bootModuleFiles())
	if err == nil {
		err = os.WriteFile(filepath.Join(scratch, "initramfs"), archive, 0o600)
	}
	if err != nil {
		return nil, fmt.Errorf("build the guest's initramfs: %w", err)
	}
	consoleFile, err := os.Create(filepath.Join(scratch, "console"))
	if err != nil {
		return nil, err
	}
	ctx, stop := context.WithCancel(context.Background())
	m := &machine{console: &console{file: consoleFile, halted: stop}, stop: stop, exited: make(chan struct{})}
	cmd := exec.CommandContext(ctx, s.qemu, s.args(accel, scratch)...)
	cmd.SysProcAttr, cmd.Stderr, cmd.WaitDelay = detached(), messageWriter{m.console}, time.Second
	if s.vhostUser != nil {
		cmd.ExtraFiles = []*os.File{s.vhostUser.Listener}
	} else if s.restore != nil {
		cmd.ExtraFiles = []*os.File{s.restore}
	}

	started := make(chan error)
	go func() {
		// Linux kills QEMU when the thread that started it ends, so hold on to that thread.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		defer close(m.exited)
		defer m.freeze()
		defer stop()
		err := m.connect(cmd)
		started <- err
		if err == nil {
			_ = cmd.Wait() // QEMU's messages say more than its exit code.
		}
	}()
	return m, <-started
}

func (m *machine) connect(qemu *exec.Cmd) (err error) {
	if m.Writer, err = qemu.StdinPipe(); err != nil {
		return err
	}
	fromGuest, err := qemu.StdoutPipe()
	if err != nil {
		return err
	}
	m.Reader = bufio.NewReader(fromGuest)
	return qemu.Start()
}

// Close kills QEMU, and waits until it is gone.
func (m *machine) Close() error {
	m.stop()
	<-m.exited
	return nil
}
