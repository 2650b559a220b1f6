package main

import (
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/hw/topology"
	"github.com/weft-sm/weft/internal/subnet"
)

// A fabric is a topology written to a file, so that every program gets the same one.
type fabric struct {
	file  string
	hosts int
	// entries is the size of all forwarding tables together.
	entries int
}

func loadFabric(source string) (*fabric, error) {
	design, err := topology.Load(source)
	if err != nil {
		return nil, err
	}
	file, err := os.CreateTemp("", "weft-bench*.topo")
	if err != nil {
		return nil, err
	}
	l := newLayout(design)
	f := &fabric{file: file.Name(), hosts: len(l.hosts), entries: len(l.switches) * (len(l.switches) + len(l.hosts))}
	return f, errors.Join(design.Write(file), file.Close())
}

func (f *fabric) remove() { _ = os.Remove(f.file) } // it is only a temporary file

// A layout is a fabric as the harness expects to find it.
type layout struct {
	*topology.Fabric
	switches []int32
	// hosts holds the end ports that are cabled to switches.
	hosts []topology.End
	// routes leads to each switch, or is missing if nothing does.
	routes map[int32]subnet.Route
}

func newLayout(f *topology.Fabric) *layout {
	l := &layout{Fabric: f}
	for i, node := range f.Nodes {
		if node.Type != mad.Switch {
			continue
		}
		l.switches = append(l.switches, int32(i))
		for _, port := range node.Ports {
			if l.leadsToHost(port) {
				l.hosts = append(l.hosts, port.Peer)
			}
		}
	}
	l.findRoutes()
	return l
}

func (l *layout) leadsToSwitch(p topology.Port) bool {
	return p.Linked() && l.Nodes[p.Peer.Node].Type == mad.Switch
}

func (l *layout) leadsToHost(p topology.Port) bool { return p.Linked() && !l.leadsToSwitch(p) }

func (l *layout) findRoutes() {
	l.routes = map[int32]subnet.Route{}
	first, route := l.Origin.Node, subnet.Route("")
	if l.Origin.Port != 0 {
		first, route = l.Port(l.Origin).Peer.Node, route.Via(l.Origin.Port)
	}
	l.routes[first] = route
	for queue := []int32{first}; len(queue) > 0; queue = queue[1:] {
		for number, port := range l.Nodes[queue[0]].Ports {
			if _, known := l.routes[port.Peer.Node]; l.leadsToSwitch(port) && !known {
				l.routes[port.Peer.Node], queue = l.routes[queue[0]].Via(uint8(number)), append(queue, port.Peer.Node)
			}
		}
	}
}

// cables returns one end of each cable between switches.
func (l *layout) cables() (ends []topology.End) {
	for _, node := range l.switches {
		for number, port := range l.Nodes[node].Ports {
			if l.leadsToSwitch(port) && node < port.Peer.Node {
				ends = append(ends, topology.End{Node: node, Port: uint8(number)})
			}
		}
	}
	return ends
}

// cut removes a cable unless that would split the fabric, and returns what puts it back.
func (l *layout) cut(e topology.End) (restore func(), ok bool) {
	port := *l.Port(e)
	restore = func() {
		l.Connect(e, port.Peer, port.Rate)
		l.findRoutes()
	}
	l.Disconnect(e)
	l.findRoutes()
	if len(l.routes) < len(l.switches) {
		restore()
		return nil, false
	}
	return restore, true
}

// command words an instruction about a cable for the simulator's console.
func (l *layout) command(verb string, e topology.End) string {
	return fmt.Sprintf("%s %q[%d]", verb, l.Nodes[e.Node].Name, e.Port)
}

func (l *layout) hasHosts(node int32) bool {
	return slices.ContainsFunc(l.Nodes[node].Ports, l.leadsToHost)
}

// rootGUIDs lists the switches that are furthest from those with hosts.
func (l *layout) rootGUIDs() (text []byte) {
	level, seen := slices.DeleteFunc(slices.Clone(l.switches), func(node int32) bool { return !l.hasHosts(node) }), map[int32]bool{}
	for len(level) > 0 {
		text = text[:0]
		for _, node := range level {
			seen[node], text = true, fmt.Appendf(text, "%#016x\n", l.Nodes[node].GUID)
		}
		var above []int32
		for _, node := range level {
			for _, port := range l.Nodes[node].Ports {
				if l.leadsToSwitch(port) && !seen[port.Peer.Node] {
					seen[port.Peer.Node], above = true, append(above, port.Peer.Node)
				}
			}
		}
		level = above
	}
	return text
}
