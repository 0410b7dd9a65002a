package device

import (
	"errors"
	"net"
	"os"
	"syscall"
)

// RemoveDeadSocket removes path if it is a Unix socket on which nothing listens.
func RemoveDeadSocket(path string) error {
	if info, _ := os.Lstat(path); info == nil || info.Mode().Type() != os.ModeSocket {
		return nil
	}
	conn, err := net.Dial("unix", path)
	if err == nil {
		return conn.Close()
	}
	if errors.Is(err, syscall.ECONNREFUSED) {
		return os.Remove(path)
	}
	return nil
}
