// Package uring is as much of io_uring as Stampede needs. A Ring carries the
// ublk server's driver commands, and belongs to one thread. A Shared one
// carries the recorder's requests, for any number of goroutines.
package uring
