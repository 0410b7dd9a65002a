package guest

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"time"
)

type accelerator string

const (
	accelAuto accelerator = "auto"
	accelKVM  accelerator = "kvm"
	accelTCG  accelerator = "tcg"
)

const (
	// bootTimeout allows for emulation on a busy host.
	bootTimeout = 2 * time.Minute
	// kvmTrialTimeout is about ten times what a working KVM needs.
	kvmTrialTimeout = 10 * time.Second
	// kvmVerdictLife lets a host that was repaired, or only busy, try again.
	kvmVerdictLife = 7 * 24 * time.Hour
	// emulatedBoots tells a kernel that cannot boot from an accident of emulation.
	emulatedBoots = 3
)

func parseAccel(text string) (accelerator, error) {
	switch a := accelerator(strings.ToLower(strings.TrimSpace(text))); a {
	case "":
		return accelAuto, nil
	case accelAuto, accelKVM, accelTCG:
		return a, nil
	}
	return "", fmt.Errorf("unknown accelerator %q: use auto, kvm or tcg", text)
}

// bootAccelerated does not trust KVM because /dev/kvm opens: under nested
// virtualization the guest may hang at its first instructions.
func bootAccelerated(ctx context.Context, spec machineSpec, accel accelerator, notices io.Writer) (*machine, error) {
	if accel == accelKVM {
		return spec.boot(ctx, accelKVM, bootTimeout)
	}
	if accel == accelTCG || !spec.arch.native() || !kvmOpens() || kvmFailedLately() {
		return bootEmulated(ctx, spec, notices)
	}
	m, kvmErr := spec.boot(ctx, accelKVM, kvmTrialTimeout)
	if kvmErr == nil || ctx.Err() != nil {
		return m, kvmErr
	}
	fmt.Fprintln(notices, "The guest did not start under KVM, so it is emulated. --accel kvm shows why.")
	m, err := bootEmulated(ctx, spec, notices)
	if err == nil {
		// Only now is it known that KVM was at fault, and not the kernel.
		rememberKVMFailure(kvmErr)
	}
	return m, err
}

// bootEmulated tries again if the kernel dies of QEMU's fault that kernelArgs describes,
// as it still may when its second processor starts. No command has run yet, so this hides no finding.
func bootEmulated(ctx context.Context, spec machineSpec, notices io.Writer) (*machine, error) {
	// A vhost-user server has a share in the guest's state.
	if spec.vhostUser == nil {
		spec.saveAs = spec.savedName()
		if m, err := spec.bootSaved(ctx); err == nil || ctx.Err() != nil {
			return m, err
		}
	}
	for attempt := 1; ; attempt++ {
		m, err := spec.boot(ctx, accelTCG, bootTimeout)
		if !errors.Is(err, errStoppedBooting) || !strings.Contains(err.Error(), "int3") || attempt == emulatedBoots {
			return m, err
		}
		fmt.Fprintln(notices, "The emulated guest stopped while it booted, so it is started again.")
	}
}

func kvmOpens() bool {
	f, err := os.OpenFile("/dev/kvm", os.O_RDWR, 0)
	return err == nil && f.Close() == nil
}

const kvmVerdictFile = "kvm-unusable"

func kvmFailedLately() bool {
	dir, err := cacheDir()
	if err != nil {
		return false
	}
	info, err := os.Stat(filepath.Join(dir, kvmVerdictFile))
	return err == nil && time.Since(info.ModTime()) < kvmVerdictLife
}

// rememberKVMFailure may fail: the next run then only repeats the trial.
func rememberKVMFailure(reason error) {
	if dir, err := cacheDir(); err == nil {
		_ = os.WriteFile(filepath.Join(dir, kvmVerdictFile), fmt.Appendln(nil, reason), 0o644)
	}
}
