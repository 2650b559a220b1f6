package sim

import "github.com/weft-sm/weft/hw/mad"

const (
	defaultPrefix  = 0xfe80 << 48
	arbitrationCap = 8

	// Offsets of PortInfo's violation counters.
	mKeyViolations = 44
	pKeyViolations = 46

	// Values of the enabled widths and speeds that are not masks.
	allWidths, allSpeeds, noExtendedSpeeds, allExtendedSpeeds = 0xff, 0x0f, 30, 31
)

func (n *node) newPortInfo(number uint8) (info mad.PortInfo) {
	d := &n.device
	if n.isEndPort(number) {
		info.SetPrefix(defaultPrefix)
		be.PutUint32(info[20:], uint32(d.Capabilities))
		info[50], info[52] = d.GUIDCap, 16 // and RespTimeValue
	}
	setSupported(&info, n.ports[number].best)
	setActiveRate(&info, mad.Rate{Lanes: 4, Speed: mad.SDR})
	info[33] = physicalPolling<<4 | physicalPolling
	info[37], info[39], info[40], info[41] = d.VLCap<<4, arbitrationCap, arbitrationCap, d.MTUCap
	info.SetNeighborMTU(d.MTUCap)
	info.SetOperationalVLs(d.VLCap)
	info.SetState(mad.Down)
	if number == 0 && n.isSwitch() {
		setActiveRate(&info, n.ports[0].best)
		info.SetPhysicalState(physicalLinkUp)
		info.SetState(mad.Init)
		if n.isBasePort0(0) {
			info.SetState(mad.Active)
		}
	}
	return info
}

func (f *Fabric) portInfo(r *request) mad.Status {
	n := &f.nodes[r.at.Node]
	number, extended := r.modifier, false
	if n.device.Capabilities&mad.CapExtendedSpeeds != 0 {
		number, extended = number&^mad.ExtendedSpeedsModifier, number&mad.ExtendedSpeedsModifier != 0
	}
	e, ok := f.portNamed(r.at, number)
	if !ok {
		return mad.StatusInvalidValue
	}
	var status mad.Status
	info := (*mad.PortInfo)(r.data)
	reregister := false
	if r.set {
		if !extended {
			info.SetExtendedSpeedsEnabled(0)
			info[xdrByte] = 0
		}
		status = f.setPortInfo(e, info)
		reregister = status == 0 && info.ClientReregister() && f.port(e).info.Has(mad.CapClientReregister)
	}
	*info = f.port(e).info
	info[28] = r.at.Port
	if n.device.WithholdsSpeeds && !extended {
		info[xdrByte], info[62], info[63] = 0, 0, 0
	}
	if r.hideKey {
		info.SetMKey(0)
	}
	info.SetClientReregister(reregister)
	if reregister {
		f.tellHost(f.onReregister, e)
	}
	return status
}

// setPortInfo applies all of want, or none of it.
func (f *Fabric) setPortInfo(e end, want *mad.PortInfo) mad.Status {
	n, info := &f.nodes[e.Node], &f.port(e).info
	isEnd, isBase := n.isEndPort(e.Port), n.isBasePort0(e.Port)
	if !f.legalTransition(e, want) || isEnd && !legalAddress(want, isBase) || !isBase && !legalLink(info, want) {
		return mad.StatusInvalidValue
	}
	if isEnd {
		setAddress(info, want)
	}
	if isBase {
		return 0
	}
	setLink(info, want)
	if !isEnd && n.device.EnforcementCap > 0 {
		info.SetEnforcement(want.Enforcement())
	}
	f.transition(e, want.State(), want.PhysicalState())
	return 0
}

func legalAddress(want *mad.PortInfo, isBasePort0 bool) bool {
	return want.LID() <= mad.MaxUnicastLID && want.SMLID() <= mad.MaxUnicastLID &&
		want.LID()%(1<<want.LMC()) == 0 && (want.LMC() == 0 || !isBasePort0)
}

func setAddress(info, want *mad.PortInfo) {
	copy(info[:20], want[:20]) // M_Key, prefix, LID and SM LID
	copy(info[mKeyViolations:50], want[mKeyViolations:50])
	info.SetMKeyLease(want.MKeyLease())
	info.SetMKeyProtection(want.MKeyProtection())
	info.SetLMC(want.LMC())
	info.SetSMSL(want.SMSL())
	info.SetSubnetTimeout(want.SubnetTimeout())
}

func legalLink(info, want *mad.PortInfo) bool {
	widths, speeds, extended := want.WidthsEnabled(), want.SpeedsEnabled(), want.ExtendedSpeedsEnabled()
	return want.NeighborMTU() != 0 && want.NeighborMTU() <= info.MTUCap() &&
		want.OperationalVLs() <= info.VLCap() && want[33]&0x0f <= physicalPolling &&
		(widths == allWidths || widths&^info.WidthsSupported() == 0) &&
		(speeds == allSpeeds || speeds&^info.SpeedsSupported() == 0) &&
		(extended >= noExtendedSpeeds || extended&^info.ExtendedSpeedsSupported() == 0)
}

// setLink stores link parameters. Enabled widths and speeds take effect when the link next trains.
func setLink(info, want *mad.PortInfo) {
	info.SetNeighborMTU(want.NeighborMTU())
	info.SetVLHighLimit(want.VLHighLimit())
	info[42], info[53] = want[42], want[53] // stall count and HOQ life; error thresholds
	if vls := want.OperationalVLs(); vls != 0 {
		info.SetOperationalVLs(vls)
	}
	if downDefault := want[33] & 0x0f; downDefault != 0 {
		info[33] = info[33]&0xf0 | downDefault
	}
	if widths := want.WidthsEnabled(); widths != 0 {
		info.SetWidthsEnabled(widths & info.WidthsSupported())
	}
	if speeds := want.SpeedsEnabled(); speeds != 0 {
		info.SetSpeedsEnabled(speeds & info.SpeedsSupported())
	}
	if speeds := want.ExtendedSpeedsEnabled(); speeds == noExtendedSpeeds {
		info.SetExtendedSpeedsEnabled(0)
	} else if speeds != 0 {
		info.SetExtendedSpeedsEnabled(speeds & info.ExtendedSpeedsSupported())
	}
	if info[xdrByte]&xdrSupported != 0 {
		info[xdrByte] |= want[xdrByte] & xdrEnabled
	}
}

func (f *Fabric) legalTransition(e end, want *mad.PortInfo) bool {
	p := f.port(e)
	if physical := want.PhysicalState(); physical > physicalDisabled || physical != 0 && e.Port == 0 {
		return false
	}
	if f.nodes[e.Node].isBasePort0(e.Port) {
		return want.State() == mad.KeepState
	}
	switch want.State() {
	case mad.KeepState, mad.Down:
		return true
	case mad.Armed:
		return p.info.State() == mad.Init
	case mad.Active:
		return p.info.State() == mad.Armed && (e.Port == 0 || f.port(p.peer).info.State() >= mad.Armed)
	}
	return false
}

func (f *Fabric) transition(e end, state mad.PortState, physical uint8) {
	info := &f.port(e).info
	switch {
	case state == mad.Down && e.Port == 0:
		info.SetState(mad.Init)
	case state == mad.Down || physical != 0:
		f.drop(e)
		if physical != 0 {
			info.SetPhysicalState(physical)
		}
		f.train(e)
	case state != mad.KeepState:
		info.SetState(state)
		if state == mad.Active {
			f.tellHost(f.onActive, e)
		}
	}
}

// countViolation raises the saturating counter at an offset in PortInfo.
func (p *port) countViolation(offset int) {
	be.PutUint16(p.info[offset:], min(be.Uint16(p.info[offset:]), 0xfffe)+1)
}
