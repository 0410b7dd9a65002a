package main

import (
	"fmt"
	"runtime"
	"runtime/debug"

	"github.com/stampede/stampede/formats"
)

// version is the tag or commit that Go stamped into the build.
func version() string {
	module := "(devel)"
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		module = info.Main.Version
	}
	return fmt.Sprintf("%s (log format %d, %s, %s/%s)", module, formats.Version, runtime.Version(), runtime.GOOS, runtime.GOARCH)
}
