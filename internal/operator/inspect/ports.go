package inspect

import (
	"cmp"
	"slices"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/internal/operator/api"
	"github.com/weft-sm/weft/internal/perfmgr"
	"github.com/weft-sm/weft/internal/policy/config"
	"github.com/weft-sm/weft/internal/subnet"
	"github.com/weft-sm/weft/internal/text/exit"
	"github.com/weft-sm/weft/internal/text/plain"
	"github.com/weft-sm/weft/internal/text/textfile"
)

// state counts a port that was never read as Down: no link led to it.
func state(p *subnet.Port) mad.PortState { return max(p.Info.State(), mad.Down) }

// Census counts the fabric's parts.
func (f *Fabric) Census() api.Census {
	var c api.Census
	var states [16]int
	var types [256]int
	for _, n := range f.All() {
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
	missing := f.Missing()
	c.MissingSwitches, c.MissingHosts = len(missing.Switches), len(missing.Hosts)
	for s := mad.Down; s <= mad.Active; s++ {
		c.Ports[s.String()] = states[s]
	}
	if f.State.SM == mad.SMMaster && f.policy.Config.VirtEnabled == config.EnableVPorts {
		c.VPorts = map[string]int{mad.Init.String(): 0, mad.Armed.String(): 0, mad.Active.String(): 0}
		for _, v := range f.VPorts() {
			if c.VPorts[v.State.String()]++; v.LID != 0 {
				c.LIDs++
			}
		}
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
	for i, n := range f.All() {
		if !wanted(i) {
			continue
		}
		s.Nodes++
		for number := 1; number < len(n.Ports); number++ {
			p := &n.Ports[number]
			s.Ports++
			s.States[state(p).String()]++
			if p.Linked() {
				s.Rates[p.Rate().String()]++
			} else if p.Info.PhysicalState() == mad.PhysicalDisabled {
				s.Disabled = append(s.Disabled, f.PortAt(subnet.End{Node: i, Port: uint8(number)}))
			}
		}
	}
	usual := f.usualRates()
	for e := range f.LinkedPorts() {
		p := f.Port(e)
		if f.FirstEnd(e) != e || !wanted(e.Node) && !wanted(p.Peer.Node) {
			continue
		}
		below := func(expected mad.Rate) api.Degraded {
			return api.Degraded{Port: f.PortAt(e), Peer: f.PortAt(p.Peer), Rate: p.Rate().String(), Expected: expected.String()}
		}
		expected := slices.MinFunc([]mad.Rate{usual[e.Node], usual[f.Owner(p.Peer)]}, compareRates)
		if best, degraded := f.BestRate(e); degraded {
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

// Detail describes a member's node and each of its ports.
func (f *Fabric) Detail(m subnet.Member) api.NodeDetail {
	e, n := m.End, f.Nodes[m.Node]
	d := api.NodeDetail{Match: f.matchMember(m), Description: plain.Text(n.Description)}
	d.PortGUID = cmp.Or(d.VPort.GUID, api.GUID(f.Port(f.endPort(e)).GUID))
	lids := f.lidsByPort(e.Node, f.hostLIDs())
	for number := 1; number < len(n.Ports); number++ {
		at, p := subnet.End{Node: e.Node, Port: uint8(number)}, &n.Ports[number]
		counters := f.polled(at)
		detail := api.PortDetail{Port: at.Port, State: state(p).String(), LIDs: lids[number], Errors: counters.ErrorCount(), Measured: counters.Has != 0 && f.Measured()}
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
		p, polled := f.Monitor.Port(f.Nodes[e.Node].Info.GUID(), e.Port)
		if !polled || !keep(e) || onlyErrors && p.ErrorCount() == 0 {
			continue
		}
		c := api.Counters{Port: f.PortAt(e), Counters: map[string]uint64{}, XmitRate: p.Xmit, RcvRate: p.Rcv, Saturated: p.Saturated}
		for i, total := range p.Totals {
			if counter := perfmgr.Counter(i); total > 0 && (!onlyErrors || counter.IsError()) {
				c.Counters[counter.String()] = total
			}
		}
		list = append(list, c)
	}
	return list
}
