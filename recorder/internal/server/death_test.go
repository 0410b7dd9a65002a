package server

import (
	"strings"
	"syscall"
	"testing"
)

func stateAfter(output string, exit ExitError) State {
	var all transcript
	(&stream{to: &all}).write([]byte(output))
	s := State{Exit: exit}
	s.Output, s.Excerpt = all.lines()
	return s
}

func TestDeathsHaveStableTitles(t *testing.T) {
	aborted, noise := ExitError{Signal: syscall.SIGABRT}, strings.Repeat("a line of the log\n", 500)
	for _, c := range []struct {
		output string
		exit   ExitError
		want   Death
	}{
		{"qemu-nbd: ../../block/qed.c:1234: qed_aio_write_alloc: Assertion `!s->plugged' failed.\n", aborted,
			Death{"SIGABRT: qed_aio_write_alloc: Assertion `!s->plugged' failed", true}},
		{"free(): invalid pointer\nAborted (core dumped)\n", ExitError{}, Death{"SIGABRT: free(): invalid pointer", true}},
		{"", ExitError{Status: 128 + int(syscall.SIGSEGV)}, Death{"SIGSEGV", false}},
		{"run.sh: line 3:  4242 Bus error               (core dumped) ./server\n", ExitError{}, Death{"SIGBUS", true}},
		{"panic: runtime error: index out of range [17] with length 4\n\ngoroutine 52 [running]:\npanic({0x1, 0x2})\n" +
			"example.com/store.(*Log).Read(0xc000123456, {0xc0004, 0x200})\n\t/src/log.go:71 +0x1d\n", ExitError{Status: 2},
			Death{"panic: runtime error: index out of range [N] with length N in example.com/store.(*Log).Read", true}},
		{"SIGSEGV: segmentation violation\nPC=0x7f m=0 sigcode=1\n", ExitError{Status: 2}, Death{"SIGSEGV", false}},
		{"thread 'main' (771) panicked at src/map.rs:10:5:\nextent 9 overlaps\n", ExitError{Status: 101}, Death{"panicked at src/map.rs:N:N: extent N overlaps", true}},
		{"==91==ERROR: AddressSanitizer: heap-use-after-free on address 0x60\n" + strings.Repeat("    #1 0x55 in f\n", 60) +
			"SUMMARY: AddressSanitizer: heap-use-after-free /src/cow.c:88:3 in cow_read\n", ExitError{Status: 1},
			Death{"AddressSanitizer: heap-use-after-free cow.c:N:N in cow_read", false}},
		{"2026-01-02 03:04:05.678 UTC [7] LOG:  server process (PID 99) was terminated by signal 11: Segmentation fault\n", ExitError{}, Death{"SIGSEGV", false}},
		{"2026-01-02 03:04:05.678 UTC [9] PANIC:  could not fsync file \"base/5/16384\": Input/output error\n", aborted,
			Death{`SIGABRT: PANIC: could not fsync file "base/N/N": Input/output error`, true}},

		{"thread 'worker' panicked at src/a.rs:1:1:\nthe client left\n", ExitError{Signal: syscall.SIGTERM}, Death{}},
		{"panic: oops\ngoroutine 7 [running]:\nruntime/debug.Stack()\n", ExitError{}, Death{}},
		{"http: panic serving 127.0.0.1:1: oops\ngoroutine 7 [running]:\n", ExitError{}, Death{}},
		{"panic: is only a word here\nAborted connection 5 to db\nSIGTERM: stopping\n", ExitError{Status: 1}, Death{}},
		{"SUMMARY: UndefinedBehaviorSanitizer: undefined-behavior a.c:1:1\n", ExitError{}, Death{}},
		{"LOG:  server process (PID 99) was terminated by signal 9: Killed\n", ExitError{Signal: syscall.SIGKILL}, Death{}},
	} {
		if got, died := stateAfter(noise+c.output+noise, c.exit).Death(); got != c.want || died != (c.want != Death{}) {
			t.Errorf("%q: got %+v, want %+v", c.output, got, c.want)
		}
	}
}

func FuzzDeath(f *testing.F) {
	f.Add("panic: x\ngoroutine 1 [running]:\nmain.f()\nthread 'a' panicked at b:\n", 101)
	f.Fuzz(func(t *testing.T, output string, status int) {
		s := stateAfter(output, ExitError{Status: status})
		if death, _ := s.Death(); strings.ContainsAny(death.Title, "\n\x1b") || len(s.Excerpt) > maxExcerptLines {
			t.Errorf("%+v", death)
		}
	})
}
