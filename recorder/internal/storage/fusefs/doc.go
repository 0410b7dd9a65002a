// Package fusefs serves a volatile.Folder through FUSE, and injects faults into the calls.
//
// One FS is one mount, from one power cut to the next, so that nothing which the
// kernel has cached and no descriptor of the old server outlives a cut. Locks are
// left to the kernel, which cannot see those on the real files, so a file that has one is not
// opened. The kernel turns copy_file_range into reads and writes.
package fusefs
