//go:build !linux

package device

import "io/fs"

// Identify identifies nothing, since only on Linux can a file be a target.
func Identify(fs.FileInfo) FileID { return FileID{} }
