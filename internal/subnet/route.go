package subnet

import (
	"strconv"
	"strings"
)

// A Route is a directed route: one byte for the port that leaves each node, the local one first.
type Route string

// Via extends the route through a port of the node at its end.
func (r Route) Via(port uint8) Route { return r + Route([]byte{port}) }

// String gives the route as the diagnostics take it, such as "0,1,17".
func (r Route) String() string {
	ports := []string{"0"}
	for _, port := range []byte(r) {
		ports = append(ports, strconv.Itoa(int(port)))
	}
	return strings.Join(ports, ",")
}

// RouteTo returns the directed route to the agent for the port at e.
func (s *Subnet) RouteTo(e End) Route {
	switch n := s.Nodes[e.Node]; {
	case n.IsSwitch():
		return n.Route
	case e == s.Local:
		return ""
	}
	peer := s.Port(e).Peer
	return s.Nodes[peer.Node].Route.Via(peer.Port)
}

// Exits lists the ports by which a route leaves each node, as far as its cables are known.
func (s *Subnet) Exits(route Route) (exits []End, whole bool) {
	node := s.Local.Node
	for _, port := range []byte(route) {
		e := End{Node: node, Port: port}
		if int(port) >= len(s.Nodes[node].Ports) || !s.Port(e).Linked() {
			return exits, false
		}
		exits, node = append(exits, e), s.Port(e).Peer.Node
	}
	return exits, true
}

// EndOf returns the end port to which a route leads, if all its cables are known.
func (s *Subnet) EndOf(route Route) (End, bool) {
	exits, whole := s.Exits(route)
	if len(exits) == 0 {
		return s.Local, whole
	}
	return s.EndPort(s.Port(exits[len(exits)-1]).Peer), whole
}
