// Package version says which build a program is.
package version

import (
	"fmt"
	"runtime"
	"runtime/debug"

	"github.com/stampede/stampede/formats"
)

// String starts with the tag or commit that Go stamped into the build.
func String() string {
	module := "(devel)"
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		module = info.Main.Version
	}
	return fmt.Sprintf("%s (log format %d, %s, %s/%s)", module, formats.Version, runtime.Version(), runtime.GOOS, runtime.GOARCH)
}
