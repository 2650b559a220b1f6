// Package graph reduces a fabric to its switches, in flat arrays over dense indexes. It is what the engines
// work on; repairs use package wiring, whose numbers outlast a change of the fabric.
package graph

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/hw/topology"
	"github.com/weft-sm/weft/routing/lft"
)

const (
	// NoPort is the table entry of a LID without a route.
	NoPort = mad.NoRoute
	// None stands for a missing index.
	None = -1
	// BlockSize is the number of entries in a block of a forwarding table.
	BlockSize = mad.LFTBlockSize
	// MaxLID is the highest unicast LID.
	MaxLID = mad.MaxUnicastLID
)

// A Graph is immutable. Its order follows GUIDs and port numbers, never node indexes.
type Graph struct {
	Fabric *topology.Fabric
	// Switches is sorted by GUID.
	Switches []Switch
	// Links holds both directions of each cable between two switches, by switch and then by port.
	Links []Link
	// Ends holds the end ports by switch and then by port, so each switch's port 0 comes first.
	Ends []End
	// SwitchOf maps a node index to a switch index or None.
	SwitchOf []int32
	// Owner maps a LID to an index into Ends or None. It is as long as a table row.
	Owner []int32
	// Origin is the subnet manager's index in Ends, or None.
	Origin int32
	// MaxDegree is the most links that one switch has.
	MaxDegree int
	// MixedRates is set unless all links have the same rate.
	MixedRates bool

	exits []Exit
}

// An Exit is the link that leaves by a port and the switch that it leads to. Both are None if there is no such link.
type Exit struct{ Link, To int32 }

// A Switch owns Links[FirstLink:EndLink] and Ends[FirstEnd:EndEnd].
type Switch struct {
	GUID               uint64
	Node               int32
	FirstLink, EndLink int32
	FirstEnd, EndEnd   int32
	firstPort, ports   int32
}

// Hosts is the number of adapter and router ports cabled to the switch.
func (s *Switch) Hosts() int32 { return s.EndEnd - s.FirstEnd - 1 }

// Degree is the number of links that leave the switch.
func (s *Switch) Degree() int32 { return s.EndLink - s.FirstLink }

// A Link is one direction of a cable between two different switches.
type Link struct {
	From, To int32
	// Back is the link in the other direction.
	Back           int32
	Port, PeerPort uint8
	Rate           mad.Rate
}

// An End is a switch's port 0, or a host: an adapter or router port that is cabled to a switch.
type End struct {
	Switch int32
	// The end owns LIDs consecutive LIDs from LID on. LIDs is 0 if it has none.
	LID  uint16
	LIDs uint8
	// Port is the port of Switch that leads to the end.
	Port uint8
}

// IsHost tells a host from a switch's own port.
func (e End) IsHost() bool { return e.Port != 0 }

// IsHostLID reports whether a host owns a LID.
func (g *Graph) IsHostLID(lid int) bool { return g.Owner[lid] != None && g.Ends[g.Owner[lid]].IsHost() }

// LinksOf returns the links that leave a switch.
func (g *Graph) LinksOf(s int32) []Link {
	return g.Links[g.Switches[s].FirstLink:g.Switches[s].EndLink]
}

// EndsOf returns a switch's port 0 and then its hosts.
func (g *Graph) EndsOf(s int32) []End {
	return g.Ends[g.Switches[s].FirstEnd:g.Switches[s].EndEnd]
}

// Exits returns a switch's exits by port number.
func (g *Graph) Exits(s int32) []Exit {
	sw := &g.Switches[s]
	return g.exits[sw.firstPort : sw.firstPort+sw.ports]
}

// LinkAt returns the link that leaves a switch by a port, or None.
func (g *Graph) LinkAt(s int32, port uint8) int32 {
	if exits := g.Exits(s); int(port) < len(exits) {
		return exits[port].Link
	}
	return None
}

// LinksByPorts fills list, which is empty, with the indexes into LinksOf(s): those of some ports, and then the rest.
func (g *Graph) LinksByPorts(list []uint8, s int32, ports []uint8) []uint8 {
	sw := &g.Switches[s]
	for _, port := range ports {
		if l := g.LinkAt(s, port); l != None && !slices.Contains(list, uint8(l-sw.FirstLink)) {
			list = append(list, uint8(l-sw.FirstLink))
		}
	}
	listed := list
	for i := range uint8(sw.Degree()) {
		if !slices.Contains(listed, i) {
			list = append(list, i)
		}
	}
	return list
}

// Find returns the switch that has a node GUID, or None.
func (g *Graph) Find(guid uint64) int32 {
	s, found := slices.BinarySearchFunc(g.Switches, guid, func(s Switch, guid uint64) int { return cmp.Compare(s.GUID, guid) })
	if !found {
		return None
	}
	return int32(s)
}

// Locate returns an end's own port in the fabric.
func (g *Graph) Locate(e End) topology.End {
	at := topology.End{Node: g.Switches[e.Switch].Node, Port: e.Port}
	if e.IsHost() {
		return g.Fabric.Port(at).Peer
	}
	return at
}

// Rows rearranges tables that are indexed by node, so that they are by switch.
func (g *Graph) Rows(tables []*lft.Row) []*lft.Row {
	rows := make([]*lft.Row, len(g.Switches))
	for s, sw := range g.Switches {
		if int(sw.Node) < len(tables) {
			rows[s] = tables[sw.Node]
		}
	}
	return rows
}

// Name identifies a switch in a message.
func (g *Graph) Name(s int32) string {
	node := &g.Fabric.Nodes[g.Switches[s].Node]
	return fmt.Sprintf("%#016x %q", node.GUID, node.Description)
}

// Depths returns each switch's distance in cables from the nearest of some, or None if there is no path.
func (g *Graph) Depths(from ...int32) []int32 {
	depth := Nones(len(g.Switches))
	queue := append(make([]int32, 0, len(g.Switches)), from...)
	for _, s := range from {
		depth[s] = 0
	}
	for i := 0; i < len(queue); i++ {
		s := queue[i]
		for _, link := range g.LinksOf(s) {
			if depth[link.To] == None {
				depth[link.To] = depth[s] + 1
				queue = append(queue, link.To)
			}
		}
	}
	return depth
}

// Where returns the switches for which keep is true.
func (g *Graph) Where(keep func(s int32) bool) []int32 {
	var kept []int32
	for s := range int32(len(g.Switches)) {
		if keep(s) {
			kept = append(kept, s)
		}
	}
	return kept
}

// Nones returns n indexes that are all None.
func Nones(n int) []int32 { return slices.Repeat([]int32{None}, n) }
