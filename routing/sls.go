package routing

import (
	"cmp"
	"errors"
	"slices"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/hw/topology"
	"github.com/weft-sm/weft/routing/internal/engine/lanes"
)

// ExportSLs returns the plan's SLs and SL-to-VL tables, by switch GUID, for [Router.RestoreSLs] after
// a restart. Off the fat tree it holds the multicast tree too, without which the routes might have to change.
func (p *Plan) ExportSLs() []byte {
	stored, ports := lanes.Stored{Map: p.lanes}, p.guide.Tree
	if ports != nil && p.repaired {
		ports = p.state().Tree().Ports()
	}
	for node, port := range ports {
		if n := &p.fabric.Nodes[node]; n.Type == mad.Switch {
			stored.Tree = append(stored.Tree, lanes.Branch{GUID: n.GUID, Port: port})
		}
	}
	slices.SortFunc(stored.Tree, func(a, b lanes.Branch) int { return cmp.Compare(a.GUID, b.GUID) })
	return stored.Encode()
}

// treePorts is the inverse of that, for a guide. Switches that the tree lacks get no port.
func treePorts(f *topology.Fabric, tree []lanes.Branch) []uint8 {
	ports := slices.Repeat([]uint8{mad.NoRoute}, len(f.Nodes))
	for node := range f.Nodes {
		if i, found := slices.BinarySearchFunc(tree, f.Nodes[node].GUID, func(b lanes.Branch, guid uint64) int { return cmp.Compare(b.GUID, guid) }); found {
			ports[node] = tree[i].Port
		}
	}
	return ports
}

// RestoreSLs offers what [Plan.ExportSLs] returned, the likeliest first, in place of earlier candidates.
// A repair with no previous plan keeps the first under which the installed tables are safe, and which
// needs no more VLs than the options allow. The error names data that cannot be read; the rest is still used.
func (r *Router) RestoreSLs(candidates ...[]byte) (err error) {
	r.restored = nil
	for _, data := range candidates {
		stored, failure := lanes.Decode(data)
		if failure == nil {
			r.restored = append(r.restored, stored)
		}
		err = errors.Join(err, failure)
	}
	return err
}

// ChangesSLs reports whether some pair of switches that both plans have is on another SL than before.
// If before is nil it compares with the candidates of [Router.RestoreSLs]. Without any, it reports whether
// a repair found that the tables of an unknown plan needed other SLs than the engine's.
func (p *Plan) ChangesSLs(before *Plan) bool {
	switch {
	case before != nil:
		return p.lanes.ChangesSLs(before.lanes)
	case len(p.restored) > 0:
		return !slices.ContainsFunc(p.restored, func(s lanes.Stored) bool { return !p.lanes.ChangesSLs(s.Map) })
	}
	return p.refusedLanes && p.SLBits() != 0
}

// mostVLs is how many the engines of the chain may use.
func (r *Router) mostVLs() int {
	allowed := map[string]int{
		autoEngine: r.options.Lanes.VLs, "nue": r.options.Lanes.NueVLs, "dfsssp": engineVLs, "lash": engineVLs, "torus-2QoS": engineVLs,
	}
	most := 1
	for _, name := range r.chain {
		most = max(most, allowed[name])
	}
	return most
}

// planOn routes a fresh plan's fabric again, for SLs and VLs that are in force and must stay.
// Routes that keep to one ranking of the links are safe on any.
func (r *Router) planOn(fresh *Plan, m *lanes.Map) *Plan {
	g, _ := fresh.graph() // a fresh plan's is built already
	j := r.newJob(g)
	routed := rankedRouting{job: j, freeStart: m.FreesFirstTurn()}.route()
	routed.name, routed.lanes = fresh.engine, m
	j.warn("%s: using nue's routes, which may be longer, to keep the SLs in use", fresh.engine)
	return j.plan(routed, r.lent)
}
