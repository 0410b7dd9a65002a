package abi

import (
	"testing"
	"unsafe"
)

// The wanted values are what a C compiler makes of Linux 6.12's ublk_cmd.h.
func TestLayoutMatchesTheKernelHeader(t *testing.T) {
	for _, c := range []struct {
		name      string
		got, want uintptr
	}{
		{"ublksrv_ctrl_cmd", unsafe.Sizeof(ControlCommand{}), 32},
		{"ublksrv_ctrl_cmd.data", unsafe.Offsetof(ControlCommand{}.Data), 16},
		{"ublksrv_ctrl_dev_info", unsafe.Sizeof(DeviceInfo{}), 64},
		{"ublksrv_ctrl_dev_info.dev_id", unsafe.Offsetof(DeviceInfo{}.Device), 12},
		{"ublksrv_ctrl_dev_info.ublksrv_flags", unsafe.Offsetof(DeviceInfo{}.ServerData), 32},
		{"ublksrv_io_desc", unsafe.Sizeof(Request{}), 24},
		{"ublksrv_io_cmd", unsafe.Sizeof(IOCommand{}), 16},
		{"ublk_params.basic.dev_sectors", unsafe.Offsetof(Params{}.DeviceSectors), 24},
		{"ublk_params.discard.discard_granularity", unsafe.Offsetof(Params{}.DiscardGranularityBytes), 44},
		{"ublk_params.discard.max_discard_segments", unsafe.Offsetof(Params{}.MaxDiscardSegments), 56},
		{"UBLK_U_CMD_ADD_DEV", uintptr(AddDevice), 0xc0207504},
		{"UBLK_U_CMD_GET_FEATURES", uintptr(GetFeatures), 0x80207513},
		{"UBLK_U_CMD_DEL_DEV_ASYNC", uintptr(DeleteDeviceAsync), 0x80207514},
		{"UBLK_U_IO_COMMIT_AND_FETCH_REQ", uintptr(CommitAndFetch), 0xc0107521},
	} {
		if c.got != c.want {
			t.Errorf("%s: got %#x, want %#x", c.name, c.got, c.want)
		}
	}
}
