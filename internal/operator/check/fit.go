package check

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/hw/topology"
	"github.com/weft-sm/weft/internal/policy"
	"github.com/weft-sm/weft/internal/policy/config"
	"github.com/weft-sm/weft/internal/policy/partition"
	"github.com/weft-sm/weft/internal/text/textfile"
	"github.com/weft-sm/weft/routing"
)

// Capacities are the sizes of P_Key tables, which no topology file records.
type Capacities struct{ Adapter, SwitchPort, Port0 int }

// maxListed bounds the ports that are named for one kind of finding.
const maxListed = 20

// An inventory is a fabric, indexed by what a policy can name.
type inventory struct {
	*topology.Fabric
	portGUIDs []uint64
	nodes     map[uint64]*topology.Node
	findings  []string
	// guests means that a GUID which no topology has may be a virtual port's.
	guests bool
}

// Fit lists what a policy names that a fabric lacks, and what would not fit it.
// It gives the fabric new LIDs.
func Fit(p *policy.Policy, f *topology.Fabric, capacities Capacities) []string {
	s := &inventory{Fabric: f, nodes: map[uint64]*topology.Node{}, guests: p.Config.VirtEnabled == config.EnableVPorts}
	for i := range f.Nodes {
		s.nodes[f.Nodes[i].GUID] = &f.Nodes[i]
	}
	for _, port := range f.EndPorts() {
		s.portGUIDs = append(s.portGUIDs, port.GUID)
	}
	slices.Sort(s.portGUIDs)
	s.partitionGUIDs(p)
	s.qosPorts(p)
	s.routingGUIDs(p)
	s.routers(p)
	s.keyTables(p, capacities)
	if err := f.AssignLIDs(p.Config.LMC); err != nil {
		s.note("%s: %v", p.Config.Where("lmc"), err)
	}
	return s.findings
}

func (s *inventory) note(format string, args ...any) {
	s.findings = append(s.findings, fmt.Sprintf(format, args...))
}

func (s *inventory) hasPortIn(first, last uint64) bool {
	i, _ := slices.BinarySearch(s.portGUIDs, first)
	return i < len(s.portGUIDs) && s.portGUIDs[i] <= last
}

func (s *inventory) matchGUID(at fmt.Stringer, guid uint64) {
	if s.hasPortIn(guid, guid) {
		return
	}
	hint := ""
	if node := s.nodes[guid]; node != nil {
		if i := slices.IndexFunc(node.Ports, func(p topology.Port) bool { return p.GUID != 0 }); i >= 0 {
			hint = fmt.Sprintf("; it is the node GUID of %q, whose port %d is %#016x", node.Description, i, node.Ports[i].GUID)
		}
	}
	s.note("%s: %#016x matches no port%s", at, guid, hint)
}

// matchMember is matchGUID where a virtual port may be named.
func (s *inventory) matchMember(at fmt.Stringer, guid uint64) {
	if !s.guests || s.nodes[guid] != nil {
		s.matchGUID(at, guid)
	}
}

func (s *inventory) partitionGUIDs(p *policy.Policy) {
	lines := p.Partitions.NamedGUIDs()
	byLine := func(a, b uint64) int { return cmp.Or(cmp.Compare(lines[a], lines[b]), cmp.Compare(a, b)) }
	for _, guid := range slices.SortedFunc(maps.Keys(lines), byLine) {
		s.matchMember(textfile.Position{File: p.Config.PartitionConfigFile, Line: lines[guid]}, guid)
	}
}

func (s *inventory) qosPorts(p *policy.Policy) {
	names := map[string]bool{}
	for e := range s.EndPorts() {
		names[fmt.Sprintf("%s/P%d", s.Nodes[e.Node].Description, e.Port)] = true
	}
	for _, ref := range p.QoS.References {
		switch {
		case ref.PortName != "":
			if !names[ref.PortName] {
				s.note("%s: %q matches no port", ref.At, ref.PortName)
			}
		case ref.First == ref.Last:
			s.matchMember(ref.At, ref.First)
		case !s.guests && !s.hasPortIn(ref.First, ref.Last):
			s.note("%s: %#016x-%#016x matches no port", ref.At, ref.First, ref.Last)
		}
	}
}

// routingGUIDs accepts node and port GUIDs alike, as the routing files mostly do.
func (s *inventory) routingGUIDs(p *policy.Policy) {
	c, o := p.Config, &p.Routing
	switchesOf := func(ports []routing.SwitchPort) (guids []uint64) {
		for _, port := range ports {
			guids = append(guids, port.GUID)
		}
		return guids
	}
	for _, file := range []struct {
		path  string
		guids []uint64
	}{
		{c.RootGUIDFile, o.RootGUIDs}, {c.CNGUIDFile, o.ComputeGUIDs}, {c.IOGUIDFile, o.IOGUIDs},
		{c.GUIDRoutingOrderFile, o.RoutingOrder}, {c.PortProfIgnoreFile, switchesOf(o.IgnoredPorts)},
		{c.HopWeightsFile, switchesOf(slices.Collect(maps.Keys(o.HopWeights)))},
		{c.IDsGUIDFile, slices.Collect(maps.Keys(o.SwitchIDs))}, {c.PortSearchOrderingFile, slices.Collect(maps.Keys(o.PortOrder))},
		{c.NodeNameMapName, slices.Collect(maps.Keys(p.NodeNames))},
	} {
		for _, guid := range slices.Compact(slices.Sorted(slices.Values(file.guids))) {
			if s.nodes[guid] == nil && !s.hasPortIn(guid, guid) {
				s.note("%s: %#016x matches no node or port", file.path, guid)
			}
		}
	}
}

func (s *inventory) routers(p *policy.Policy) {
	routers := map[uint64]bool{}
	for e, port := range s.EndPorts() {
		if s.Nodes[e.Node].Type == mad.Router {
			routers[port.GUID] = true
		}
	}
	for _, route := range p.PrefixRoutes {
		switch {
		case routers[route.Router], route.Router == 0 && len(routers) > 0:
		case route.Router == 0:
			s.note("%s: the fabric has no router", route.At)
		case s.hasPortIn(route.Router, route.Router):
			s.note("%s: %#016x is not a router's port", route.At, route.Router)
		default:
			s.matchGUID(route.At, route.Router)
		}
	}
}

func (s *inventory) keyTables(p *policy.Policy, capacities Capacities) {
	overflows := 0
	fits := func(e topology.End, keys, capacity int, consequence string) {
		if keys <= capacity {
			return
		}
		overflows++
		if overflows <= maxListed {
			node := &s.Nodes[e.Node]
			s.note("%s: %q (%#016x) port %d needs %d P_Keys, which will not fit a table of %d; %s",
				p.Config.PartitionConfigFile, node.Description, node.GUID, e.Port, keys, capacity, consequence)
		}
	}
	unguarded := "enforcement will be off there"
	if p.Config.PartEnforceOverflow == "enforce" {
		unguarded = "it will drop the traffic of the others"
	}
	for e, port := range s.EndPorts() {
		nodeType := s.Nodes[e.Node].Type
		keys := p.Partitions.Keys(partition.Port{GUID: port.GUID, Type: nodeType, Self: e == s.Origin}).List
		if nodeType == mad.Switch {
			fits(e, len(keys), capacities.Port0, "the others will be left out")
			continue
		}
		fits(e, len(keys), capacities.Adapter, "the others will be left out")
		if p.Partitions.Enforced() && s.Nodes[port.Peer.Node].Type == mad.Switch && len(keys) > capacities.SwitchPort {
			fits(port.Peer, len(partition.ForSwitch(keys[:min(len(keys), capacities.Adapter)])), capacities.SwitchPort, unguarded)
		}
	}
	if overflows > maxListed {
		s.note("%s: %d more P_Key tables will not fit", p.Config.PartitionConfigFile, overflows-maxListed)
	}
}
