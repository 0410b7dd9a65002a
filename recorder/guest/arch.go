package guest

import (
	"debug/elf"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
)

// errNoQEMU is wrapped by the error of a boot when QEMU is not installed.
var errNoQEMU = errors.New("QEMU is not installed")

// architecture is what differs between the kinds of guest.
type architecture struct {
	// name is the same to Go and to Debian.
	name        string
	qemu        string
	qemuPackage string
	board       string
	emulatedCPU string
	bootArgs    string
	// emulatedBootArgs are added under emulation.
	emulatedBootArgs string
	// builtImage is where a build tree has its kernel.
	builtImage string
}

var architectures = map[elf.Machine]architecture{
	elf.EM_X86_64: {
		name: "amd64", qemu: "qemu-system-x86_64", qemuPackage: "qemu-system-x86", board: "pc", builtImage: "arch/x86/boot/bzImage",
		// Emulation runs "fast" string copies a byte at a time, and five-level paging slowly.
		emulatedCPU: "max,erms=off,fsrm=off,la57=off",
		// QEMU 7.2's cmpxchg16b, whose feature is number 141, may leave garbage in the flags. An interrupt then causes a double fault.
		emulatedBootArgs: "clearcpuid=141",
		// On a busy host the kernel's tests of its timers fail for no fault of theirs.
		bootArgs: "console=ttyS0 no_timer_check tsc=reliable",
	},
	elf.EM_AARCH64: {
		name: "arm64", qemu: "qemu-system-aarch64", qemuPackage: "qemu-system-arm", board: "virt,gic-version=max", builtImage: "arch/arm64/boot/Image",
		// The standard algorithm for pointer authentication is very slow to emulate.
		emulatedCPU: "max,pauth-impdef=on",
		bootArgs:    "console=ttyAMA0",
	},
}

// native reports that the host could run the guest's programs itself.
func (a architecture) native() bool { return runtime.GOOS == "linux" && runtime.GOARCH == a.name }

func (a architecture) findQEMU() (string, error) {
	path, err := exec.LookPath(a.qemu)
	if err != nil {
		return "", fmt.Errorf("%w: %s is not on PATH (on Debian and Ubuntu: sudo apt-get install %s)", errNoQEMU, a.qemu, a.qemuPackage)
	}
	return path, nil
}

const recorderName = "stampede-record"

func findInit(path string) (string, architecture, error) {
	if path == "" {
		var err error
		if path, err = findRecorder(); err != nil {
			return "", architecture{}, err
		}
	}
	program, err := elf.Open(path)
	if err != nil {
		return "", architecture{}, fmt.Errorf("the guest needs a Linux build of %s, and cannot use %s: %w", recorderName, path, err)
	}
	defer program.Close()
	arch, ok := architectures[program.Machine]
	if !ok {
		return "", architecture{}, fmt.Errorf("%s is built for %v, and a guest is amd64 or arm64", path, program.Machine)
	}
	if program.Section(".interp") != nil {
		return "", architecture{}, fmt.Errorf("%s cannot be a guest's init, since it is linked dynamically: build it with CGO_ENABLED=0", path)
	}
	return path, arch, nil
}

func findRecorder() (string, error) {
	if self, err := os.Executable(); err == nil {
		beside := filepath.Join(filepath.Dir(self), recorderName)
		if _, err := os.Stat(beside); err == nil {
			return beside, nil
		}
	}
	path, err := exec.LookPath(recorderName)
	if err != nil {
		return "", fmt.Errorf("the guest needs a Linux build of %s, and there is none beside this program or on PATH: install the two together", recorderName)
	}
	return path, nil
}
