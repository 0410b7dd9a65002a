//go:build !linux

package hunt

import "syscall"

func attributes() *syscall.SysProcAttr { return nil }

// unmountBelow has nothing to do, since only on Linux does a run mount anything.
func unmountBelow(string) bool { return true }
