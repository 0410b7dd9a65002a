package file

import (
	"testing"
	"unsafe"
)

func TestLayoutsMatchTheKernel(t *testing.T) {
	var request iocb
	var event ioEvent
	got := [...]uintptr{
		unsafe.Sizeof(request), unsafe.Offsetof(request.rwFlags), unsafe.Offsetof(request.command), unsafe.Offsetof(request.fd),
		unsafe.Offsetof(request.buffer), unsafe.Offsetof(request.offsetBytes), unsafe.Sizeof(event), unsafe.Offsetof(event.result),
	}
	if want := [...]uintptr{64, 12, 16, 20, 24, 40, 32, 16}; got != want {
		t.Errorf("got %v, want %v", got, want)
	}
}
