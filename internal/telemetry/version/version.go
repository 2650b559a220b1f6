// Package version says which build of weft this is.
package version

import (
	"regexp"
	"runtime/debug"
	"strings"
)

// Release is the latest release. The commit that raises it gets the tag v plus this.
const Release = "0.1.0"

// String is the release, and for a build from a later commit also its time and hash, as in
// 0.1.0+20270105093000.1a2b3c4d5e6f. dpkg and rpm sort that after the release, and by time.
func String() string {
	if info, ok := debug.ReadBuildInfo(); ok {
		return fromModule(info.Main.Version)
	}
	return Release
}

var pseudoVersion = regexp.MustCompile(`(\d{14})-([0-9a-f]{12})`)

// fromModule takes the version that the Go tools stamped, which is none if they could not ask git.
func fromModule(stamp string) string {
	var build []string
	if m := pseudoVersion.FindStringSubmatch(stamp); m != nil {
		build = m[1:]
	}
	if strings.HasSuffix(stamp, "+dirty") {
		build = append(build, "dirty")
	}
	return strings.TrimSuffix(Release+"+"+strings.Join(build, "."), "+")
}
