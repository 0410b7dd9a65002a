//go:build !linux

package device

import "io/fs"

// Identify identifies nothing, since only on Linux can a file be a target.
func Identify(fs.FileInfo) FileID { return FileID{} }

// SizeBytes is the size of a file.
func SizeBytes(info fs.FileInfo) int64 { return info.Size() }
