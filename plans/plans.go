// Package plans holds the shipped plans. Each is NAME.toml, and opens with a
// comment that says in one line what it tests. The files beside a plan are its scripts.
package plans

import "embed"

// Files is this folder.
//
//go:embed *
var Files embed.FS
