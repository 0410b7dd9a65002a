package uring

import "structs"

// From include/uapi/linux/io_uring.h.
const (
	setupSubmitAll    = 1 << 7
	setupCoopTaskrun  = 1 << 8
	setupSQE128       = 1 << 10
	setupSingleIssuer = 1 << 12
	setupDeferTaskrun = 1 << 13

	enterGetEvents = 1 << 0
	enterExtArg    = 1 << 3

	// Each read is followed by its write.
	opReadv     = 1
	opRead      = 22
	opFsync     = 3
	opFallocate = 17
	opPollAdd   = 6
	opURingCmd  = 46

	fsyncData      = 1 << 0
	pollMultishot  = 1 << 0
	completionMore = 1 << 1

	offsetSubmissions = 0x10000000
)

// params is struct io_uring_params.
type params struct {
	_                    structs.HostLayout
	sqEntries, cqEntries uint32
	flags                uint32
	_                    [7]uint32

	sqHead, sqTail uint32
	_              [4]uint32
	sqArray        uint32
	_              [3]uint32

	cqHead, cqTail uint32
	_              [3]uint32
	cqes           uint32
	_              [4]uint32
}

// submission is struct io_uring_sqe in its 128-byte form.
type submission struct {
	_      structs.HostLayout
	opcode uint8
	_      [3]byte
	fd     int32
	// offset also holds a driver command.
	offset, address uint64
	length          uint32
	opFlags         uint32
	token           uint64
	_               [8]byte
	payload         [80]byte
}

// Completion is struct io_uring_cqe.
type Completion struct {
	_     structs.HostLayout
	Token uint64
	// Result is a negated errno on failure.
	Result int32
	flags  uint32
}

// waitArgument is struct io_uring_getevents_arg.
type waitArgument struct {
	_       structs.HostLayout
	_       [16]byte
	timeout uint64
}

// timespec is struct __kernel_timespec.
type timespec struct {
	_                    structs.HostLayout
	seconds, nanoseconds int64
}
