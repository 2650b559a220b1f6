package daemontest

import (
	"fmt"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/hw/sim"
	"github.com/weft-sm/weft/hw/topology"
)

// EndPorts lists the ports that need a LID among those that cables connect to a manager's port.
func (f *Fabric) EndPorts(manager topology.End) []topology.End {
	now := f.Topology()
	ports, seen := []topology.End{manager}, map[topology.End]bool{manager: true}
	for i := 0; i < len(ports); i++ {
		for _, link := range linksOf(now, ports[i]) {
			peer := now.Port(link).Peer
			if now.Nodes[peer.Node].Type == mad.Switch {
				peer.Port = 0
			}
			if !seen[peer] {
				seen[peer], ports = true, append(ports, peer)
			}
		}
	}
	return ports
}

// linksOf lists the linked ports of a switch, or an adapter's port if it is linked.
func linksOf(f *topology.Fabric, e topology.End) (links []topology.End) {
	for number := range f.Nodes[e.Node].Ports {
		if link := (topology.End{Node: e.Node, Port: uint8(number)}); (e.Port == 0 || link == e) && f.Port(link).Linked() {
			links = append(links, link)
		}
	}
	return links
}

// Audit judges the fabric by what its devices hold, and not by what a manager believes: every link
// Active, every LID unique, and every route between hosts, and to and from the manager, arriving.
func (f *Fabric) Audit(manager topology.End) error {
	now, ports, owners := f.Topology(), f.EndPorts(manager), map[uint16]topology.End{}
	name := func(e topology.End) string { return fmt.Sprintf("%q port %d", now.Nodes[e.Node].Description, e.Port) }
	for _, e := range ports {
		info := f.PortInfo(e)
		if info.LID() == 0 || info.SMLID() != f.PortInfo(manager).LID() {
			return fmt.Errorf("%s has LID %d and SM LID %d", name(e), info.LID(), info.SMLID())
		}
		for offset := range uint16(1) << info.LMC() {
			if other, taken := owners[info.LID()+offset]; taken {
				return fmt.Errorf("%s and %s share a LID", name(e), name(other))
			}
			owners[info.LID()+offset] = e
		}
		for _, link := range linksOf(now, e) {
			if state := f.PortInfo(link).State(); state != mad.Active {
				return fmt.Errorf("%s is in state %s", name(link), state)
			}
		}
	}
	for lid, to := range owners {
		for _, from := range ports {
			if from == to || (from.Port == 0 || to.Port == 0) && from != manager && to != manager {
				continue
			}
			if got := f.Trace(from, sim.Probe{LID: lid, Management: true}).Receivers; len(got) != 1 || got[0] != to {
				return fmt.Errorf("%s does not reach LID %d of %s", name(from), lid, name(to))
			}
		}
	}
	return nil
}

// Verify fails the test unless Audit passes for a manager at the design's origin.
func (f *Fabric) Verify() {
	f.t.Helper()
	if err := f.Audit(f.Design.Origin); err != nil {
		f.t.Fatal(err)
	}
}
