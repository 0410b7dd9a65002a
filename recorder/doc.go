// Package recorder drives a block device from many clients at once, and logs
// what each asked and got. It judges nothing: package checker decides the log.
//
// A target is the built-in disk or a Go backend, in process or behind a real
// ublk device, or else a block device, a file or an NBD export. A run destroys
// the data on its target.
package recorder
