package file

import (
	"fmt"
	"io"
	"math"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/stampede/stampede/recorder/internal/device"
)

// On a block device, both modes of fallocate send write-zeroes: with and without leave to unmap.
const (
	punchHole = unix.FALLOC_FL_PUNCH_HOLE | unix.FALLOC_FL_KEEP_SIZE
	zeroRange = unix.FALLOC_FL_ZERO_RANGE | unix.FALLOC_FL_KEEP_SIZE
)

const minSectorBytes = 512

func sysfsDir(number uint64) string {
	return fmt.Sprintf("/sys/dev/block/%d:%d", unix.Major(number), unix.Minor(number))
}

// attribute reads a file of sysfs, and is empty if there is none.
func attribute(dir, name string) string {
	text, _ := os.ReadFile(dir + "/" + name)
	return strings.TrimSuffix(string(text), "\n")
}

// inspect learns what can be learnt without a write.
func (d *direct) inspect(path string) (err error) {
	if err := unix.Fstat(d.fd, &d.stat); err != nil {
		return fmt.Errorf("stat %s: %w", path, err)
	}
	if d.isBlock = d.stat.Mode&unix.S_IFMT == unix.S_IFBLK; d.isBlock {
		d.info, err = blockLimits(path, d.fd, d.stat.Rdev)
	} else {
		d.info, err = fileLimits(path, d.fd, d.stat.Size)
	}
	return err
}

func blockLimits(path string, fd int, number uint64) (device.Info, error) {
	sizeBytes, err := unix.Seek(fd, 0, io.SeekEnd)
	if err != nil || sizeBytes == 0 {
		return device.Info{}, fmt.Errorf("%s has no size: is anything attached to it?", path)
	}
	dir, err := filepath.EvalSymlinks(sysfsDir(number))
	if err != nil {
		return device.Info{}, fmt.Errorf("read the limits of %s from sysfs: %w", path, err)
	}
	if attribute(dir, "partition") != "" {
		dir = filepath.Dir(dir)
	}
	limit := func(name string) int64 {
		n, _ := strconv.ParseInt(attribute(dir, "queue/"+name), 10, 64) // what is not stated is not offered
		return n
	}
	cached := attribute(dir, "queue/write_cache") != "write through"
	return device.Info{
		Disk:            identify(dir),
		SizeBytes:       sizeBytes,
		SectorBytes:     limit("logical_block_size"),
		MaxIOBytes:      limit("max_sectors_kb") << 10,
		MaxZeroBytes:    limit("write_zeroes_max_bytes"),
		MaxDiscardBytes: limit("discard_max_bytes"),
		WriteCache:      cached,
		Flush:           cached,
		FUA:             cached && limit("fua") == 1,
	}, nil
}

func fileLimits(path string, fd int, sizeBytes int64) (device.Info, error) {
	if sizeBytes == 0 {
		return device.Info{}, fmt.Errorf("%s is empty: give it a size, as with `truncate -s 8G`", path)
	}
	// A page suits every file system that does not state its alignment.
	info := device.Info{SectorBytes: int64(os.Getpagesize()), MaxIOBytes: math.MaxInt32, WriteCache: true, Flush: true, FUA: true, Extents: true}
	var stat unix.Statx_t
	if unix.Statx(fd, "", unix.AT_EMPTY_PATH, unix.STATX_DIOALIGN, &stat) == nil && stat.Dio_offset_align != 0 {
		info.SectorBytes = max(int64(stat.Dio_offset_align), minSectorBytes)
	}
	if info.SizeBytes = sizeBytes - sizeBytes%info.SectorBytes; info.SizeBytes == 0 {
		return info, fmt.Errorf("%s has only %d bytes, less than one sector of %d: give it a size, as with `truncate -s 8G`", path, sizeBytes, info.SectorBytes)
	}
	return info, nil
}

// learnCommands completes the limits of a target that the run may write.
func (d *direct) learnCommands(path string) error {
	if d.isBlock {
		if attribute(sysfsDir(d.stat.Rdev), "ro") == "1" {
			return refusal(path, "it is read-only")
		}
		return nil
	}
	// The only way to learn what fallocate can do is to try it, here beyond the end of the data.
	const probeBytes = 1 << 20
	beyond := (d.stat.Size/probeBytes + 1) * probeBytes
	if unix.Fallocate(d.fd, punchHole, beyond, probeBytes) == nil {
		d.info.MaxZeroBytes, d.info.MaxDiscardBytes = d.stat.Size, d.stat.Size
		d.info.ZeroAlwaysUnmaps = unix.Fallocate(d.fd, zeroRange, beyond, d.info.SectorBytes) != nil
		_ = unix.Fallocate(d.fd, punchHole, beyond, probeBytes) // at worst one block stays allocated
	}
	return nil
}
