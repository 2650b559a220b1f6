package topology

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/weft-sm/weft/hw/mad"
)

const maxLMC = 7

// AssignLIDs replaces every LID with the one that a subnet manager would give on a cold fabric.
// Linked adapter and router ports come first, switch by switch in GUID order and then in port order,
// each with 2^lmc aligned LIDs. The switches follow in GUID order, with one LID each.
// After an error the fabric is unchanged.
func (f *Fabric) AssignLIDs(lmc uint8) error {
	if lmc > maxLMC {
		return fmt.Errorf("LMC %d is above the largest, %d", lmc, maxLMC)
	}
	hosts, switches := f.endPortsInOrder()
	next := 1
	if len(hosts) > 0 {
		next <<= lmc
	}
	if last := next + len(hosts)<<lmc + len(switches) - 1; last > mad.MaxUnicastLID {
		return fmt.Errorf("%d end ports at LMC %d and %d switches need %d LIDs, but a subnet has %d",
			len(hosts), lmc, len(switches), last, mad.MaxUnicastLID)
	}
	for _, node := range f.Nodes {
		for i := range node.Ports {
			node.Ports[i].LID, node.Ports[i].LMC = 0, 0
		}
	}
	for _, port := range hosts {
		port.LID, port.LMC = uint16(next), lmc
		next += 1 << lmc
	}
	for i, port := range switches {
		port.LID = uint16(next + i)
	}
	return nil
}

func (f *Fabric) endPortsInOrder() (hosts, switches []*Port) {
	nodes := slices.SortedStableFunc(slices.Values(f.Nodes), func(a, b Node) int { return cmp.Compare(a.GUID, b.GUID) })
	var backToBack []*Port
	for _, node := range nodes {
		if node.Type == mad.Switch {
			switches = append(switches, &node.Ports[0])
		}
		for i := range node.Ports {
			switch port := &node.Ports[i]; {
			case !port.Linked() || f.Nodes[port.Peer.Node].Type == mad.Switch:
			case node.Type == mad.Switch:
				hosts = append(hosts, f.Port(port.Peer))
			default:
				backToBack = append(backToBack, port)
			}
		}
	}
	return append(hosts, backToBack...), switches
}
