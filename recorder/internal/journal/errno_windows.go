package journal

import "syscall"

func errnoName(errno syscall.Errno) string { return errno.Error() }
