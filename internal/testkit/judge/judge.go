// Package judge says whether an embedded fabric works, by what its devices hold and not by what a
// manager believes. It shares no code with the manager or with package routing.
package judge

import (
	"fmt"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/hw/sim"
	"github.com/weft-sm/weft/hw/topology"
)

type end = topology.End

// A State is a fabric at one moment.
type State struct {
	devices *sim.Fabric
	cables  *topology.Fabric
	// ports holds those of all nodes in a row, and first where each node's begin.
	ports []port
	first []int
	lfts  [][]byte
	// copies holds the outputs of each switch for the MLIDs that have been asked for.
	copies map[uint16][][]end
}

// A port holds what has been read of one so far.
type port struct {
	info *mad.PortInfo
	// vls holds its SL-to-VL table for each input port.
	vls    []*[mad.DataSize]byte
	guests []party
}

// Read looks at a fabric, which must not change while the result is in use.
func Read(f *sim.Fabric) *State {
	s := &State{devices: f, cables: f.Topology(), copies: map[uint16][][]end{}}
	s.first, s.lfts = make([]int, len(s.cables.Nodes)+1), make([][]byte, len(s.cables.Nodes))
	for node := range s.cables.Nodes {
		s.first[node+1] = s.first[node] + len(s.cables.Nodes[node].Ports)
	}
	s.ports = make([]port, s.first[len(s.cables.Nodes)])
	return s
}

func (s *State) index(e end) int { return s.first[e.Node] + int(e.Port) }

func (s *State) info(e end) *mad.PortInfo {
	p := &s.ports[s.index(e)]
	if p.info == nil {
		p.info = s.devices.PortInfo(e)
	}
	return p.info
}

func (s *State) name(e end) string {
	return fmt.Sprintf("%s[%d]", s.cables.Nodes[e.Node].Description, e.Port)
}

func (s *State) isSwitch(node int32) bool { return s.cables.Nodes[node].Type == mad.Switch }

// cross returns where a data packet that leaves by a port arrives.
func (s *State) cross(out end) (end, bool) {
	if out.Port == 0 || int(out.Port) >= len(s.cables.Nodes[out.Node].Ports) || !s.cables.Port(out).Linked() {
		return end{}, false
	}
	peer := s.cables.Port(out).Peer
	return peer, s.info(out).State() == mad.Active && s.info(peer).State() >= mad.Armed
}

// exit returns the port by which a switch sends to a LID.
func (s *State) exit(node int32, lid uint16) end {
	if s.lfts[node] == nil {
		s.lfts[node] = s.devices.LFT(node)
	}
	if int(lid) >= len(s.lfts[node]) {
		return end{Node: node, Port: mad.NoRoute}
	}
	return end{Node: node, Port: s.lfts[node][lid]}
}

// follow takes a packet from an end port as far as it gets, and returns the end port that it
// reaches. It calls hop, if not nil, with the ports by which it enters and leaves each switch.
func (s *State) follow(from end, lid uint16, hop func(in, out end)) (to end, arrives, loops bool) {
	at, moving := from, true
	if !s.isSwitch(from.Node) {
		at, moving = s.cross(from)
	}
	for range len(s.cables.Nodes) + 1 {
		if !moving || !s.isSwitch(at.Node) {
			return at, moving, false
		}
		out := s.exit(at.Node, lid)
		if out.Port == 0 {
			return out, true, false
		}
		in := at
		at, moving = s.cross(out)
		if moving && hop != nil {
			hop(in, out)
		}
	}
	return at, false, true
}

// endPorts lists those of the whole fabric that have a link or belong to a switch.
func (s *State) endPorts() []end {
	ports := make([]end, 0, len(s.cables.Nodes))
	for node := range int32(len(s.cables.Nodes)) {
		for number := range s.cables.Nodes[node].Ports {
			if e := (end{Node: node, Port: uint8(number)}); s.isSwitch(node) && number == 0 || !s.isSwitch(node) && s.cables.Port(e).Linked() {
				ports = append(ports, e)
			}
		}
	}
	return ports
}

// links lists the linked ports of a node or, unless e has port 0, that port if it is linked.
func (s *State) links(e end) (links []end) {
	for number := range s.cables.Nodes[e.Node].Ports {
		if link := (end{Node: e.Node, Port: uint8(number)}); (e.Port == 0 || link == e) && s.cables.Port(link).Linked() {
			links = append(links, link)
		}
	}
	return links
}

// Subnet lists the end ports that cables connect to a manager's port.
func (s *State) Subnet(manager end) []end {
	ports, seen := []end{manager}, map[end]bool{manager: true}
	for i := 0; i < len(ports); i++ {
		for _, link := range s.links(ports[i]) {
			peer := s.cables.Port(link).Peer
			if s.isSwitch(peer.Node) {
				peer.Port = 0
			}
			if !seen[peer] {
				seen[peer], ports = true, append(ports, peer)
			}
		}
	}
	return ports
}

// Pieces lists the hosts of each part of the fabric that carries packets between them.
func (s *State) Pieces() (pieces [][]end) {
	seen := make([]bool, len(s.cables.Nodes))
	var visit func(node int32, hosts []end) []end
	visit = func(node int32, hosts []end) []end {
		seen[node] = true
		for _, link := range s.links(end{Node: node}) {
			switch peer, passes := s.cross(link); {
			case !passes:
			case !s.isSwitch(peer.Node):
				hosts = append(hosts, peer)
			case !seen[peer.Node]:
				hosts = visit(peer.Node, hosts)
			}
		}
		return hosts
	}
	for node := range int32(len(seen)) {
		if seen[node] || !s.isSwitch(node) {
			continue
		}
		if hosts := visit(node, nil); hosts != nil {
			pieces = append(pieces, hosts)
		}
	}
	return pieces
}

// lids returns those that an end port holds.
func (s *State) lids(e end) (first, count uint16) {
	if info := s.info(e); info.LID() != 0 {
		return info.LID(), 1 << info.LMC()
	}
	return 0, 0
}

// Up returns why a manager's subnet is not up: every link Active, every LID unique, and every route
// between hosts, and to and from the manager, arriving.
func (s *State) Up(manager end) error {
	ports, owners := s.Subnet(manager), map[uint16]end{}
	for _, e := range ports {
		if info := s.info(e); info.LID() == 0 || info.SMLID() != s.info(manager).LID() {
			return fmt.Errorf("%s has LID %d and SM LID %d", s.name(e), info.LID(), info.SMLID())
		}
		first, count := s.lids(e)
		for lid := first; lid-first < count; lid++ {
			if other, taken := owners[lid]; taken {
				return fmt.Errorf("%s and %s share a LID", s.name(e), s.name(other))
			}
			owners[lid] = e
		}
		for _, link := range s.links(e) {
			if state := s.info(link).State(); state != mad.Active {
				return fmt.Errorf("%s is in state %s", s.name(link), state)
			}
		}
	}
	for _, to := range ports {
		for _, from := range ports {
			if from == to || (from.Port == 0 || to.Port == 0) && from != manager && to != manager {
				continue
			}
			first, count := s.lids(to)
			for lid := first; lid-first < count; lid++ {
				if got, arrives, _ := s.follow(from, lid, nil); !arrives || got != to {
					return fmt.Errorf("%s does not reach LID %d of %s", s.name(from), lid, s.name(to))
				}
			}
		}
	}
	return nil
}
