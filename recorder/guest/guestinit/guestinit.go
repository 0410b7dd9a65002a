// Package guestinit is the inside of a guest that package guest boots: process
// 1, which prepares the system and is the host's agent. A program becomes
// fit for that role by starting with
//
//	if guestinit.IsInit() {
//		guestinit.Main()
//	}
package guestinit

import (
	"os"

	"github.com/stampede/stampede/recorder/guest/internal/inside"
)

// IsInit reports whether this process is the init of such a guest. Being
// process 1 of a container is not enough.
func IsInit() bool {
	if os.Getpid() != 1 {
		return false
	}
	_, err := os.Stat(inside.ModuleList)
	return err == nil
}

// Main serves the host and then powers the machine off. It never returns, and
// panics unless IsInit.
func Main() {
	if !IsInit() {
		panic("guestinit: this process is not the init of a guest")
	}
	runAsInit()
}
