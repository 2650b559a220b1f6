//go:build !linux

package rows

func wantHugePages([][]byte) {}
