package config

import (
	"fmt"
	"io"
	"os"

	"github.com/cespare/xxhash/v2"
)

// digestedBytes keeps a huge file from holding up its refusal.
const digestedBytes = 256 << 20

// digestOf is 0 for what cannot be read, or not twice.
func digestOf(path string) uint64 {
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
		return 0
	}
	file, err := os.Open(path)
	if err != nil {
		return 0
	}
	defer file.Close()
	digest := xxhash.New()
	_, _ = io.CopyN(digest, file, digestedBytes) // whoever parses the file says what is wrong
	return digest.Sum64()
}

// ChangesSince names the options that have other values than before, keys without those, and the input files that have been edited.
func (c *Config) ChangesSince(old *Config) (changes []string) {
	before := old.options()
	for i, o := range c.options() {
		was, is := old.spell(before[i], true), c.spell(o, true)
		switch {
		case was != is && o.secret:
			changes = append(changes, o.name)
		case was != is:
			changes = append(changes, fmt.Sprintf("%s from %s to %s", o.name, was, is))
		case c.digests[o.name] != old.digests[o.name] && !o.startOnly:
			changes = append(changes, is)
		}
	}
	return changes
}
