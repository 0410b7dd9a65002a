package guest

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"time"

	"github.com/stampede/stampede/recorder/guest/internal/wire"
)

// freeMemoryMiB is the guest's memory beyond what its files take.
const freeMemoryMiB = 2048

var errStoppedBooting = errors.New("the guest stopped while it booted")

// machineSpec is all that QEMU needs but the accelerator.
type machineSpec struct {
	qemu              string
	arch              architecture
	kernel, initramfs string
	initramfsBytes    int64
	// disk is nil for most guests.
	disk *disk
}

// processors is two even if the host has one, since races need them.
func processors() int { return min(max(runtime.NumCPU(), 2), 8) }

func optionValue(text string) string { return strings.ReplaceAll(text, ",", ",,") }

func (s machineSpec) args(accel accelerator, consolePath string) []string {
	accelArg, cpu := "kvm", "host"
	if accel == accelTCG {
		accelArg, cpu = "tcg,thread=multi", s.arch.emulatedCPU
	}
	// The archive and its unpacked files are in memory together.
	memoryMiB := freeMemoryMiB + 3*(s.initramfsBytes>>20)
	args := []string{
		"-machine", s.arch.board, "-accel", accelArg, "-cpu", cpu,
		"-smp", strconv.Itoa(processors()), "-m", strconv.FormatInt(memoryMiB, 10),
		"-nodefaults", "-no-user-config", "-display", "none", "-nic", "none", "-no-reboot",
		"-kernel", s.kernel, "-initrd", s.initramfs,
		"-append", s.arch.bootArgs + " quiet oops=panic panic=-1 mitigations=off cryptomgr.notests",
		"-chardev", "file,id=console,path=" + optionValue(consolePath), "-serial", "chardev:console",
		"-chardev", "stdio,id=port,signal=off",
		"-device", "virtio-serial-pci,max_ports=3", "-device", "virtserialport,chardev=port,name=" + wire.PortName,
	}
	if s.disk != nil {
		args = append(args, s.disk.args(memoryMiB)...)
	}
	return args
}

// machine is one QEMU process, whose standard input and output are the guest's port.
type machine struct {
	sender *wire.Sender
	// frames is closed when the guest has no more to say.
	frames  chan wire.Frame
	console *console
	stop    context.CancelFunc
	// exited is closed once QEMU is gone, and receiveErr is final.
	exited     chan struct{}
	receiveErr error
}

// boot starts QEMU and waits for the guest's first word.
func (s machineSpec) boot(ctx context.Context, accel accelerator, timeout time.Duration) (*machine, error) {
	m, err := s.start(accel)
	if err != nil {
		return nil, fmt.Errorf("start %s: %w", s.qemu, err)
	}
	select {
	case _, ok := <-m.frames:
		if ok {
			return m, nil
		}
		if m.kill(); s.disk != nil {
			if again, err := s.disk.refusal(string(m.console.messages)); again {
				return s.boot(ctx, accel, timeout)
			} else if err != nil {
				return nil, m.fail(err)
			}
		}
		return nil, m.fail(fmt.Errorf("%w %s with %s", errStoppedBooting, s.kernel, accel))
	case <-time.After(timeout):
		return nil, m.fail(fmt.Errorf("the guest did not boot %s with %s in %v", s.kernel, accel, timeout))
	case <-ctx.Done():
		m.kill()
		return nil, fmt.Errorf("boot the guest: %w", context.Cause(ctx))
	}
}

func (s machineSpec) start(accel accelerator) (*machine, error) {
	consoleFile, err := os.CreateTemp(filepath.Dir(s.initramfs), "console")
	if err != nil {
		return nil, err
	}
	ctx, stop := context.WithCancel(context.Background())
	m := &machine{frames: make(chan wire.Frame, 16), stop: stop, exited: make(chan struct{})}
	m.console = &console{file: consoleFile, halted: stop}
	cmd := exec.CommandContext(ctx, s.qemu, s.args(accel, consoleFile.Name())...)
	cmd.SysProcAttr, cmd.Stderr, cmd.WaitDelay = detached(), m.console, time.Second

	started := make(chan error)
	go func() {
		// Linux kills QEMU when the thread that started it ends, so hold on to that thread.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		defer close(m.exited)
		defer m.console.freeze()
		defer stop()
		port, err := m.connect(cmd)
		started <- err
		if err == nil {
			m.receive(ctx, bufio.NewReaderSize(port, 64<<10))
			stop()
			_ = cmd.Wait() // QEMU's messages say more than its exit code.
		}
	}()
	return m, <-started
}

func (m *machine) connect(qemu *exec.Cmd) (io.Reader, error) {
	toGuest, err := qemu.StdinPipe()
	if err != nil {
		return nil, err
	}
	m.sender = wire.NewSender(toGuest)
	fromGuest, err := qemu.StdoutPipe()
	if err != nil {
		return nil, err
	}
	return fromGuest, qemu.Start()
}

func (m *machine) receive(ctx context.Context, port io.Reader) {
	defer close(m.frames)
	for {
		f, err := wire.Receive(port)
		if err != nil {
			if !errors.Is(err, io.EOF) && !errors.Is(err, io.ErrUnexpectedEOF) {
				m.receiveErr = err
			}
			return
		}
		select {
		case m.frames <- f:
		case <-ctx.Done():
			return
		}
	}
}

// send reports no error, because frames closes if QEMU is gone.
func (m *machine) send(kind wire.Kind, payload []byte) { _ = m.sender.Send(kind, payload) }

func (m *machine) kill() {
	m.stop()
	<-m.exited
}

// fail ends the guest and adds its last words to err.
func (m *machine) fail(err error) error {
	m.kill()
	return fmt.Errorf("%w%s", errors.Join(err, m.receiveErr), m.console.lastWords)
}
