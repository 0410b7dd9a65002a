package recorder

// The guest that a run's target and commands may be in.

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/stampede/stampede/recorder/internal/agent"
	"github.com/stampede/stampede/recorder/internal/device"
	"github.com/stampede/stampede/recorder/internal/disk"
	"github.com/stampede/stampede/recorder/internal/guestdisk"
	"github.com/stampede/stampede/recorder/internal/storage"
	"github.com/stampede/stampede/recorder/internal/target"
)

// appearWithin is how long after --setup an emulated kernel may take to make the target, and to finish scanning it.
const appearWithin = 20 * time.Second

func (s *subject) prepareGuest(o job) error {
	// A mistyped fault should not cost a boot.
	if _, err := disk.ParseFault(o.Fault); err != nil {
		return err
	}
	s.machine = &target.Machine{Guest: &agent.Guest{Hypervisor: o.Hypervisor}, Setup: o.Setup, Env: o.Environment(), Timeout: o.StartTimeout}
	s.host, s.closers = s.machine, append(s.closers, s.machine)
	if len(o.DiskBytes) == 0 {
		return nil
	}
	faults, err := storage.ParseFaults(o.StorageFaults, o.Crashes > 0)
	if err != nil {
		return err
	}
	s.machine.Disks, err = guestdisk.New(guestdisk.Options{SizesBytes: o.DiskBytes, SectorBytes: o.SectorBytes, Faults: faults, Seed: o.Seed, Keep: o.DiskDir})
	return err
}

// awaitSetUp waits for a target that --setup has asked for, but not for as long as a server may take.
func awaitSetUp(ctx context.Context, connect func(context.Context) error) error {
	for deadline := time.Now().Add(appearWithin); ; time.Sleep(50 * time.Millisecond) {
		switch err := connect(ctx); {
		case err == nil, errors.Is(err, device.ErrUnusable), ctx.Err() != nil:
			return err
		case time.Now().After(deadline):
			return fmt.Errorf("in the guest, %v after --setup had ended (--start-timeout): %w", appearWithin, err)
		}
	}
}
