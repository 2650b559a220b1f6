package inspect

import (
	"cmp"
	"maps"
	"slices"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/internal/operator/api"
	"github.com/weft-sm/weft/internal/perfmgr"
	"github.com/weft-sm/weft/internal/subnet"
	"github.com/weft-sm/weft/internal/text/exit"
	"github.com/weft-sm/weft/internal/text/plain"
	"github.com/weft-sm/weft/internal/text/textfile"
)

const physicallyDisabled = 3

// What the bits of PortInfo's masks of widths and speeds stand for, the lowest first. Extended speeds are shifted up.
var (
	widthBits = [8]uint8{1, 4, 8, 12, 2}
	speedBits = [8]mad.Speed{mad.SDR, mad.DDR, mad.QDR, 0, mad.FDR, mad.EDR, mad.HDR, mad.NDR}
)

// degraded returns the best rate that both ends of a cable allow, and whether it runs below that.
func (f *Fabric) degraded(e subnet.End) (mad.Rate, bool) {
	widths, speeds, actual := uint8(0xff), uint8(0xff), f.Port(e).Rate()
	for _, end := range [...]subnet.End{e, f.Port(e).Peer} {
		p := &f.Port(end).Info
		widths &= p.WidthsEnabled() & p.WidthsSupported()
		allowed := p.SpeedsEnabled() & p.SpeedsSupported()
		// All ones but the lowest bit disables the extended speeds.
		if p.ExtendedSpeedsEnabled() != 0x1e {
			allowed |= p.ExtendedSpeedsEnabled() & p.ExtendedSpeedsSupported() << 4
		}
		speeds &= allowed
	}
	best := actual
	for bit := range 8 {
		if widths>>bit&1 != 0 {
			best.Lanes = max(best.Lanes, widthBits[bit])
		}
		if speeds>>bit&1 != 0 {
			best.Speed = max(best.Speed, speedBits[bit])
		}
	}
	return best, best != actual && actual.Mbps() > 0
}

// isFirstEnd picks one end of every cable: a switch's where there is one, and else the lower GUID's.
func (f *Fabric) isFirstEnd(e subnet.End) bool {
	peer := f.Port(e).Peer
	near, far := f.Nodes[e.Node], f.Nodes[peer.Node]
	if near.IsSwitch() != far.IsSwitch() {
		return near.IsSwitch()
	}
	return cmp.Or(cmp.Compare(near.Info.GUID(), far.Info.GUID()), cmp.Compare(e.Port, peer.Port)) < 0
}

// A LinkWatch follows one fabric after another, and looks only at the cables of nodes that have changed.
type LinkWatch struct {
	seen *subnet.Subnet
	// suspects holds the first ends of the cables that were degraded.
	suspects []subnet.End
}

// Degraded returns a fault for each link that runs below its enabled speed or width.
func (w *LinkWatch) Degraded(f *Fabric) (faults []subnet.Fault) {
	found := map[subnet.End]mad.Rate{}
	examine := func(e subnet.End) {
		if int(e.Node) >= len(f.Nodes) || f.Nodes[e.Node] == nil || int(e.Port) >= len(f.Nodes[e.Node].Ports) || !f.Port(e).Linked() {
			return
		}
		if best, degraded := f.degraded(e); degraded && f.isFirstEnd(e) {
			found[e] = best
		} else if degraded {
			found[f.Port(e).Peer] = best
		}
	}
	for _, e := range w.suspects {
		examine(e)
	}
	for i, pair := range f.ChangedSince(w.seen) {
		for number := 0; pair[1] != nil && number < len(pair[1].Ports); number++ {
			examine(subnet.End{Node: i, Port: uint8(number)})
		}
	}
	w.seen, w.suspects = f.Subnet, slices.SortedFunc(maps.Keys(found), func(a, b subnet.End) int {
		return cmp.Or(cmp.Compare(a.Node, b.Node), cmp.Compare(a.Port, b.Port))
	})
	for _, e := range w.suspects {
		faults = append(faults, f.FaultAt(e, subnet.Warning, "degraded_link", "the link to %s runs at %v, below its enabled %v",
			f.PortName(f.Port(e).Peer), f.Port(e).Rate(), found[e]))
	}
	return faults
}

// state counts a port that was never read as Down: no link led to it.
func state(p *subnet.Port) mad.PortState { return max(p.Info.State(), mad.Down) }

// Census counts the fabric's parts.
func (f *Fabric) Census() api.Census {
	var c api.Census
	var states [16]int
	var types [256]int
	for _, n := range f.Nodes {
		if n == nil {
			continue
		}
		types[n.Info.Type()]++
		for number := range n.Ports {
			p := &n.Ports[number]
			if number > 0 {
				states[state(p)]++
			}
			if p.Linked() {
				c.Cables++
			}
			if p.LID != 0 {
				c.LIDs += 1 << p.LMC
			}
		}
	}
	c.Switches, c.Adapters, c.Routers, c.Cables, c.Ports = types[mad.Switch], types[mad.Adapter], types[mad.Router], c.Cables/2, map[string]int{}
	for s := mad.Down; s <= mad.Active; s++ {
		c.Ports[s.String()] = states[s]
	}
	return c
}

// PortStatus sums up the ports of one type of node, or of "all".
func (f *Fabric) PortStatus(nodeType string) (api.PortStatus, error) {
	s := api.PortStatus{Type: nodeType, States: map[string]int{}, Rates: map[string]int{}, Disabled: []api.Port{}, Degraded: []api.Degraded{}, Slow: []api.Degraded{}}
	if nodeType != "all" && nodeType != "ca" && nodeType != "switch" && nodeType != "router" {
		return s, exit.BadInput(textfile.Unknown("type of node", nodeType, "ca", "switch", "router"))
	}
	wanted := func(i int32) bool { return nodeType == "all" || nodeType == typeNames[f.Nodes[i].Info.Type()] }
	for i, n := range f.Nodes {
		if n == nil || !wanted(int32(i)) {
			continue
		}
		s.Nodes++
		for number := 1; number < len(n.Ports); number++ {
			p := &n.Ports[number]
			s.Ports++
			s.States[state(p).String()]++
			if p.Linked() {
				s.Rates[p.Rate().String()]++
			} else if p.Info.PhysicalState() == physicallyDisabled {
				s.Disabled = append(s.Disabled, f.PortAt(subnet.End{Node: int32(i), Port: uint8(number)}))
			}
		}
	}
	usual := f.usualRates()
	for e := range f.LinkedPorts() {
		p := f.Port(e)
		if !f.isFirstEnd(e) || !wanted(e.Node) && !wanted(p.Peer.Node) {
			continue
		}
		below := func(expected mad.Rate) api.Degraded {
			return api.Degraded{Port: f.PortAt(e), Peer: f.PortAt(p.Peer), Rate: p.Rate().String(), Expected: expected.String()}
		}
		expected := slices.MinFunc([]mad.Rate{usual[e.Node], usual[f.Owner(p.Peer)]}, compareRates)
		if best, degraded := f.degraded(e); degraded {
			s.Degraded = append(s.Degraded, below(best))
		} else if compareRates(p.Rate(), expected) < 0 {
			s.Slow = append(s.Slow, below(expected))
		}
	}
	return s, nil
}

func compareRates(a, b mad.Rate) int { return cmp.Compare(a.Mbps(), b.Mbps()) }

// usualRates gives the median rate of each switch's links.
func (f *Fabric) usualRates() []mad.Rate {
	usual := make([]mad.Rate, len(f.Nodes))
	for sw, n := range f.Switches() {
		var rates []mad.Rate
		for i := range n.Ports {
			if p := &n.Ports[i]; p.Linked() {
				rates = append(rates, p.Rate())
			}
		}
		slices.SortFunc(rates, compareRates)
		if rates != nil {
			usual[sw] = rates[(len(rates)-1)/2]
		}
	}
	return usual
}

// Detail describes the node at e and each of its ports.
func (f *Fabric) Detail(e subnet.End) api.NodeDetail {
	n := f.Nodes[e.Node]
	d := api.NodeDetail{Match: f.match(e), PortGUID: api.GUID(f.Port(f.endPort(e)).GUID), Description: plain.Text(n.Description)}
	lids := f.lidsByPort(e.Node, f.hostLIDs())
	for number := 1; number < len(n.Ports); number++ {
		at, p := subnet.End{Node: e.Node, Port: uint8(number)}, &n.Ports[number]
		counters := f.polled(at)
		detail := api.PortDetail{Port: at.Port, State: state(p).String(), LIDs: lids[number], Errors: counters.ErrorCount()}
		if p.Linked() {
			detail.Peer, detail.Rate, detail.Problem = new(f.PortAt(p.Peer)), p.Rate().String(), f.problem(at)
		} else if state(p) != mad.Down {
			detail.Problem = "nothing answers at the far end"
		}
		d.Ports = append(d.Ports, detail)
	}
	return d
}

// Counters lists the counters of the polled ports that keep accepts.
func (f *Fabric) Counters(keep func(subnet.End) bool, onlyErrors bool) []api.Counters {
	var list []api.Counters
	for e := range f.LinkedPorts() {
		p, polled := f.counters.Port(f.Nodes[e.Node].Info.GUID(), e.Port)
		if !polled || !keep(e) || onlyErrors && p.ErrorCount() == 0 {
			continue
		}
		c := api.Counters{Port: f.PortAt(e), Counters: map[string]uint64{}, XmitRate: p.XmitRate, RcvRate: p.RcvRate, Saturated: p.Saturated}
		for i, total := range p.Totals {
			if counter := perfmgr.Counter(i); total > 0 && (!onlyErrors || counter.IsError()) {
				c.Counters[counter.String()] = total
			}
		}
		list = append(list, c)
	}
	return list
}
