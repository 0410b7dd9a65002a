// Package ring is as much of io_uring as ublk needs: driver commands and
// polls. A Ring belongs to the operating-system thread that made it, and
// completions arrive only while that thread is in Submit or Wait.
package ring
