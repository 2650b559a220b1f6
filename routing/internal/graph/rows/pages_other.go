//go:build !linux

package rows

func wantHugePages([][]byte) {}

// Prefault does nothing on this system.
func Prefault([][]byte, func() bool) {}
