//go:build !linux

package ublk

import (
	"fmt"
	"runtime"
)

func available() error {
	return fmt.Errorf("%w: it is part of Linux, and this is %s", ErrNoDriver, runtime.GOOS)
}

func serve(Backend, Options) (path string, stop func() error, err error) {
	return "", nil, available()
}

func removeDead(string) (bool, error) { return false, nil }
