// Package ublk serves a Go Backend as a Linux block device, /dev/ublkbN.
//
// It needs root and the ublk_drv driver of Linux 6.5 or later. The package
// builds on every system, and Available says what is missing.
//
// Each request runs on a goroutine of its own, so a slow backend call never
// holds up another. The device advertises a write cache, FUA, discard and
// write-zeroes exactly when the Backend has the interface for them. The slices
// given to a Backend are page-aligned, and valid only during the call.
//
// The package handles no signals, so close the Device before exiting. A panic
// in the Backend removes the device and then takes its course. What a killed
// process leaves behind is removed by the next Serve.
//
// A process may do blocking I/O on the device that it serves, with two limits.
// It must not map the device into memory: a page fault holds up the garbage
// collector, and with it the server. And it should not be killed during that
// I/O: since Linux 6.15 its requests fail only once it is gone, so it stays until
// the next boot. Leave the I/O to a child process, as package recorder does.
package ublk

import (
	"errors"
	"fmt"
)

var (
	// ErrNoDriver is wrapped by errors that mean the system has no usable ublk driver.
	ErrNoDriver = errors.New("the ublk driver is missing")
	// ErrNoPermission is wrapped by errors that mean the process may not use the driver.
	ErrNoPermission = errors.New("ublk needs root")
)

// Available returns nil if this process can serve a device. Otherwise its
// error wraps ErrNoDriver, ErrNoPermission or both.
func Available() error { return available() }

// Device is a block device that is being served.
type Device struct {
	path  string
	close func() error
}

// Serve creates a block device on b, and returns once it can be opened. The
// kernel may already have read from b by then, looking for partitions.
func Serve(b Backend, o Options) (*Device, error) {
	o, err := o.resolved()
	if err != nil {
		return nil, fmt.Errorf("ublk options: %w", err)
	}
	if err := Available(); err != nil {
		return nil, err
	}
	path, stop, err := serve(b, o)
	if err != nil {
		return nil, err
	}
	return &Device{path: path, close: stop}, nil
}

// Path names the block device, such as /dev/ublkb0.
func (d *Device) Path() string { return d.path }

// Close removes the device. It may be called twice, and under load: requests in
// flight finish, and later ones fail, also on descriptors that are still open.
//
// Backend calls get five seconds to return. After that their requests fail and
// Close returns an error; only then can a call outlive Close.
func (d *Device) Close() error { return d.close() }

// RemoveDead deletes what a killed ublk server, of any make, left of the block
// device at path, so that a restarted server gets the same path. Close every
// descriptor on the device first.
//
// It does nothing if path is not /dev/ublkbN, if the device was made to be
// recovered by its next server, or if a server still holds it after five seconds.
func RemoveDead(path string) (removed bool, err error) { return removeDead(path) }
