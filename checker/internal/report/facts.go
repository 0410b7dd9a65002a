package report

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/stampede/stampede/checker/internal/describe"
	"github.com/stampede/stampede/formats"
)

// limits are the settings that say what a target would take, with the commands that each bounds.
var limits = map[string]struct {
	label string
	ops   []formats.Op
}{
	"max_io_bytes":      {"Reads and writes", []formats.Op{formats.Read, formats.Write}},
	"max_zero_bytes":    {"Writes of zeros", []formats.Op{formats.Zero}},
	"max_discard_bytes": {"Discards", []formats.Op{formats.Discard}},
}

var settingLabels = map[string]string{
	"offset_bytes": "Range starts at", "length_bytes": "Range allowed", "base": "Base image", "skip": "Left out", "nbd": "NBD negotiated",
	"server": "Server", "crash_cmd": "Crash command", "recover_cmd": "Recovery command", "snapshot_cmd": "Snapshot command", "reset_cmd": "Reset command",
	"storage": "Storage", "storage_faults": "Storage faults", "ops": "Operations planned", "duration": "Duration planned",
	"plan": "Plan", "setup_cmd": "Setup command", "disks": "Guest's disks, in bytes", "guest": "In a guest", "link_faults": "Link faults", "io": "I/O",
	"reduced_from": "Reduced from the run", "rounds": "Rounds", "round_stride_bytes": "Rounds move by", "witness": "Witness of",
}

// facts lists what a header says of its run. largest has the most blocks that each command was sent with, and is nil if the log was not read.
func facts(h formats.Header, largest map[formats.Op]uint32) []pair {
	var all []pair
	add := func(label, text string) {
		if text != "" && text != "0" {
			all = append(all, pair{describe.Text(label, maxLabelBytes), sentence(text)})
		}
	}
	if !h.Started.IsZero() {
		add("Started", h.Started.UTC().Format(time.DateTime)+" UTC")
	}
	add("Target", h.Target)
	for i, path := range firstFew(h.Paths) {
		add(capital(describe.PathNumber(uint16(i))), name(path))
	}
	if d := h.Device; d.SizeBytes > 0 {
		add("Device", fmt.Sprintf("%s in sectors of %d bytes, checked in blocks of %d", describe.Size(d.SizeBytes), d.SectorBytes, d.BlockBytes))
		add("Write cache", map[bool]string{true: "volatile", false: "none advertised"}[d.WriteCache])
		add("Connections", fmt.Sprint(d.Connections))
	}
	add("Injected fault", h.Fault)
	add("Workload", h.Workload)
	add("Workers", fmt.Sprint(h.Workers))
	add("Crashes planned", fmt.Sprint(h.Crashes))
	add("Restarts planned", fmt.Sprint(h.Actions[formats.ActionRestart]))
	add("Snapshots planned", fmt.Sprint(h.Actions[formats.ActionSnapshot]))
	if h.Has(formats.FeatureSnapshots) {
		add("Snapshots must hold", string(cmp.Or(h.SnapshotHolds, formats.HoldsFlushed))+" writes")
	}
	add("Seed", fmt.Sprint(h.Seed))
	add("Kernel", h.Kernel)
	add("Run", h.RunID)
	settings := h.Settings.Texts()
	delete(settings, "must_complete")
	for _, key := range firstFew(slices.Sorted(maps.Keys(settings))) {
		label, text := cmp.Or(settingLabels[key], key), name(settings[key])
		if bytes, err := strconv.ParseInt(text, 10, 64); err == nil && strings.HasSuffix(key, "_bytes") {
			text = describe.Size(bytes)
		}
		if limit, ok := limits[key]; ok {
			label, text = limit.label, sent(h.Device, largest, limit.ops)+"the target's limit is "+text
		}
		add(label, text)
	}
	return all
}

func sent(d formats.Device, largest map[formats.Op]uint32, ops []formats.Op) string {
	var blocks uint32
	for _, op := range ops {
		blocks = max(blocks, largest[op])
	}
	switch {
	case largest == nil:
		return ""
	case blocks == 0:
		return "none was sent; "
	}
	return "the largest sent was " + describe.ExactLength(d, uint64(blocks)) + "; "
}
