package routing

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/hw/topology"
)

var fullRate, halfRate = mad.Rate{Lanes: 4, Speed: mad.HDR}, mad.Rate{Lanes: 2, Speed: mad.HDR}

// A site builds fabrics of the kinds that real clusters have and the generators lack.
type site struct{ *topology.Fabric }

func newSite() site { return site{&topology.Fabric{}} }

func (s site) add(kind mad.NodeType) int32 {
	guid := uint64(len(s.Nodes)+1) << 8
	s.Nodes = append(s.Nodes, topology.Node{Type: kind, GUID: guid, SystemGUID: guid, Ports: []topology.Port{{GUID: guid}}})
	return int32(len(s.Nodes) - 1)
}

func (s site) addSwitches(n int) (added []int32) {
	for range n {
		added = append(added, s.add(mad.Switch))
	}
	return added
}

func (s site) newPort(node int32) topology.End {
	n := &s.Nodes[node]
	n.Ports = append(n.Ports, topology.Port{GUID: n.GUID + uint64(len(n.Ports))})
	return topology.End{Node: node, Port: uint8(len(n.Ports) - 1)}
}

func (s site) cable(a, b int32) { s.Connect(s.newPort(a), s.newPort(b), fullRate) }

func (s site) addHosts(sw int32, n int) {
	for range n {
		host := s.add(mad.Adapter)
		s.cable(sw, host)
		if s.Origin.Port == 0 {
			s.Origin = topology.End{Node: host, Port: 1}
		}
	}
}

func (s site) join(lower, upper []int32, cables int) {
	for _, a := range lower {
		for _, b := range slices.Repeat(upper, cables) {
			s.cable(a, b)
		}
	}
}

func (s site) addLeaves(n, hosts int) []int32 {
	leaves := s.addSwitches(n)
	for _, leaf := range leaves {
		s.addHosts(leaf, hosts)
	}
	return leaves
}

// addTree builds a tree in which a switch of level i+1 has down[i] children and one of level i has up[i]
// parents, each over the given number of cables. It returns the top switches.
func (s site) addTree(hosts, cables int, down, up []int) (tops []int32) {
	last := len(down) - 1
	if last < 0 {
		return s.addLeaves(1, hosts)
	}
	var parts [][]int32
	for range down[last] {
		parts = append(parts, s.addTree(hosts, cables, down[:last], up[:last]))
	}
	for i := range parts[0] {
		parents := s.addSwitches(up[last])
		for _, part := range parts {
			s.join(part[i:i+1], parents, cables)
		}
		tops = append(tops, parents...)
	}
	return tops
}

// addDirectors cables groups of leaves to several line cards in each of some chassis.
func (s site) addDirectors(groups, leaves, hosts, chassis, cards, spines int) {
	inChassis := make([][]int32, chassis)
	for range groups {
		group := s.addLeaves(leaves, hosts)
		for c := range inChassis {
			added := s.addSwitches(cards)
			s.join(group, added, 1)
			inChassis[c] = append(inChassis[c], added...)
		}
	}
	for _, lineCards := range inChassis {
		s.join(lineCards, s.addSwitches(spines), 1)
	}
}

func (s site) addAggregationNodes() {
	for _, sw := range newReferee(s.Fabric).switches {
		s.addHosts(sw, 1)
	}
}

// scramble gives the GUIDs out in no order, as a supplier does.
func (s site) scramble(rng *rand.Rand) {
	for i, place := range rng.Perm(len(s.Nodes)) {
		s.Nodes[i].GUID = uint64(place+1) << 32
	}
}

func (s site) finish(t testing.TB, lmc uint8) *topology.Fabric {
	t.Helper()
	if err := s.AssignLIDs(lmc); err != nil {
		t.Fatal(err)
	}
	return s.Fabric
}

// scatterLIDs moves every port's LIDs to a random place, and leaves gaps.
func scatterLIDs(f *topology.Fabric, rng *rand.Rand, lmc uint8) {
	places := rng.Perm(2 * len(f.Nodes))
	for _, node := range f.Nodes {
		for i := range node.Ports {
			if node.Ports[i].LID != 0 {
				node.Ports[i].LID, places = uint16(places[0]+1)<<lmc, places[1:]
			}
		}
	}
}

// reordered returns the same fabric with its nodes in another order, and the new index of each.
func reordered(f *topology.Fabric, rng *rand.Rand) (*topology.Fabric, []int) {
	place := rng.Perm(len(f.Nodes) + 3)
	other := &topology.Fabric{Nodes: make([]topology.Node, len(place)), Origin: f.Origin}
	other.Origin.Node = int32(place[f.Origin.Node])
	for i, node := range f.Nodes {
		node.Ports = slices.Clone(node.Ports)
		for number := range node.Ports {
			node.Ports[number].Peer.Node = int32(place[node.Ports[number].Peer.Node])
		}
		other.Nodes[place[i]] = node
	}
	return other, place
}

func nodeNamed(t testing.TB, f *topology.Fabric, description string) int32 {
	t.Helper()
	node := slices.IndexFunc(f.Nodes, func(n topology.Node) bool { return n.Description == description })
	if node < 0 {
		t.Fatalf("no node is called %s", description)
	}
	return int32(node)
}

// distances counts the cables from one switch to each other.
func (r *referee) distances(from int32) map[int32]int {
	distance := map[int32]int{from: 0}
	for queue := []int32{from}; len(queue) > 0; queue = queue[1:] {
		for _, port := range r.Nodes[queue[0]].Ports {
			if _, seen := distance[port.Peer.Node]; port.Linked() && !seen && r.isSwitch(port.Peer.Node) {
				distance[port.Peer.Node], queue = distance[queue[0]]+1, append(queue, port.Peer.Node)
			}
		}
	}
	return distance
}

// detours counts the routes between hosts that are longer than they need be.
func (r *referee) detours(tables Tables) (count int) {
	for leaf := range r.hostPort {
		distance := r.distances(leaf)
		for lid, owner := range r.owners {
			if exits, _ := r.walk(tables, leaf, lid); !r.isSwitch(owner.Node) && len(exits) > distance[r.leafOf(owner)] {
				count++
			}
		}
	}
	return count
}
