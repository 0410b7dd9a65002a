package uring

import (
	"testing"
	"unsafe"
)

// The wanted values are what a C compiler makes of io_uring.h.
func TestLayoutMatchesTheKernelHeader(t *testing.T) {
	for _, c := range []struct {
		name      string
		got, want uintptr
	}{
		{"io_uring_params", unsafe.Sizeof(params{}), 120},
		{"io_uring_params.sq_off.array", unsafe.Offsetof(params{}.sqArray), 64},
		{"io_uring_params.cq_off.cqes", unsafe.Offsetof(params{}.cqes), 100},
		{"io_uring_sqe, doubled", unsafe.Sizeof(submission{}), 128},
		{"io_uring_sqe.cmd_op", unsafe.Offsetof(submission{}.offset), 8},
		{"io_uring_sqe.addr", unsafe.Offsetof(submission{}.address), 16},
		{"io_uring_sqe.len", unsafe.Offsetof(submission{}.length), 24},
		{"io_uring_sqe.user_data", unsafe.Offsetof(submission{}.token), 32},
		{"io_uring_sqe.cmd", unsafe.Offsetof(submission{}.payload), 48},
		{"io_uring_cqe", unsafe.Sizeof(Completion{}), 16},
		{"io_uring_getevents_arg", unsafe.Sizeof(waitArgument{}), 24},
	} {
		if c.got != c.want {
			t.Errorf("%s: got %d, want %d", c.name, c.got, c.want)
		}
	}
}
