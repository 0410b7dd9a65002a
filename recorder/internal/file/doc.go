// Package file opens a block device or a regular file as a device.Device, with
// O_DIRECT, and refuses one that is plainly in use.
package file

import "errors"

// ErrRefused is wrapped by errors that waiting will not cure.
var ErrRefused = errors.New("refusing to write")
