package ftree

import (
	"math"
	"slices"

	"github.com/weft-sm/weft/hw/topology"
	"github.com/weft-sm/weft/routing/internal/graph"
)

func (l *Layout) lastPort(s int32) int { return len(l.g.Fabric.Nodes[l.g.Switches[s].Node].Ports) - 1 }

func (l *Layout) findPositions() {
	g := l.g
	l.builtIn = len(l.width) > 0
	for s := range int32(len(g.Switches)) {
		ends := g.EndsOf(s)
		l.builtIn = l.builtIn && int(ends[len(ends)-1].Port) == l.lastPort(s)
	}
	var uplinks [256]int
	for _, s := range l.leaves {
		for _, link := range g.LinksOf(s) {
			uplinks[link.Port]++
		}
	}
	for port, n := range uplinks {
		l.usualUplink[port] = 2*n > len(l.leaves)
	}
	for _, s := range l.leaves {
		l.positions = max(l.positions, int32(len(l.hostPorts(s, make([]uint8, 0, 256)))))
	}
}

// hostPorts appends the ports of a leaf that hold a host or are waiting for one.
func (l *Layout) hostPorts(s int32, list []uint8) []uint8 {
	ports := l.g.Fabric.Nodes[l.g.Switches[s].Node].Ports
	if l.builtIn {
		ports = ports[:len(ports)-1]
	}
	for port := 1; port < len(ports); port++ {
		if l.g.LinkAt(s, uint8(port)) == graph.None && (ports[port].Linked() || !l.usualUplink[port]) {
			list = append(list, uint8(port))
		}
	}
	return list
}

// slotFor returns the slot at a level for one LID of a destination.
// A digit is used up only as far as it tells parents apart: destinations that reach one parent over parallel
// cables must still part ways above it.
// Adding the LMC offset on every level sends siblings through different planes and different top switches.
func (l *Layout) slotFor(height, number, offset int32) int32 {
	for below, width := range l.width[:height] {
		parents := min(l.stride[below], width)
		number, offset = number/parents, offset+offset/parents
	}
	return (number + offset) % l.width[height]
}

// Prefer returns the uplink by which a switch would send to a host at some port of a leaf if every such
// port had a host, or 0. Switches are named by node index.
func (l *Layout) Prefer(node int32, leaf topology.End, offset int) uint8 {
	g := l.g
	if int(max(node, leaf.Node)) >= len(g.SwitchOf) {
		return 0
	}
	s, home := g.SwitchOf[node], g.SwitchOf[leaf.Node]
	if s == graph.None || home == graph.None || l.level[home] != 0 || int(l.level[s]) == len(l.width) {
		return 0
	}
	position, _ := slices.BinarySearch(l.hostPorts(home, make([]uint8, 0, 256)), leaf.Port)
	slot := l.slotFor(l.level[s], l.leafIndex[home]*l.positions+int32(position), int32(offset))
	if i := slices.Index(l.slot[g.Switches[s].FirstLink:g.Switches[s].EndLink], uint8(slot)); i >= 0 {
		return g.LinksOf(s)[i].Port
	}
	return 0
}

// Numbers gives each end its number.
type Numbers struct {
	// Of is by end.
	Of []int32
	// Compute lists the compute nodes on leaves, by number, with None where a position is empty.
	Compute []int32
	// packed is set if the numbers do not follow positions. others counts the hosts that are not in Compute.
	packed bool
	others int
}

// Number numbers the compute nodes on the leaves from left to right, and then the other ends.
//
// A number follows from a host's position alone, so that hosts that come and go leave the others where they
// are. But where the empty positions would leave some planes idle, the hosts are numbered without gaps.
func (l *Layout) Number(isCompute func(end int32) bool) Numbers {
	g := l.g
	n := Numbers{Of: graph.Nones(len(g.Ends)), Compute: graph.Nones(len(l.leaves) * int(l.positions))}
	var ports []uint8
	for i, s := range l.leaves {
		ports = l.hostPorts(s, ports[:0])
		end := g.Switches[s].FirstEnd + 1
		for position, port := range ports {
			if end < g.Switches[s].EndEnd && g.Ends[end].Port == port {
				if isCompute(end) {
					n.Compute[i*int(l.positions)+position] = end
				}
				end++
			}
		}
	}
	n.packed = l.lopsided(n.Compute)
	if n.packed {
		n.Compute = slices.DeleteFunc(n.Compute, func(end int32) bool { return end == graph.None })
	}
	for number, end := range n.Compute {
		if end != graph.None {
			n.Of[end] = int32(number)
		}
	}
	next := int32(len(n.Compute))
	for _, hosts := range []bool{true, false} {
		for end, number := range n.Of {
			if number == graph.None && g.Ends[end].IsHost() == hosts {
				n.Of[end], next = next, next+1
			}
		}
	}
	n.others = int(next) - len(n.Compute) - len(g.Switches)
	return n
}

// Fits reports whether the tree is so close to its design that a look at the load would gain little.
// In a forked tree one missing cable is too many: it puts two destinations on the cable beside it.
func (l *Layout) Fits(n Numbers) bool {
	return !n.packed && !l.miscabled && n.others*64 <= len(n.Compute) && (l.Missing == 0 || !l.forked && l.Missing*64 <= l.Slots)
}

// lopsided reports whether numbering by position would give some slot clearly more hosts than chance explains.
func (l *Layout) lopsided(compute []int32) bool {
	if len(l.width) > 0 && l.positions%l.width[0] != 0 {
		return true
	}
	for height, width := range l.width {
		hosts, total := make([]float64, width), 0.0
		for number, end := range compute {
			if end != graph.None {
				slot := l.slotFor(int32(height), int32(number), 0)
				hosts[slot]++
				total++
			}
		}
		mean, vacant := total/float64(width), 1-total/float64(max(len(compute), 1))
		if slices.Max(hosts) > mean+mean/16+max(1, 2*math.Sqrt(mean*vacant)) {
			return true
		}
	}
	return false
}
