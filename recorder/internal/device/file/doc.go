// Package file opens a block device or a regular file as a device.Device, with
// O_DIRECT, and refuses one that is plainly in use.
package file
