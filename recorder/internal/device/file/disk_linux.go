package file

import (
	"cmp"
	"strings"

	"github.com/stampede/stampede/recorder/internal/device"
)

// identify takes the folder of a whole disk in sysfs.
func identify(dir string) device.Disk {
	d := device.Disk{IsBlock: true}
	for _, name := range []string{"wwid", "device/wwid", "serial", "device/serial", "md/uuid", "dm/uuid", "dm/name", "loop/backing_file"} {
		d.Name = cmp.Or(d.Name, strings.TrimSpace(attribute(dir, name)))
	}
	if sequence := attribute(dir, "diskseq"); sequence != "" {
		d.Instance = attribute("/proc/sys/kernel/random", "boot_id") + " " + sequence
	}
	return d
}
