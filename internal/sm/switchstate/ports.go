package switchstate

import (
	"hash/maphash"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/internal/madio/smp"
	"github.com/weft-sm/weft/internal/subnet"
)

var seed = maphash.MakeSeed()

// needsSet reports whether writing want would change anything.
func (v *visit) needsSet(e subnet.End, want *mad.PortInfo) bool {
	held := v.Net.Port(e).Info.ForSet()
	return *want != held && maphash.Comparable(seed, [2]mad.PortInfo{*want, held}) != v.port(e).ignored
}

// address gives the end ports their LIDs, and all ports their link parameters.
func (v *visit) address() {
	var sets []portSet
	for _, e := range v.links() {
		held := &v.Net.Port(e).Info
		// The other settings of a new link can wait for the Set that arms it.
		if want := v.wanted(e, held); v.needsSet(e, &want) && (held.State() > mad.Init || linkDiffers(held, &want)) {
			sets = append(sets, portSet{e, want})
		}
	}
	v.setPorts(sets) // before port 0 gets another M_Key
	if v.node.IsSwitch() && v.switchInfo.LinearTop() != 0 {
		v.writeSwitchInfo(v.switchInfo.LinearTop())
	}
	sets = sets[:0]
	for _, e := range v.endPorts() {
		p := v.Net.Port(e)
		if p.LID == 0 {
			continue
		}
		v.reportSpared(e)
		want := v.wanted(e, &p.Info)
		needed := v.needsSet(e, &want)
		if want.SetClientReregister(v.mustReregister(e, &want)); needed || want.ClientReregister() {
			sets = append(sets, portSet{e, want})
		}
	}
	v.setPorts(sets)
	v.checkPrefixes()
}

// mustReregister reports whether a host has joined groups that this manager cannot know of.
func (v *visit) mustReregister(e subnet.End, want *mad.PortInfo) bool {
	held := &v.Net.Port(e).Info
	if v.Policy.Config.NoClientsRereg || !held.Has(mad.CapClientReregister) {
		return false
	}
	moved := held.SMLID() != want.SMLID() || held.LID() != want.LID()
	return moved || !v.Net.Port(e).Configured && (held.State() != mad.Active || v.Net.Port(e).Epoch > v.RestoredEpoch)
}

// checkPrefixes names the ports that kept another subnet prefix. Some hosts take one only at boot.
func (v *visit) checkPrefixes() {
	want := v.Policy.Config.SubnetPrefix
	for _, e := range v.endPorts() {
		if held := v.latest(e); v.addressed(e, held) && held.Prefix() != want {
			v.fault(e, subnet.Warning, "subnet_prefix",
				"it keeps the subnet prefix %#016x in place of %#016x", held.Prefix(), want)
		}
	}
}

// latest returns a port's PortInfo, as this step may have changed it.
func (v *visit) latest(e subnet.End) *mad.PortInfo {
	for i := len(v.out.Ports) - 1; i >= 0; i-- {
		if v.out.Ports[i].End == e {
			return &v.out.Ports[i].Info
		}
	}
	return &v.Net.Port(e).Info
}

// addressed reports whether an end port holds its own LIDs and the manager's.
func (v *visit) addressed(e subnet.End, held *mad.PortInfo) bool {
	p := v.Net.Port(e)
	return p.LID != 0 && held.LID() == p.LID && held.LMC() == p.LMC && held.SMLID() == v.Net.Port(v.Net.Local).LID
}

// advance moves the ports that are ready for it to Armed or to Active.
func (v *visit) advance(to mad.PortState, ports []subnet.End) {
	var sets []portSet
	for _, e := range ports {
		p := v.Net.Port(e)
		state, isBase := p.Info.State(), e.Port == 0 && !v.switchInfo.EnhancedPort0()
		switch {
		case state >= to || isBase || e.Port != 0 && !p.Linked():
		case v.Net.Port(v.hostEnd(e)).LID == 0 && !v.betweenSwitches(e): // the lack of LIDs is reported once
		case state == to-1 && v.ready(e, to):
			want := v.wanted(e, &p.Info)
			want.SetState(to)
			sets = append(sets, portSet{e, want})
		case to == mad.Active:
			v.fail(e, "not_active", "it is still in state %s", state)
		}
	}
	v.setPorts(sets)
}

func (v *visit) betweenSwitches(e subnet.End) bool {
	p := v.Net.Port(e)
	return p.Linked() && v.Net.Nodes[e.Node].IsSwitch() && v.Net.Nodes[p.Peer.Node].IsSwitch()
}

// servesHost reports whether a port is at either end of the link of a host other than the manager's.
func (v *visit) servesHost(e subnet.End) bool {
	return e.Port != 0 && !v.betweenSwitches(e) && v.hostEnd(e) != v.Net.Local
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
	if !v.port(e).mapped || v.node.IsSwitch() && !v.port(v.self).mapped || p.Linked() && v.Net.Port(p.Peer).Info.State() < to-1 {
		return false
	}
	if v.betweenSwitches(e) {
		return true
	}
	host := v.hostEnd(e)
	return v.Net.Port(host).Keyed && v.port(host).pkeys.ready() && v.port(host).mapped && v.addressed(host, &v.Net.Port(host).Info)
}

type portSet struct {
	subnet.End
	want mad.PortInfo
}

// setPorts writes PortInfo and reports what each port holds afterwards.
func (v *visit) setPorts(sets []portSet) {
	ops := make([]smp.Op, len(sets))
	for i, s := range sets {
		ops[i] = smp.To(v.Net, s.End).Set(mad.AttrPortInfo, v.Net.PortInfoModifier(s.End), s.want)
	}
	v.x(ops)
	for i := range sets {
		s, op := &sets[i], &ops[i]
		key := op.MKey
		if v.Net.EndPort(s.End) == s.End {
			key = s.want.MKey()
		}
		if err := op.Err(); err != nil {
			if op = v.recheck(s, op, key); op == nil {
				v.fail(s.End, "port_settings", "%v", err)
				continue
			}
		}
		v.accept(s, (*mad.PortInfo)(&op.Data), key)
	}
}

// recheck returns a fresh PortInfo if a Set worked although it seemed to fail. When the response
// to a change of state or of M_Key is lost, the port refuses or ignores the next try.
func (v *visit) recheck(s *portSet, failed *smp.Op, key uint64) *smp.Op {
	changesKey := key != failed.MKey && key != v.Net.Port(s.End).Info.MKey()
	if failed.Lost && !changesKey || !failed.Lost && s.want.State() == mad.KeepState {
		return nil
	}
	op := v.x.One(smp.Target{Route: failed.Route, MKey: key}.Get(mad.AttrPortInfo, failed.Modifier))
	held := (*mad.PortInfo)(&op.Data)
	if !op.OK() || held.State() < s.want.State() || failed.Lost && held.MKey() != key {
		return nil
	}
	return op
}

func (v *visit) accept(s *portSet, held *mad.PortInfo, key uint64) {
	before := &v.Net.Port(s.End).Info
	if s.Port != 0 && held.State() < before.State() {
		// Not recording this leaves the change for discovery to find.
		v.fail(s.End, "port_settings", "its link went down while it was being configured")
		return
	}
	if held.State() < s.want.State() {
		v.fail(s.End, "not_active", "it accepted state %s but stays in %s", s.want.State(), held.State())
	}
	if v.Net.EndPort(s.End) == s.End && !v.addressed(s.End, held) {
		v.fail(s.End, "port_settings", "it accepted LID %d and SM LID %d, but holds %d and %d", s.want.LID(), s.want.SMLID(), held.LID(), held.SMLID())
	} else {
		v.port(s.End).ignored = maphash.Comparable(seed, [2]mad.PortInfo{v.wanted(s.End, held), held.ForSet()})
	}
	v.out.Ports = append(v.out.Ports, subnet.PortUpdate{End: s.End, Info: *held, MKey: key})
	if before.State() == mad.Active && !v.Net.Nodes[s.Node].IsSwitch() && linkDiffers(before, held) {
		v.bounce(s.End, held, key)
	}
}

// bounce resets an adapter's link, which takes on another MTU or number of VLs only as it comes up.
func (v *visit) bounce(e subnet.End, held *mad.PortInfo, key uint64) {
	down := held.ForSet()
	down.SetState(mad.Down)
	down.SetMKey(key)
	v.x.One(smp.Target{Route: smp.To(v.Net, e).Route, MKey: key}.Set(mad.AttrPortInfo, v.Net.PortInfoModifier(e), down))
	v.fail(e, "port_settings", "its link is being reset to take on a new MTU or number of VLs")
}
