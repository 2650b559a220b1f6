package topology

import (
	"errors"
	"io/fs"
	"os"
	"strings"
)

// Limits on a file or a spec. A subnet has 49,151 LIDs, so the largest one stays well below them.
const (
	maxNodes     = 100_000
	maxAllPorts  = 4_000_000
	maxNodePorts = 254
	// maxListedPorts is lower than maxAllPorts, since each of those has a line.
	maxListedPorts = 1_000_000
)

// Load parses the file of that name or, if there is none, generates the spec.
func Load(fileOrSpec string) (*Fabric, error) {
	file, err := os.Open(fileOrSpec)
	if errors.Is(err, fs.ErrNotExist) && looksLikeSpec(fileOrSpec) {
		return Generate(fileOrSpec)
	}
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return Parse(fileOrSpec, file)
}

func looksLikeSpec(text string) bool {
	head, _, _ := strings.Cut(text, "/")
	return strings.Contains(head, ":") || len(formsOf(head)) > 0
}
