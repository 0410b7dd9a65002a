package device

// Disk tells a block device from another that later has its path. The zero Disk is no block device.
type Disk struct {
	IsBlock bool
	// Name outlives a power cut, as a serial number does. Instance lasts while the kernel has the device. Either may be unknown.
	Name, Instance string
}

// Same reports whether both are known to be one disk.
func (d Disk) Same(other Disk) bool {
	return d.Name != "" && d.Name == other.Name || d.Instance != "" && d.Instance == other.Instance
}
