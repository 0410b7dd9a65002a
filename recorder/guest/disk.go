package guest

import (
	"errors"
	"fmt"
	"io/fs"
	"regexp"
	"strconv"
	"strings"
)

// disk is a vhost-user-blk device.
type disk struct {
	socket string
	queues int
}

// args needs the guest's memory, all of which the server must be able to map.
func (d *disk) args(memoryMiB int64) []string {
	return []string{
		"-object", fmt.Sprintf("memory-backend-memfd,id=memory,size=%dM,share=on", memoryMiB), "-numa", "node,memdev=memory",
		"-chardev", "socket,id=disk,path=" + optionValue(d.socket),
		"-device", fmt.Sprintf("vhost-user-blk-pci,chardev=disk,num-queues=%d", d.queues),
	}
}

// errDisk is wrapped where QEMU refused the disk, for which no other accelerator or further boot would help.
var errDisk = errors.New("QEMU could not attach the vhost-user server")

var mostQueues = regexp.MustCompile(`maximum number of queues supported by the backend is (\d+)`)

// refusal takes QEMU's messages after a failed start. It reports whether it has changed d so that another is worth trying.
func (d *disk) refusal(messages string) (again bool, err error) {
	if match := mostQueues.FindStringSubmatch(messages); match != nil {
		if most, _ := strconv.Atoi(match[1]); most > 0 && most < d.queues {
			d.queues = most
			return true, nil
		}
	}
	switch {
	case strings.Contains(messages, "id=disk") && strings.Contains(messages, "Failed to connect"):
		return false, fmt.Errorf("%w: its listener: %w", errDisk, fs.ErrNotExist)
	case strings.Contains(messages, "id=disk"), strings.Contains(messages, "vhost"), strings.Contains(messages, "memfd"):
		return false, errDisk
	}
	return false, nil
}
