package describe

import (
	"fmt"
	"math"
	"math/big"
	"strconv"

	"github.com/stampede/stampede/formats"
)

// Blocks names a range by its blocks: "block 3", "blocks 16-47".
func Blocks(first, count uint64) string {
	if count > 1 {
		return fmt.Sprintf("blocks %d-%d", first, first+count-1)
	}
	return fmt.Sprintf("block %d", first)
}

// Length is the size of some blocks, or their number where the log does not give their size.
func Length(d formats.Device, blocks uint64) string {
	if d.BlockBytes <= 0 {
		return Count(blocks, "block")
	}
	return Size(float64(blocks) * float64(d.BlockBytes))
}

// ExactLength is Length for a request, whose size someone will type in: "1032.5 KiB", not "1.008 MiB".
func ExactLength(d formats.Device, blocks uint64) string {
	const sectorBytes, kib, mib = 512, 1 << 10, 1 << 20
	switch bytes := float64(blocks) * float64(d.BlockBytes); {
	case bytes < kib || math.Mod(bytes, mib) == 0 && bytes <= 1<<30 || math.Mod(bytes, 1<<30) == 0:
		return Length(d, blocks)
	case math.Mod(bytes, mib) == 0:
		return fmt.Sprintf("%.0f MiB", bytes/mib)
	case math.Mod(bytes, sectorBytes) == 0:
		return strconv.FormatFloat(bytes/kib, 'f', -1, 64) + " KiB"
	default:
		return fmt.Sprintf("%.0f bytes", bytes)
	}
}

// Offset is the exact address of a block, as servers print it: "0x14800000".
func Offset(d formats.Device, block uint64) string {
	if d.BlockBytes <= 0 {
		return Blocks(block, 1)
	}
	offsetBytes := new(big.Int).SetUint64(block)
	return fmt.Sprintf("%#x", offsetBytes.Mul(offsetBytes, big.NewInt(d.BlockBytes)))
}

// Extent names a range as a request does: "128 KiB at 0x14800000".
func Extent(d formats.Device, first, count uint64) string {
	if d.BlockBytes <= 0 {
		return Blocks(first, count)
	}
	return ExactLength(d, count) + " at " + Offset(d, first)
}

// Address names one block in every way: "block 83968, at 328 MiB (byte 343932928, 0x14800000)".
func Address(d formats.Device, block uint64) string {
	if d.BlockBytes <= 0 {
		return Blocks(block, 1)
	}
	offsetBytes := new(big.Int).SetUint64(block)
	offsetBytes.Mul(offsetBytes, big.NewInt(d.BlockBytes))
	if offsetBytes.Cmp(big.NewInt(1024)) < 0 {
		return fmt.Sprintf("block %d, at byte %d", block, offsetBytes)
	}
	return fmt.Sprintf("block %d, at %s (byte %d, %#x)", block, Length(d, block), offsetBytes, offsetBytes)
}

// Place names the key or the range that a call touched, or is empty.
func Place(d formats.Device, call formats.Event) string {
	switch key := detail(call).Key; {
	case call.Count > 0:
		return Extent(d, call.Block, uint64(call.Count))
	case key != "" && call.Op != formats.Action && call.Op != formats.Flush:
		return "key " + Value(key)
	}
	return ""
}

// Path names a way to the volume, counted from 1 and with its description, or is empty if there is only one.
func Path(h formats.Header, path uint16) string {
	if len(h.Paths) < 2 || int(path) >= len(h.Paths) {
		return ""
	}
	return fmt.Sprintf("%s (%s)", PathNumber(path), Text(h.Paths[path], 2*maxValueBytes))
}

// PathNumber is Path without the description.
func PathNumber(path uint16) string { return fmt.Sprintf("path %d", int(path)+1) }
