package graph

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/hw/topology"
)

const maxLMC = 7

// Build makes the graph of a fabric, which must not change afterwards.
// It refuses LIDs that are out of range or held by two ports.
func Build(f *topology.Fabric) (*Graph, error) {
	g := &Graph{Fabric: f, SwitchOf: Nones(len(f.Nodes)), Origin: None}
	hostPorts := g.listSwitches()
	if len(g.Switches) > MaxLID {
		return nil, fmt.Errorf("%d switches are more than the %d LIDs of a subnet", len(g.Switches), MaxLID)
	}
	g.Links = make([]Link, 0, max(len(g.exits)-len(g.Switches)-hostPorts, 0))
	g.Ends = make([]End, 0, hostPorts+len(g.Switches))
	for s := range g.Switches {
		g.addPorts(int32(s))
	}
	for i := range g.Links {
		link := &g.Links[i]
		g.MixedRates = g.MixedRates || link.Rate != g.Links[0].Rate
		link.Back = g.LinkAt(link.To, link.PeerPort)
		if link.Back == None {
			return nil, fmt.Errorf("the cable at port %d of switch %s has only one end", link.Port, g.Name(link.From))
		}
	}
	return g, g.indexLIDs()
}

func (g *Graph) listSwitches() (hostPorts int) {
	for i := range g.Fabric.Nodes {
		switch node := &g.Fabric.Nodes[i]; {
		case len(node.Ports) == 0:
		case node.Type == mad.Switch:
			g.Switches = append(g.Switches, Switch{GUID: node.GUID, Node: int32(i), ports: int32(len(node.Ports))})
		default:
			for number := range node.Ports {
				if node.Ports[number].Linked() {
					hostPorts++
				}
			}
		}
	}
	slices.SortFunc(g.Switches, func(a, b Switch) int { return cmp.Or(cmp.Compare(a.GUID, b.GUID), cmp.Compare(a.Node, b.Node)) })
	var ports int32
	for s := range g.Switches {
		sw := &g.Switches[s]
		g.SwitchOf[sw.Node], sw.firstPort = int32(s), ports
		ports += sw.ports
	}
	g.exits = slices.Repeat([]Exit{{None, None}}, int(ports))
	return hostPorts
}

func (g *Graph) addPorts(s int32) {
	sw := &g.Switches[s]
	sw.FirstLink, sw.FirstEnd = int32(len(g.Links)), int32(len(g.Ends))
	g.addEnd(s, 0, topology.End{Node: sw.Node})
	ports := g.Fabric.Nodes[sw.Node].Ports
	for number := 1; number < len(ports); number++ {
		port := &ports[number]
		if !port.Linked() {
			continue
		}
		switch peer := g.SwitchOf[port.Peer.Node]; peer {
		case s:
		case None:
			g.addEnd(s, uint8(number), port.Peer)
		default:
			g.exits[int(sw.firstPort)+number] = Exit{int32(len(g.Links)), peer}
			g.Links = append(g.Links, Link{From: s, To: peer, Port: uint8(number), PeerPort: port.Peer.Port, Rate: port.Rate})
		}
	}
	sw.EndLink, sw.EndEnd = int32(len(g.Links)), int32(len(g.Ends))
	g.MaxDegree = max(g.MaxDegree, int(sw.Degree()))
}

func (g *Graph) addEnd(s int32, switchPort uint8, at topology.End) {
	if at == g.Fabric.Origin {
		g.Origin = int32(len(g.Ends))
	}
	end := End{Switch: s, Port: switchPort}
	if port := g.Fabric.Port(at); port.LID != 0 {
		end.LID, end.LIDs = port.LID, 1<<min(port.LMC, maxLMC)
	}
	g.Ends = append(g.Ends, end)
}

func (g *Graph) indexLIDs() error {
	top := 0
	for _, end := range g.Ends {
		top = max(top, int(end.LID)+int(end.LIDs)-1)
		if top > MaxLID {
			return fmt.Errorf("%s has LID %d, but unicast LIDs end at %d", g.endName(end), top, MaxLID)
		}
	}
	g.Owner = Nones((top/BlockSize + 1) * BlockSize)
	for i, end := range g.Ends {
		for lid := end.LID; lid < end.LID+uint16(end.LIDs); lid++ {
			if other := g.Owner[lid]; other != None {
				return fmt.Errorf("%s and %s both have LID %d", g.endName(g.Ends[other]), g.endName(end), lid)
			}
			g.Owner[lid] = int32(i)
		}
	}
	return nil
}

func (g *Graph) endName(e End) string {
	at := g.Locate(e)
	return fmt.Sprintf("port %d of node %#016x", at.Port, g.Fabric.Nodes[at.Node].GUID)
}
