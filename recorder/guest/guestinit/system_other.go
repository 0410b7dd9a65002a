//go:build !linux

package guestinit

func runAsInit() { panic("guestinit: a guest runs Linux") }
