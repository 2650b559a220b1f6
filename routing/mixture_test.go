package routing

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/weft-sm/weft/hw/topology"
)

// A mixture is a fabric in which each switch has, for each LID, its entry of any of some tables.
// Since the entries of one LID are in different blocks, each may be old or new whatever the others are.
type mixture struct {
	*referee
	tables []Tables
	// Each pair of ports has the SL-to-VL table of any plan of vls, and each pair of end ports its SL of any of sls.
	vls, sls []*Plan
	// hostsOnly leaves out the traffic from and to switches, and mute that from some switches and their hosts.
	hostsOnly bool
	mute      []int32
	// multicast holds the ports of a group of all end ports.
	multicast []topology.End
}

func (m *mixture) exits(node int32, lid int) (exits []topology.End) {
	for _, tables := range m.tables {
		if out := (topology.End{Node: node, Port: entryOf(tables, node, lid)}); !slices.Contains(exits, out) {
			exits = append(exits, out)
		}
	}
	return exits
}

func (r *referee) isTrunk(e topology.End) bool {
	return int(e.Port) < len(r.Nodes[e.Node].Ports) && r.Port(e).Linked() && r.isSwitch(r.Port(e).Peer.Node)
}

// fates gives the worst that can become of a packet for a LID, by the switch that it starts from.
func (m *mixture) fates(lid int) map[int32]fate {
	worst := map[int32]fate{}
	var explore func(node int32) fate
	explore = func(node int32) fate {
		if known, seen := worst[node]; seen {
			return known
		}
		worst[node] = circles
		found := arrives
		for _, out := range m.exits(node, lid) {
			switch owner := m.owners[lid]; {
			case m.isTrunk(out):
				found = max(found, explore(m.Port(out).Peer.Node))
			case out != owner && (m.isSwitch(owner.Node) || out != m.Port(owner).Peer):
				found = max(found, isDropped)
			}
		}
		worst[node] = found
		return found
	}
	for _, node := range m.switches {
		explore(node)
	}
	return worst
}

// undelivered counts the routes between hosts that may not arrive, and fails the test if any packet can go round.
func (m *mixture) undelivered(t *testing.T) (routes int) {
	t.Helper()
	for lid, owner := range m.owners {
		for node, end := range m.fates(lid) {
			if end == circles {
				t.Fatalf("LID %d can go round for ever from node %d", lid, node)
			}
			if end != arrives && !m.isSwitch(owner.Node) {
				routes += m.hosts(node)
			}
		}
	}
	return routes
}

func (r *referee) hosts(node int32) (count int) {
	for _, port := range r.Nodes[node].Ports {
		if port.Linked() && !r.isSwitch(port.Peer.Node) && r.Port(port.Peer).LID != 0 {
			count++
		}
	}
	return count
}

// hasCreditLoop follows every packet, whether it arrives or not.
func (m *mixture) hasCreditLoop() bool {
	type packet struct {
		held Channel
		sl   uint8
	}
	w := waits{}
	send := func(sources []int32, sls func(node int32) []uint8, exits func(in topology.End) []topology.End) {
		seen := map[packet]bool{}
		var forward func(in topology.End, p packet)
		forward = func(in topology.End, p packet) {
			for _, out := range exits(in) {
				for i := 0; i < len(m.vls) && m.isTrunk(out); i++ {
					table, _ := m.vls[i].SLToVL(in.Node, in.Port, out.Port)
					next := packet{Channel{out, table[p.sl]}, p.sl}
					if p.held.From.Port != 0 {
						w.add(p.held, next.held)
					}
					if !seen[next] {
						seen[next] = true
						forward(m.Port(out).Peer, next)
					}
				}
			}
		}
		for _, node := range sources {
			for _, sl := range sls(node) {
				forward(topology.End{Node: node, Port: m.hostPort[node]}, packet{sl: sl})
			}
		}
	}
	sources := slices.DeleteFunc(slices.Clone(m.switches), func(node int32) bool {
		return m.hostsOnly && m.hostPort[node] == 0 || slices.Contains(m.mute, node)
	})
	for lid, owner := range m.owners {
		if m.hostsOnly && m.isSwitch(owner.Node) {
			continue
		}
		send(sources, func(node int32) (sls []uint8) {
			for _, plan := range m.sls {
				sl, _ := plan.SL(topology.End{Node: node}, topology.End{Node: m.leafOf(owner)})
				sls = append(sls, sl)
			}
			return sls
		}, func(in topology.End) []topology.End { return m.exits(in.Node, lid) })
	}
	send(sources, func(int32) []uint8 { return []uint8{0} }, func(in topology.End) []topology.End {
		return slices.DeleteFunc(slices.Clone(m.multicast), func(out topology.End) bool { return out.Node != in.Node || out == in })
	})
	return w.cyclic()
}

// everyone returns the ports of a group that every switch has joined.
func (r *referee) everyone(tree *MulticastTree) []topology.End {
	var members []topology.End
	for _, node := range r.switches {
		members = append(members, topology.End{Node: node})
	}
	return slices.DeleteFunc(tree.Span(members), func(e topology.End) bool { return !r.isSwitch(e.Node) })
}

// possible returns both sides of some tables, given the unconfirmed rows of frozen switches.
func possible(tables Tables, frozen []Frozen) []Tables {
	other := slices.Clone(tables)
	for _, f := range frozen {
		if f.Unconfirmed != nil {
			other[f.Node] = f.Unconfirmed
		}
	}
	return []Tables{tables, other}
}

var safetySeeds = flag.Int("safety-seeds", 44, "fabrics for each property of stored SLs, frozen switches, unseen LIDs, trees and updates")

var safeOptions = []Options{
	onVLs("auto", 1), onVLs("auto", 8), onVLs("dfsssp", 0), onVLs("auto", 1), onVLs("nue", 2), onVLs("lash", 0), onVLs("updn", 0),
	{Engines: []string{"torus-2QoS"}, Lanes: LaneOptions{VLs: 3}},
}

// eachSeed runs a property on fabrics of all shapes, with and without VLs, under engines that promise no credit loop.
// rare adds seeds whose cases the first ones miss.
func eachSeed(t *testing.T, check func(t *testing.T, rng *rand.Rand, whole *topology.Fabric, options Options), rare ...int) {
	specs := []string{
		"fattree3:4", "torus:4,4,1,3", "random:16,4,3", "dragonfly:3,1,2", "fattree2:6", "torus:6,5,1,1", "random:24,4,1", "dragonflyplus:3,3",
		"fattree3:6/cut=4", "torus:9,1,1,1", "torus:5,3,2,1/cut=2",
	}
	for seed := 0; seed < *safetySeeds && (seed < len(specs) || !testing.Short()); seed++ {
		rare = append(rare, seed)
	}
	for _, seed := range rare {
		spec, options := fmt.Sprintf("%s/seed=%d", specs[seed%len(specs)], seed), safeOptions[seed%len(safeOptions)]
		t.Run(fmt.Sprintf("%d/%s/%s/%d", seed, spec, options.Engines[0], options.Lanes.VLs), func(t *testing.T) {
			t.Parallel()
			check(t, rand.New(rand.NewPCG(uint64(seed), 11)), generated(t, spec, uint8(seed%7/6)), options)
		})
	}
}
