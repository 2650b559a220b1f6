package switchstate

import (
	"errors"
	"hash/maphash"
	"slices"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/internal/madio/smp"
	"github.com/weft-sm/weft/internal/subnet"
)

var errOtherMKey = errors.New("it has an M_Key that this manager does not know")

var seed = maphash.MakeSeed()

// needsSet reports whether writing want would change anything.
func (v *visit) needsSet(e subnet.End, want *mad.PortInfo) bool {
	held := settable(&v.Net.Port(e).Info)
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
	v.addressEndPorts(v.endPorts())
	v.checkPrefixes()
}

func (v *visit) addressEndPorts(ports []subnet.End) {
	var sets []portSet
	for _, e := range ports {
		p := v.Net.Port(e)
		if p.LID == 0 {
			continue
		}
		v.reportSpared(e)
		want := v.wanted(e, &p.Info)
		needed := v.needsSet(e, &want)
		want.SetClientReregister(v.mustReregister(e, &want))
		if needed || want.ClientReregister() {
			sets = append(sets, portSet{e, want})
		}
	}
	v.setPorts(sets)
}

// mustReregister reports whether a host has joined groups that this manager cannot know of.
func (v *visit) mustReregister(e subnet.End, want *mad.PortInfo) bool {
	held := &v.Net.Port(e).Info
	if v.Policy.Config.NoClientsRereg || !held.Has(mad.CapClientReregister) {
		return false
	}
	moved := held.SMLID() != want.SMLID() || held.LID() != want.LID()
	return moved || !v.Net.Port(e).Registered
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

type portSet struct {
	subnet.End
	want mad.PortInfo
}

// setPorts writes PortInfo and reports what each port holds afterwards.
func (v *visit) setPorts(sets []portSet) {
	if len(sets) == 0 {
		return
	}
	ops := smp.Borrow(len(sets))[:len(sets)]
	v.out.Ports = slices.Grow(v.out.Ports, len(sets))
	for i, s := range sets {
		ops[i] = smp.To(v.Net, s.End).Set(mad.AttrPortInfo, v.Net.PortInfoModifier(s.End), s.want)
		ops[i].Patient = s.want.ClientReregister() && v.Net.Port(s.End).Info.State() == mad.Active
		if s.Port == 0 {
			ops[i].Modifier = 0 // OpenSM never writes extended speeds there, so some switches may refuse them
		}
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
				if v.Net.Port(v.Net.EndPort(s.End)).Info.HidesMKey() {
					err = errOtherMKey
				}
				v.fail(s.End, "port_settings", "%v", err)
				continue
			}
		}
		v.accept(s, (*mad.PortInfo)(&op.Data), key)
	}
	smp.Recycle(ops)
}

// recheck returns a fresh PortInfo if a Set worked although it seemed to fail. When the response
// to a change of state or of M_Key is lost, the port refuses or ignores the next try.
func (v *visit) recheck(s *portSet, failed *smp.Op, key uint64) *smp.Op {
	changesKey := key != failed.MKey && key != v.Net.Port(s.End).Info.MKey()
	if failed.Cause != nil || failed.Lost && !changesKey || !failed.Lost && s.want.State() == mad.KeepState {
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
	if s.Port == 0 {
		copyExtendedSpeeds(held, before)
	}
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
		v.port(s.End).ignored = maphash.Comparable(seed, [2]mad.PortInfo{v.wanted(s.End, held), settable(held)})
	}
	v.out.Ports = append(v.out.Ports, subnet.PortUpdate{End: s.End, Info: *held, MKey: key, Reregistered: s.want.ClientReregister()})
	// OpenSM also resets a link in Init, which would cost every host a second training on a cold fabric.
	if before.State() >= mad.Armed && !v.Net.Nodes[s.Node].IsSwitch() && linkDiffers(before, held) {
		v.bounce(s.End, held, key)
	}
}

// bounce resets an adapter's link, which takes on another MTU or number of VLs only as it comes up.
func (v *visit) bounce(e subnet.End, held *mad.PortInfo, key uint64) {
	down := held.ForSet()
	down.SetState(mad.Down)
	down.SetMKey(key)
	op := smp.Target{Route: v.Net.RouteTo(e), MKey: key}.Set(mad.AttrPortInfo, v.Net.PortInfoModifier(e), down)
	op.Patient = true
	v.x.One(op)
	v.fail(e, "port_settings", "its link is being reset to take on a new MTU or number of VLs")
}
