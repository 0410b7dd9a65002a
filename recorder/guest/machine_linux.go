package guest

import "syscall"

// detached keeps the terminal's Ctrl-C from QEMU, so that the recorder inside
// can close its log, but does not let QEMU outlive us.
func detached() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
}
