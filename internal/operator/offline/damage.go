package offline

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/weft-sm/weft/hw/topology"
	"github.com/weft-sm/weft/internal/text/textfile"
)

// A port follows its node as in a topology file, or after a colon.
var portSuffix = regexp.MustCompile(`^(.+?)(?:\[(\d+)\]|:(\d+))$`)

// damage returns a copy of a fabric without some nodes and cables, or the fabric itself if none is named.
func damage(whole *topology.Fabric, failures []string) (*topology.Fabric, error) {
	if len(failures) == 0 {
		return whole, nil
	}
	f := &topology.Fabric{Nodes: slices.Clone(whole.Nodes), Origin: whole.Origin}
	for i := range f.Nodes {
		f.Nodes[i].Ports = slices.Clone(f.Nodes[i].Ports)
	}
	for _, failure := range failures {
		at, err := findPart(whole, failure)
		switch {
		case err != nil:
			return nil, fmt.Errorf("--fail %s: %w", textfile.Quote(failure), err)
		case f.Nodes[at.Node].Ports == nil:
		case at.Port != 0:
			f.Disconnect(at)
		default:
			for number := range f.Nodes[at.Node].Ports {
				f.Disconnect(topology.End{Node: at.Node, Port: uint8(number)})
			}
			f.Nodes[at.Node] = topology.Node{}
		}
	}
	return f, nil
}

// findPart returns a cable's port, or port 0 for a whole node.
func findPart(f *topology.Fabric, text string) (topology.End, error) {
	name, port := text, ""
	if parts := portSuffix.FindStringSubmatch(text); parts != nil && len(findNodes(f, text)) == 0 {
		name, port = parts[1], parts[2]+parts[3]
	}
	nodes := findNodes(f, name)
	if len(nodes) == 0 {
		var known []string
		for _, node := range f.Nodes {
			known = append(known, node.Description)
		}
		return topology.End{}, fmt.Errorf("no node has that name, description or GUID%s", textfile.Suggest(name, known...))
	}
	node := &f.Nodes[nodes[0]]
	if len(nodes) > 1 {
		return topology.End{}, fmt.Errorf("%d nodes have that description; give a GUID, such as %#016x", len(nodes), node.GUID)
	}
	if port == "" {
		return topology.End{Node: nodes[0]}, nil
	}
	number, err := strconv.Atoi(port)
	if err != nil || number >= len(node.Ports) || !node.Ports[number].Linked() {
		return topology.End{}, fmt.Errorf("port %s has no cable", port)
	}
	return topology.End{Node: nodes[0], Port: uint8(number)}, nil
}

func findNodes(f *topology.Fabric, name string) (found []int32) {
	name = strings.Trim(name, `"`)
	guid, err := textfile.GUID(name)
	for i, node := range f.Nodes {
		if name != "" && (node.Name == name || node.Description == name) || err == nil && node.GUID == guid {
			found = append(found, int32(i))
		}
	}
	return found
}
