//go:build unix && !linux

package guest

import "syscall"

// detached keeps the terminal's Ctrl-C from QEMU. If we die, the guest sees its
// port close and powers off.
func detached() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setpgid: true} }
