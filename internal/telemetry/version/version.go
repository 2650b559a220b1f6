// Package version says which build of weft this is.
package version

import "runtime/debug"

// String is the module's version as the Go tools stamped it: a tag, or a date and a commit.
func String() string {
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		return info.Main.Version
	}
	return "(devel)"
}
