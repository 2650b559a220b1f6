package switchstate

import (
	"slices"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/internal/madio/smp"
	"github.com/weft-sm/weft/internal/subnet"
)

// arm takes the ports that are ready to Armed. From then on a restart shows, as the port falls back to Init.
func (v *visit) arm() {
	if v.node.IsSwitch() && !v.clearMFT() {
		return
	}
	v.advance(mad.Armed, v.allPorts())
	if v.out.Changed {
		for _, u := range v.out.Ports {
			v.port(u.End).suspect = v.Net.IsTrunk(u.End)
		}
		v.recheckHosts()
	}
	v.recheckTrunks()
}

// recheckTrunks keeps down the cables that were moved while they were in Init, which their states do not show.
func (v *visit) recheckTrunks() {
	var armed []subnet.End
	var probes []smp.Op
	for _, e := range v.allPorts() {
		if v.Net.IsTrunk(e) && v.port(e).suspect {
			beyond := smp.To(v.Net, v.Net.Port(e).Peer)
			beyond.Route = v.node.Route.Via(e.Port)
			armed, probes = append(armed, e), append(probes, beyond.Get(mad.AttrNodeInfo, 0))
		}
	}
	v.wire(probes)
	for i, e := range armed {
		p, peer := v.port(e), v.Net.Port(e).Peer
		p.suspect = smp.Identify(v.Net, peer, &probes[i]) != nil || (*mad.NodeInfo)(&probes[i].Data).LocalPort() != peer.Port
		if p.suspect {
			v.fail(e, "unsettled", "it no longer leads to %s", v.Net.PortName(peer))
		}
	}
}

// recheckHosts restores the tables of the hosts that restarted while they were in Init.
func (v *visit) recheckHosts() {
	var tables []*table
	for _, u := range v.out.Ports {
		for _, t := range []*table{v.port(u.End).pkeys, v.port(u.End).qos} {
			if u.End.Node != v.self.Node && t.ready() {
				t.forget()
				tables = append(tables, t)
			}
		}
	}
	v.compare(tables...)
	v.write(tables...)
	for _, t := range tables {
		if !t.ready() {
			v.port(t.end).cleared = false
			v.fail(t.end, "port_settings", "it may have restarted while it was being set up: %v", t.err())
		}
	}
}

// advance moves the ports that are ready for it to Armed or to Active.
func (v *visit) advance(to mad.PortState, ports []subnet.End) {
	var sets []portSet
	for i, e := range ports {
		p := v.Net.Port(e)
		state, isBase := p.Info.State(), e.Port == 0 && !v.switchInfo.EnhancedPort0()
		switch {
		case state >= to || isBase || e.Port != 0 && !p.Linked() || v.staysDown(e):
		case e.Port == 0 && state == mad.Down: // its switch forwards all the same
		case v.Net.Port(v.hostEnd(e)).LID == 0 && !v.Net.IsTrunk(e): // the lack of LIDs is reported once
		case state == to-1 && v.ready(e, to):
			want := v.wanted(e, &p.Info)
			want.SetState(to)
			sets = append(slices.Grow(sets, len(ports)-i), portSet{e, want})
		case to == mad.Active:
			v.fail(e, "not_active", "it is still in state %s", state)
		}
	}
	v.setPorts(sets)
}

// servesHost reports whether a port is at either end of the link of a host other than the manager's.
func (v *visit) servesHost(e subnet.End) bool {
	return e.Port != 0 && !v.Net.IsTrunk(e) && v.hostEnd(e) != v.Net.Local
}

// hostEnd returns the end port of a link that has one, or port 0 itself.
func (v *visit) hostEnd(e subnet.End) subnet.End {
	if v.Net.EndPort(e) == e {
		return e
	}
	return v.Net.Port(e).Peer
}

// ready reports whether traffic over a port would be routed and confined as it should be.
func (v *visit) ready(e subnet.End, to mad.PortState) bool {
	p := v.Net.Port(e)
	if v.node.IsSwitch() && v.Net.Tables[v.self.Node] == nil {
		return false
	}
	if !v.port(e).cleared || v.node.IsSwitch() && !v.port(v.self).cleared || p.Linked() && v.Net.Port(p.Peer).Info.State() < to-1 {
		return false
	}
	if v.Net.IsTrunk(e) {
		return !v.HoldTrunks && !v.port(e).suspect
	}
	host := v.hostEnd(e)
	return v.Net.Port(host).Keyed && v.port(host).pkeys.ready() && v.port(host).cleared && v.addressed(host, &v.Net.Port(host).Info)
}
