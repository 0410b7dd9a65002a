//go:build !linux

package vhost

import (
	"errors"
	"time"

	"github.com/stampede/stampede/recorder/internal/device"
)

var errNeedsLinux = device.Unusable(errors.New("a vhost-user target needs Linux"))

// NewBridge fails.
func NewBridge(string) (*Bridge, error) { return nil, errNeedsLinux }

// Dial fails.
func (*Bridge) Dial(time.Time) error { return errNeedsLinux }

// Join fails.
func (*Bridge) Join() error { return errNeedsLinux }
