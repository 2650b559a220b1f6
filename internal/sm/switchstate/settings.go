package switchstate

import (
	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/internal/subnet"
)

// The values of force_link_* that mean all that a port supports, and no extended speed.
const (
	allWidths         = 255
	allSpeeds         = 15
	allExtendedSpeeds = 31
	noExtendedSpeeds  = 30
)

// Bytes of PortInfo: the physical states, of which the lower is the one that a link falls back to,
// and the second set of extended speeds, which is XDR.
const (
	downDefaultByte, polling          = 33, 2
	xdrByte, xdrSupported, xdrEnabled = 56, 0x08, 0x01
)

// settable returns the Set that would leave a port as it is.
func settable(held *mad.PortInfo) mad.PortInfo {
	set := held.ForSet()
	set[downDefaultByte] = held[downDefaultByte] & 0x0f
	return set
}

// copyExtendedSpeeds restores what a switch withholds from a request without mad.ExtendedSpeedsModifier.
func copyExtendedSpeeds(to, from *mad.PortInfo) {
	to[xdrByte], to[62], to[63] = from[xdrByte], from[62], from[63]
}

// wanted returns the Set that would give a port its settings, starting from what it holds.
func (v *visit) wanted(e subnet.End, held *mad.PortInfo) mad.PortInfo {
	want := settable(held)
	if e.Port != 0 {
		want[downDefaultByte] = polling // or a link that has been down may sleep for good
	}
	if v.Net.EndPort(e) == e {
		v.wantAddress(e, &want)
	} else {
		v.wantSwitchPort(e, &want)
	}
	if limit, ok := v.Policy.QoS.HighLimit(v.Net, e); ok && (e.Port != 0 || v.switchInfo.EnhancedPort0()) {
		want.SetVLHighLimit(limit)
	}
	if v.Net.Port(e).Linked() {
		v.wantLink(e, held, &want)
	} else if e.Port == 0 && v.switchInfo.EnhancedPort0() {
		want.SetNeighborMTU(max(held.MTUCap(), 1))
		want.SetOperationalVLs(max(min(held.OperationalVLs(), v.Policy.Config.MaxOpVLs), 1))
	}
	return want
}

func (v *visit) wantAddress(e subnet.End, want *mad.PortInfo) {
	c, p := v.Policy.Config, v.Net.Port(e)
	want.SetLID(p.LID)
	want.SetLMC(p.LMC)
	want.SetSMLID(v.Net.Port(v.Net.Local).LID)
	want.SetSMSL(v.managerSL(e, want.SMSL()))
	want.SetPrefix(c.SubnetPrefix)
	want.SetSubnetTimeout(c.SubnetTimeout)
	// A key that is replaced before that is stored could lock the manager out.
	if !v.MKeyStored && want.MKey() != 0 {
		return
	}
	want.SetMKey(c.MKeys().For(p.GUID))
	want.SetMKeyLease(c.MKeyLeasePeriod)
	want.SetMKeyProtection(c.MKeyProtectionLevel)
	if c.MKey == 0 {
		want.SetMKeyProtection(0)
	}
}

// managerSL returns the SL on which a port is to reach the SA: that of its path, once that is known.
func (v *visit) managerSL(e subnet.End, held uint8) uint8 {
	sl := v.Policy.Config.SMSL
	if v.Plan == nil && v.Policy.QoS.FreeSLBits() == 0x0f || v.Plan != nil && v.Plan.SLBits() == 0 {
		return sl
	}
	if v.Plan != nil {
		if path, known := v.Plan.SL(e, v.Net.Local); known {
			return path&v.Plan.SLBits() | sl&^v.Plan.SLBits()
		}
	}
	return held
}

func (v *visit) wantSwitchPort(e subnet.End, want *mad.PortInfo) {
	c, p := v.Policy.Config, v.Net.Port(e)
	want.SetHOQLife(c.LeafHeadOfQueueLifetime)
	want.SetVLStallCount(c.LeafVLStallCount)
	if v.Net.Nodes[p.Peer.Node].IsSwitch() {
		want.SetHOQLife(c.HeadOfQueueLifetime)
		want.SetVLStallCount(c.VLStallCount)
		want.SetEnforcement(false, false)
	} else {
		want.SetEnforcement(p.EnforceInbound, p.EnforceOutbound)
	}
}

func (v *visit) wantLink(e subnet.End, held, want *mad.PortInfo) {
	c, far := v.Policy.Config, &v.Net.Port(v.Net.Port(e).Peer).Info
	// A peer that shows Down has not been read since its link came up.
	if far.State() > mad.Down && !v.sparesLink(e, held) {
		v.wantAgreed(e, want)
	}
	want.SetErrorThresholds(c.LocalPhyErrorsThreshold, c.OverrunErrorsThreshold)
	want.SetWidthsEnabled(forced(c.ForceLinkWidth, allWidths, held.WidthsEnabled(), held.WidthsSupported()))
	want.SetSpeedsEnabled(forced(c.ForceLinkSpeed, allSpeeds, held.SpeedsEnabled(), held.SpeedsSupported()))
	enabled, supported := held.ExtendedSpeedsEnabled(), held.ExtendedSpeedsSupported()
	switch {
	case c.ForceLinkSpeedExt != noExtendedSpeeds:
		want.SetExtendedSpeedsEnabled(forced(c.ForceLinkSpeedExt, allExtendedSpeeds, enabled, supported))
	case enabled != 0:
		want.SetExtendedSpeedsEnabled(noExtendedSpeeds)
	}
	// No published value turns XDR off, so it is only ever turned on.
	if c.ForceLinkSpeedExt == allExtendedSpeeds && supported != 0 && held[xdrByte]&xdrSupported != 0 {
		want[xdrByte] |= xdrEnabled
	}
}

// wantAgreed sets the values that both ends of a link must share.
func (v *visit) wantAgreed(e subnet.End, want *mad.PortInfo) {
	qos, peer := v.Policy.QoS, v.Net.Port(e).Peer
	far := &v.Net.Port(peer).Info
	want.SetNeighborMTU(max(min(want.MTUCap(), far.MTUCap()), 1))
	want.SetOperationalVLs(max(min(want.VLCap(), far.VLCap(), v.Policy.Config.MaxOpVLs, qos.MaxVLs(v.Net, e), qos.MaxVLs(v.Net, peer)), 1))
}

// sparesLink reports whether a link keeps its MTU and VLs. Changing an adapter's takes a reset,
// and a single sweep would have ended before the link had trained again.
func (v *visit) sparesLink(e subnet.End, held *mad.PortInfo) bool {
	return v.Policy.Config.Once && held.State() >= mad.Armed && !v.Net.IsTrunk(e)
}

// reportSpared names an adapter's link that keeps an MTU or VLs other than the configured ones.
func (v *visit) reportSpared(e subnet.End) {
	if p := v.Net.Port(e); p.Linked() && v.sparesLink(e, &p.Info) {
		want := p.Info
		v.wantAgreed(e, &want)
		if linkDiffers(&p.Info, &want) {
			v.fault(e, subnet.Warning, "link_settings",
				"it keeps its MTU and VLs, because --once resets no link that is in use")
		}
	}
}

// forced returns what to write into a mask of enabled widths or speeds; 0 changes nothing.
// A port refuses the whole Set if that asks for one that it lacks.
func forced(option, all, enabled, supported uint8) uint8 {
	switch {
	case option == all && enabled != supported && supported != 0:
		return all
	case option == all || option&supported == enabled:
		return 0
	}
	return option & supported
}

// linkDiffers reports whether the values that both ends of a link must agree on differ.
func linkDiffers(a, b *mad.PortInfo) bool {
	return a.NeighborMTU() != b.NeighborMTU() || a.OperationalVLs() != b.OperationalVLs()
}
