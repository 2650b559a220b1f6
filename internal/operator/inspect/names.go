package inspect

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/weft-sm/weft/internal/operator/api"
	"github.com/weft-sm/weft/internal/telemetry/status"
)

// A host chooses its own description, and bash does not quote what several completions share. So none may need quotes.
var typable = regexp.MustCompile(`^\w[\w./@+-]*$`)

// NodeNames gives each switch, and each other node unless onlySwitches, the shortest name that fits no other.
// It includes the nodes that have gone.
func (f *Fabric) NodeNames(onlySwitches bool) (names []string) {
	fits := map[string]int{}
	nodes := f.knownNodes()
	for n := range nodes {
		for _, name := range slices.Compact([]string{shortName(n.Name), slashedName(n.Name)}) {
			fits[strings.ToLower(name)]++
		}
	}
	for n, isSwitch := range nodes {
		if onlySwitches && !isSwitch {
			continue
		}
		choices := []string{shortName(n.Name), slashedName(n.Name)}
		if i := slices.IndexFunc(choices, func(name string) bool { return fits[strings.ToLower(name)] == 1 && isName(name) }); i >= 0 {
			names = append(names, choices[i])
		} else {
			names = append(names, n.GUID.String())
		}
	}
	return names
}

// isName leaves out what would be taken for a number.
func isName(text string) bool {
	_, isGUID := ParseGUID(text)
	return typable.MatchString(text) && !isGUID && asLID(text) == 0
}

// ServerNames has one for each adapter that gives one, also if it has gone.
func (f *Fabric) ServerNames() (names []string) {
	for n, isSwitch := range f.knownNodes() {
		if name := ServerOf(n.Name); !isSwitch && isName(name) {
			names = append(names, name)
		}
	}
	return names
}

// PortNames lists NODE:PORT for the cabled ports of the node that text names before its last colon, if it does.
func (f *Fabric) PortNames(text string) (names []string) {
	node := text[:max(strings.LastIndex(text, ":"), 0)]
	if places, err := f.Locate(node); err == nil && len(places) == 1 && typable.MatchString(node) {
		for _, at := range f.PortsAt(places) {
			names = append(names, fmt.Sprintf("%s:%d", node, at.Port))
		}
	}
	return names
}

// knownNodes says of each node that is there or missed whether it is a switch.
func (f *Fabric) knownNodes() map[api.Node]bool {
	nodes := make(map[api.Node]bool, len(f.Nodes))
	for i, n := range f.All() {
		nodes[f.Node(i)] = n.IsSwitch()
	}
	for _, e := range f.formerEnds() {
		nodes[f.Name(status.Place{GUID: e.GUID}).Node] = e.Switch
	}
	return nodes
}
