package inspect

import (
	"fmt"
	"slices"

	"github.com/weft-sm/weft/hw/topology"
	"github.com/weft-sm/weft/internal/operator/api"
	"github.com/weft-sm/weft/internal/text/plain"
)

// A comparison pairs the nodes of two fabrics. An index of -1 means that a node has no twin.
type comparison struct {
	saved, live     *topology.Fabric
	toLive, toSaved []int32
	found           []api.Difference
}

// Compare lists the ways in which a live fabric's nodes and cables are not those of a saved one.
func Compare(saved, live *topology.Fabric) []api.Difference {
	c := &comparison{saved: saved, live: live, found: []api.Difference{}}
	c.pair()
	for i := range saved.Nodes {
		if c.toLive[i] < 0 {
			c.add("missing_node", saved, topology.End{Node: int32(i)}, "is missing")
			continue
		}
		for number := 1; number < max(len(saved.Nodes[i].Ports), len(live.Nodes[c.toLive[i]].Ports)); number++ {
			c.port(topology.End{Node: int32(i), Port: uint8(number)}, topology.End{Node: c.toLive[i], Port: uint8(number)})
		}
	}
	for i := range live.Nodes {
		if c.toSaved[i] < 0 {
			c.add("new_node", live, topology.End{Node: int32(i)}, "is new")
		}
	}
	return c.found
}

// pair matches nodes by a description that only one has on each side, and then by GUID, so that
// replaced hardware and a plan drawn up without GUIDs both compare. Some files have only the GUIDs of ports.
func (c *comparison) pair() {
	c.toLive, c.toSaved = unpaired(len(c.saved.Nodes)), unpaired(len(c.live.Nodes))
	pairBy(c, func(n *topology.Node) []string { return []string{n.Description} })
	pairBy(c, func(n *topology.Node) []uint64 { return []uint64{n.GUID} })
	pairBy(c, func(n *topology.Node) (guids []uint64) {
		for number, port := range n.Ports {
			if port.GUID != 0 && (number == 0 || port.Linked()) {
				guids = append(guids, port.GUID)
			}
		}
		return guids
	})
}

// pairBy pairs those of the nodes left over that share a key which no other has.
func pairBy[K comparable](c *comparison, keysOf func(*topology.Node) []K) {
	byKey := func(f *topology.Fabric, twins []int32) (index map[K][]int32, keys []K) {
		index = map[K][]int32{}
		for i := range f.Nodes {
			for _, key := range keysOf(&f.Nodes[i]) {
				if twins[i] < 0 {
					index[key], keys = append(index[key], int32(i)), append(keys, key)
				}
			}
		}
		return index, keys
	}
	saved, keys := byKey(c.saved, c.toLive)
	live, _ := byKey(c.live, c.toSaved)
	for _, key := range keys {
		if was, is := saved[key], live[key]; len(was) == 1 && len(is) == 1 && c.toLive[was[0]] < 0 && c.toSaved[is[0]] < 0 {
			c.toLive[was[0]], c.toSaved[is[0]] = is[0], was[0]
		}
	}
}

func unpaired(n int) []int32 { return slices.Repeat([]int32{-1}, n) }

func portAt(f *topology.Fabric, e topology.End) *topology.Port {
	if int(e.Port) >= len(f.Nodes[e.Node].Ports) {
		return &topology.Port{}
	}
	return f.Port(e)
}

// port compares one port. What is seen alike from both ends of a cable is told at the first only.
func (c *comparison) port(saved, live topology.End) {
	was, is := portAt(c.saved, saved), portAt(c.live, live)
	// Where each cable's far end is in the other fabric.
	wasFar, isFar := topology.End{Node: c.toLive[was.Peer.Node], Port: was.Peer.Port}, topology.End{Node: c.toSaved[is.Peer.Node], Port: is.Peer.Port}
	first := func(far topology.End) bool {
		return far.Node > saved.Node || far.Node == saved.Node && far.Port > saved.Port
	}
	switch {
	case was.Linked() && is.Linked() && is.Peer != wasFar:
		c.add("miscabled", c.live, live, "leads to %s, not to %s", nameOf(c.live, is.Peer), nameOf(c.saved, was.Peer))
	case was.Linked() && is.Linked():
		if is.Rate.Mbps() < was.Rate.Mbps() && first(was.Peer) {
			c.add("slower", c.live, live, "runs at %v, not %v, to %s", is.Rate, was.Rate, nameOf(c.live, is.Peer))
		}
	case was.Linked():
		if wasFar.Node < 0 || first(was.Peer) && !portAt(c.live, wasFar).Linked() {
			c.add("missing_cable", c.live, live, "has lost its cable to %s", nameOf(c.saved, was.Peer))
		}
	case is.Linked():
		if isFar.Node < 0 || first(isFar) && !portAt(c.saved, isFar).Linked() {
			c.add("new_cable", c.live, live, "has a new cable to %s", nameOf(c.live, is.Peer))
		}
	}
}

func nameOf(f *topology.Fabric, e topology.End) api.Port {
	n := &f.Nodes[e.Node]
	return api.Port{Node: api.Node{Name: plain.Text(n.Description), GUID: api.GUID(n.GUID)}, Port: e.Port}
}

func (c *comparison) add(kind string, f *topology.Fabric, e topology.End, format string, args ...any) {
	at := nameOf(f, e)
	c.found = append(c.found, api.Difference{Kind: kind, GUID: at.GUID, Port: at.Port, Message: at.String() + " " + fmt.Sprintf(format, args...)})
}
