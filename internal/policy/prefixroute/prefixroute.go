// Package prefixroute reads OpenSM's prefix-routes.conf, which says by which router each other subnet is reached.
package prefixroute

import (
	"fmt"
	"strings"

	"github.com/weft-sm/weft/internal/text/textfile"
)

// maxRoutes bounds the work of one path query.
const maxRoutes = 4096

// A Route is one line. Zero stands for any prefix, or any router.
type Route struct {
	// Prefix is a subnet's, and Router a port GUID.
	Prefix, Router uint64
	At             textfile.Position
}

// Matches reports whether the route leads to the subnet with a prefix.
func (r Route) Matches(prefix uint64) bool { return r.Prefix == 0 || r.Prefix == prefix }

// IsLinkLocal reports whether a prefix is within fe80::/10, which no router forwards.
func IsLinkLocal(prefix uint64) bool { return prefix>>54 == 0xfe80>>6 }

// Load reads the routes of the subnet with a prefix, in the file's order. The empty path gives none.
func Load(path string, own uint64) (routes []Route, warnings textfile.Warnings, err error) {
	if path == "" {
		return nil, nil, nil
	}
	lines, err := textfile.Read(path)
	if err != nil {
		return nil, nil, err
	}
	for _, line := range lines {
		words, r := strings.Fields(line.Text), Route{At: line.Position}
		if len(words) != 2 {
			return nil, nil, line.Errorf("write a subnet prefix, white space and a router's port GUID; either may be *")
		}
		if r.Prefix, err = parse(words[0], "a subnet prefix, such as fec0000000000001"); err != nil {
			return nil, nil, line.Errorf("%w", err)
		}
		if r.Router, err = parse(words[1], "a port GUID, such as 0002c90300001234"); err != nil {
			return nil, nil, line.Errorf("%w", err)
		}
		if len(routes) == maxRoutes {
			return nil, nil, line.Errorf("more than the limit of %d routes", maxRoutes)
		}
		if r.Prefix != 0 && r.Prefix == own || IsLinkLocal(r.Prefix) {
			warnings.Add(r.At, "the route has no effect, since %#016x is link-local or this subnet's own prefix", r.Prefix)
		}
		routes = append(routes, r)
	}
	return routes, warnings, nil
}

// parse reads hexadecimal digits even without 0x, as OpenSM does.
func parse(word, what string) (uint64, error) {
	if word == "*" {
		return 0, nil
	}
	n, err := textfile.Hex(word)
	if err != nil {
		return 0, fmt.Errorf("%s is neither * nor %s", textfile.Quote(word), what)
	}
	return n, nil
}
