// Package abi mirrors the part of Linux's include/uapi/linux/ublk_cmd.h that
// the server uses, as of Linux 6.12.
package abi

import (
	"structs"
	"unsafe"
)

// Commands are encoded as ioctl numbers: direction, size, type 'u', number.
const (
	controlRead      = 2<<30 | uint32(unsafe.Sizeof(ControlCommand{}))<<16 | 'u'<<8
	controlReadWrite = 3<<30 | uint32(unsafe.Sizeof(ControlCommand{}))<<16 | 'u'<<8
	ioReadWrite      = 3<<30 | uint32(unsafe.Sizeof(IOCommand{}))<<16 | 'u'<<8
)

// Commands to /dev/ublk-control.
const (
	GetDeviceInfo     = controlRead | 0x02
	AddDevice         = controlReadWrite | 0x04
	DeleteDevice      = controlReadWrite | 0x05
	StartDevice       = controlReadWrite | 0x06
	StopDevice        = controlReadWrite | 0x07
	SetParams         = controlReadWrite | 0x08
	GetFeatures       = controlRead | 0x13
	DeleteDeviceAsync = controlRead | 0x14
)

// Commands to /dev/ublkcN.
const (
	Fetch          = ioReadWrite | 0x20
	CommitAndFetch = ioReadWrite | 0x21
)

// Operations, in the low byte of Request.OpFlags.
const (
	OpRead        = 0
	OpWrite       = 1
	OpFlush       = 2
	OpDiscard     = 3
	OpWriteZeroes = 5
	OpMask        = 0xff
)

// Flags in Request.OpFlags.
const (
	RequestFUA     = 1 << 13
	RequestNoUnmap = 1 << 15
)

// Values in DeviceInfo.
const (
	FeatureUserRecovery = 1 << 3
	FeatureIoctlEncode  = 1 << 6
)

// Values in Params.
const (
	ParamsBasic       = 1 << 0
	ParamsDiscard     = 1 << 1
	AttrVolatileCache = 1 << 2
	AttrFUA           = 1 << 3
)

const (
	// AnyDevice asks AddDevice for the lowest free number.
	AnyDevice = ^uint32(0)
	// NoQueue marks a control command as meant for the whole device.
	NoQueue = ^uint16(0)
	// MaxDepth also spaces the queues' request tables in /dev/ublkcN.
	MaxDepth = 4096
	// MaxQueues is the driver's limit, which it lowers to the number of processors.
	MaxQueues = 4096
	// MaxIOBytes is the room that the driver's addressing gives one request.
	MaxIOBytes = 1 << 25
	// SectorShift converts the ABI's sectors, always 512 bytes, to bytes.
	SectorShift = 9
)

// ControlCommand is struct ublksrv_ctrl_cmd.
type ControlCommand struct {
	_           structs.HostLayout
	Device      uint32
	Queue       uint16
	BufferBytes uint16
	Buffer      uint64
	Data        uint64
	_           [8]byte
}

// DeviceInfo is struct ublksrv_ctrl_dev_info.
type DeviceInfo struct {
	_          structs.HostLayout
	Queues     uint16
	Depth      uint16
	_          uint32
	MaxIOBytes uint32
	Device     uint32
	_          uint64
	Features   uint64
	// ServerData is the server's own: the driver only stores it.
	ServerData uint64
	_          [24]byte
}

// Request is struct ublksrv_io_desc.
type Request struct {
	_           structs.HostLayout
	OpFlags     uint32
	Sectors     uint32
	StartSector uint64
	_           uint64
}

// IOCommand is struct ublksrv_io_cmd.
type IOCommand struct {
	_      structs.HostLayout
	Queue  uint16
	Tag    uint16
	Result int32
	Buffer uint64
}

// Params is struct ublk_params up to the end of its discard part. The driver
// accepts a prefix.
type Params struct {
	_           structs.HostLayout
	LengthBytes uint32
	Types       uint32

	Attrs         uint32
	LogicalShift  uint8
	PhysicalShift uint8
	OptimalShift  uint8
	MinimumShift  uint8
	MaxSectors    uint32
	_             uint32
	DeviceSectors uint64
	_             uint64

	_                       uint32
	DiscardGranularityBytes uint32
	MaxDiscardSectors       uint32
	MaxWriteZeroesSectors   uint32
	MaxDiscardSegments      uint16
	_                       [6]byte
}
