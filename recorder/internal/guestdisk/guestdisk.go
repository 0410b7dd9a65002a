// Package guestdisk serves a guest's disks from the host, with no root and no FUSE.
//
// Each disk is a sparse file behind an NBD server, whose client is QEMU. It has a
// volatile cache: after a power cut each sector holds one of the contents that it
// has had since the disk's last flush, as package volatile states. A sector is
// never torn, a discarded one reads as zeros, and a failed flush loses nothing.
//
// Any request may be held while later ones pass, and in spells all of a disk's writes or reads are.
// Errors strike one disk of the set, chosen by the seed, since that is what redundancy claims to survive.
package guestdisk

import (
	"errors"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/stampede/stampede/recorder/internal/storage"
)

const (
	// Disks take the PCI slots from firstSlot up, above those that QEMU hands out by itself.
	firstSlot = 0x10
	maxDisks  = 15
)

// Options describe the disks of a run.
type Options struct {
	SizesBytes []int64
	// SectorBytes is 512, which 0 stands for, or 4096.
	SectorBytes int64
	Faults      storage.Faults
	Seed        uint64
	// Keep, unless empty, is an existing folder in which the images are made, and
	// stay after Close as disk1.img and so on. Otherwise they are temporary.
	Keep string
}

func (o Options) check() error {
	switch {
	case len(o.SizesBytes) == 0 || len(o.SizesBytes) > maxDisks:
		return fmt.Errorf("a guest takes from 1 to %d of --disk, not %d", maxDisks, len(o.SizesBytes))
	case o.SectorBytes != 512 && o.SectorBytes != 4096:
		return fmt.Errorf("a guest's disks have a --sector of 512 or 4096 bytes, not %d", o.SectorBytes)
	case o.Faults.Has(storage.Names):
		return errors.New("the storage fault names is for a folder: leave it out with --disk")
	}
	for _, size := range o.SizesBytes {
		if size <= 0 || size%o.SectorBytes != 0 {
			return fmt.Errorf("a --disk of %d bytes is not one or more whole sectors of %d: give a size such as 256M", size, o.SectorBytes)
		}
	}
	return nil
}

func imageName(index int) string { return fmt.Sprintf("disk%d.img", index+1) }

// wiring is how a guest reaches its disks.
type wiring struct {
	options Options
	// sockets is a folder that only this user can enter.
	sockets string
}

func (w wiring) socket(index int) string { return filepath.Join(w.sockets, fmt.Sprint(index+1)) }

// Arguments attach the disks to QEMU. They hold from Open to Close.
//
// The controller is virtio-blk. It has no FUA, so the kernel itself follows such a write with a flush.
// QEMU's nvme drops the FUA bit, which would lose what a correct kernel has promised.
// Its scsi-hd turns FUA into the same flush, and has the kernel retry errors unseen.
func (w wiring) Arguments() (args []string) {
	for i := range w.options.SizesBytes {
		socket := strings.ReplaceAll(w.socket(i), ",", ",,")
		args = append(args,
			"-blockdev", fmt.Sprintf("nbd,node-name=disk%d,discard=unmap,server.type=unix,server.path=%s", i+1, socket),
			// By default QEMU merges requests, and stops the guest when a write finds no space.
			"-device", fmt.Sprintf("virtio-blk-pci,drive=disk%[1]d,serial=disk%[1]d,addr=%#[2]x,logical_block_size=%[3]d,physical_block_size=%[3]d,"+
				"write-cache=on,request-merging=off,rerror=report,werror=report", i+1, firstSlot+i, w.options.SectorBytes))
	}
	return args
}

// Modules are the drivers that the guest must load.
func (wiring) Modules() []string { return []string{"virtio_pci", "virtio_blk"} }

// Devices has a pattern for each disk in order. In the guest it has one match, whose base is the disk's name.
func (w wiring) Devices() (patterns []string) {
	for i := range w.options.SizesBytes {
		patterns = append(patterns, fmt.Sprintf("/sys/bus/pci/devices/0000:00:%02x.0/virtio*/block/*", firstSlot+i))
	}
	return patterns
}
