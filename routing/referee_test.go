package routing

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/hw/topology"
)

// A referee judges tables by walking the fabric itself, with none of the code that it checks.
type referee struct {
	*topology.Fabric
	switches []int32
	// owners gives the end port of each LID.
	owners map[int]topology.End
	// hostPort gives, for a switch with hosts, a port that leads to one.
	hostPort map[int32]uint8
}

func newReferee(f *topology.Fabric) *referee {
	r := &referee{Fabric: f, owners: map[int]topology.End{}, hostPort: map[int32]uint8{}}
	for i, node := range f.Nodes {
		if node.Type == mad.Switch {
			r.switches = append(r.switches, int32(i))
		}
		for number, port := range node.Ports {
			if port.LID == 0 || node.Type != mad.Switch && !port.Linked() {
				continue
			}
			for offset := range 1 << port.LMC {
				r.owners[int(port.LID)+offset] = topology.End{Node: int32(i), Port: uint8(number)}
			}
			if node.Type != mad.Switch {
				r.hostPort[port.Peer.Node] = port.Peer.Port
			}
		}
	}
	return r
}

func (r *referee) isSwitch(node int32) bool { return r.Nodes[node].Type == mad.Switch }

func (r *referee) leafOf(e topology.End) int32 {
	if r.isSwitch(e.Node) {
		return e.Node
	}
	return r.Port(e).Peer.Node
}

func entryOf(tables Tables, node int32, lid int) uint8 {
	if int(node) >= len(tables) {
		return 0xff
	}
	return tables[node].Port(lid)
}

type fate int

const (
	arrives fate = iota
	isDropped
	circles
)

// walk returns the switch-to-switch ports that a packet leaves by.
func (r *referee) walk(tables Tables, node int32, lid int) (exits []topology.End, _ fate) {
	owner, owned := r.owners[lid]
	for len(exits) <= len(r.switches) {
		out := topology.End{Node: node, Port: entryOf(tables, node, lid)}
		switch {
		case owned && out == owner:
			return exits, arrives
		case int(out.Port) >= len(r.Nodes[node].Ports) || !r.Port(out).Linked():
			return exits, isDropped
		case owned && r.Port(out).Peer == owner:
			return exits, arrives
		case !r.isSwitch(r.Port(out).Peer.Node):
			return exits, isDropped
		}
		exits, node = append(exits, out), r.Port(out).Peer.Node
	}
	return exits, circles
}

// waits is a channel dependency graph.
type waits map[Channel][]Channel

func (w waits) add(from, to Channel) {
	if !slices.Contains(w[from], to) {
		w[from] = append(w[from], to)
	}
}

func (w waits) cyclic() bool {
	open := map[Channel]bool{}
	var visit func(Channel) bool
	visit = func(c Channel) bool {
		if isOpen, seen := open[c]; seen {
			return isOpen
		}
		open[c] = true
		found := slices.ContainsFunc(w[c], visit)
		open[c] = false
		return found
	}
	for c := range w {
		if visit(c) {
			return true
		}
	}
	return false
}

func (r *referee) record(w waits, plan *Plan, in, sl uint8, exits []topology.End) {
	var held Channel
	for i, out := range exits {
		table, _ := plan.SLToVL(out.Node, in, out.Port)
		next := Channel{out, table[sl]}
		if i > 0 {
			w.add(held, next)
		}
		held, in = next, r.Port(out).Peer.Port
	}
}

// A ruling is what a referee finds.
type ruling struct {
	brokenRequired, brokenOther, loops int
	hosts, all                         waits
}

func (r *referee) judge(plan *Plan, tables Tables) ruling {
	found := ruling{hosts: waits{}, all: waits{}}
	for lid, owner := range r.owners {
		for _, node := range r.switches {
			exits, end := r.walk(tables, node, lid)
			betweenHosts := r.hostPort[node] != 0 && !r.isSwitch(owner.Node)
			switch {
			case end == circles:
				found.loops++
			case end == isDropped && (betweenHosts || owner == r.Origin || node == r.leafOf(r.Origin)):
				found.brokenRequired++
			case end == isDropped:
				found.brokenOther++
			}
			// A packet that is dropped later has waited for buffers like any other.
			request, _ := plan.SL(topology.End{Node: node}, owner)
			reply, _ := plan.SL(owner, topology.End{Node: node})
			for _, sl := range slices.Compact([]uint8{request, reply}) {
				r.record(found.all, plan, r.hostPort[node], sl, exits)
				if betweenHosts {
					r.record(found.hosts, plan, r.hostPort[node], sl, exits)
				}
			}
		}
	}
	return found
}

// needless counts the entries that differ although the old one arrives on today's cables.
func (r *referee) needless(old, now Tables) (count int) {
	for lid := range r.owners {
		for _, node := range r.switches {
			if entryOf(old, node, lid) != entryOf(now, node, lid) {
				if _, end := r.walk(old, node, lid); end == arrives {
					count++
				}
			}
		}
	}
	return count
}

// flood follows a multicast from one member through the ports of a group, adds its turns to w,
// and returns how often each end port got it.
func (r *referee) flood(t *testing.T, plan *Plan, ports []topology.End, from topology.End, w waits) map[topology.End]int {
	t.Helper()
	got := map[topology.End]int{}
	var forward func(in topology.End, first uint8, exits []topology.End)
	forward = func(in topology.End, first uint8, exits []topology.End) {
		if len(exits) > len(r.switches) {
			t.Fatal("multicast loops")
		}
		for _, out := range ports {
			switch peer := r.Port(out).Peer; {
			case out.Node != in.Node || out == in:
			case out.Port != 0 && r.isSwitch(peer.Node):
				forward(peer, first, append(slices.Clip(exits), out))
			case out.Port == 0:
				got[out]++
			default:
				got[peer]++
				r.record(w, plan, first, 0, exits)
			}
		}
	}
	if !r.isSwitch(from.Node) {
		from = r.Port(from).Peer
	}
	forward(from, from.Port, nil)
	return got
}

// A saboteur takes cables, hosts and switches out of a fabric, and puts them back.
type saboteur struct {
	whole *topology.Fabric
	rng   *rand.Rand
	// out holds ends of cut cables, and port 0 of dead switches.
	out []topology.End
}

// fabric returns the part that the subnet manager can reach, with gaps for the rest.
func (s *saboteur) fabric() *topology.Fabric {
	f := &topology.Fabric{Nodes: slices.Clone(s.whole.Nodes), Origin: s.whole.Origin}
	for i := range f.Nodes {
		f.Nodes[i].Ports = slices.Clone(f.Nodes[i].Ports)
	}
	for _, e := range s.out {
		for number := range f.Nodes[e.Node].Ports {
			if e.Port == 0 || int(e.Port) == number {
				f.Disconnect(topology.End{Node: e.Node, Port: uint8(number)})
			}
		}
	}
	reached := make([]bool, len(f.Nodes))
	reached[f.Origin.Node] = true
	for queue := []int32{f.Origin.Node}; len(queue) > 0; queue = queue[1:] {
		for _, port := range f.Nodes[queue[0]].Ports {
			if port.Linked() && !reached[port.Peer.Node] {
				reached[port.Peer.Node], queue = true, append(queue, port.Peer.Node)
			}
		}
	}
	for i := range f.Nodes {
		if !reached[i] {
			f.Nodes[i] = topology.Node{}
		}
	}
	return f
}

// pick returns a port of a switch that leads to the wanted type of node, but not to the subnet manager.
func (s *saboteur) pick(toSwitch bool) topology.End {
	for {
		e := topology.End{Node: s.rng.Int32N(int32(len(s.whole.Nodes)))}
		node := s.whole.Nodes[e.Node]
		e.Port = uint8(s.rng.IntN(len(node.Ports)))
		port := node.Ports[e.Port]
		if node.Type == mad.Switch && port.Linked() && port.Peer != s.whole.Origin && toSwitch == (s.whole.Nodes[port.Peer.Node].Type == mad.Switch) {
			return e
		}
	}
}

func (s *saboteur) strike() {
	switch roll := s.rng.IntN(10); {
	case roll < 3 && len(s.out) > 0:
		at := s.rng.IntN(len(s.out))
		s.out = slices.Delete(s.out, at, at+1)
	case roll == 3:
		s.out = append(s.out, s.pick(false))
	case roll == 4:
		if node := s.pick(true).Node; node != s.whole.Port(s.whole.Origin).Peer.Node {
			s.out = append(s.out, topology.End{Node: node})
		}
	default:
		s.out = append(s.out, s.pick(true))
	}
}

// anySwitch returns one that the subnet manager is not cabled to.
func (s *saboteur) anySwitch() int32 {
	for {
		if node := s.pick(true).Node; node != s.whole.Port(s.whole.Origin).Peer.Node {
			return node
		}
	}
}

func (s *saboteur) withoutASwitch() *topology.Fabric {
	s.out = append(s.out, topology.End{Node: s.anySwitch()})
	return s.fabric()
}
