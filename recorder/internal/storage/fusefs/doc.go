// Package fusefs serves a volatile.Folder through FUSE, and injects faults into the calls.
//
// One FS is one mount, from one power cut to the next, so that nothing which the
// kernel has cached and no descriptor of the old server outlives a cut. Locks are
// left to the kernel, and so is copy_file_range, which it turns into reads and writes.
package fusefs
