package sim

import "github.com/weft-sm/weft/hw/mad"

// Physical port states.
const (
	physicalPolling  = 2
	physicalDisabled = 3
	physicalLinkUp   = 5
)

// PortInfo has XDR in a byte of its own, with a bit each for active, supported and enabled.
const xdrByte, xdrActive, xdrSupported, xdrEnabled = 56, 0x20, 0x08, 0x01

// widthBits and speedBits give PortInfo's bit for a width or speed. Speeds from FDR are extended ones.
var (
	widthBits = [...]uint8{1: 1, 2: 16, 4: 2, 8: 4, 12: 8}
	speedBits = [...]uint8{
		mad.SDR: 1, mad.DDR: 2, mad.QDR: 4, mad.FDR10: 4, mad.FDR: 1, mad.EDR: 2, mad.HDR: 4, mad.NDR: 8, mad.XDR: 8,
	}
)

// setSupported makes a port support, and enable, every width and speed up to best.
func setSupported(info *mad.PortInfo, best mad.Rate) {
	var widths, speeds, extended, capabilities2 uint16
	for lanes, bit := range widthBits {
		if lanes <= int(best.Lanes) && (lanes != 2 || best.Speed >= mad.HDR || best.Lanes == 2) {
			widths |= uint16(bit)
		}
	}
	for speed := mad.SDR; speed <= min(best.Speed, mad.XDR); speed++ {
		if speed < mad.FDR {
			speeds |= uint16(speedBits[speed])
		} else {
			extended |= uint16(speedBits[speed])
		}
		capabilities2 |= [mad.XDR + 1]uint16{mad.EDR: capPortInfoExtended, mad.HDR: 0x30, mad.NDR: 0x400, mad.XDR: 0x1800}[speed]
	}
	info[29], info[30] = uint8(widths), uint8(widths)
	info[32], info[35] = uint8(speeds<<4), uint8(speeds)
	info[62], info[63] = uint8(extended), uint8(extended)
	if best.Speed >= mad.XDR {
		info[xdrByte] = xdrSupported | xdrEnabled
	}
	if info.Has(mad.CapMask2) {
		be.PutUint16(info[60:], capabilities2)
	}
}

func setActiveRate(info *mad.PortInfo, rate mad.Rate) {
	info[31] = widthBits[min(rate.Lanes, 12)]
	info[35] = info[35]&0x0f | speedBits[min(rate.Speed, mad.QDR)]<<4
	info[62] &= 0x0f
	info[xdrByte] &^= xdrActive
	if rate.Speed >= mad.FDR {
		info[62] |= speedBits[min(rate.Speed, mad.XDR)] << 4
	}
	if rate.Speed >= mad.XDR {
		info[xdrByte] |= xdrActive
	}
}

func (p *port) allows(speed mad.Speed) bool {
	if speed == mad.FDR10 && p.noFDR10 {
		return false
	}
	enabled := p.info.SpeedsEnabled()
	if speed >= mad.FDR {
		enabled = p.info.ExtendedSpeedsEnabled()
	}
	return speed <= min(p.best.Speed, p.cable.Speed) && enabled&speedBits[speed] != 0 && (speed != mad.XDR || p.info[xdrByte]&xdrEnabled != 0)
}

// negotiate finds the best rate that both ports have enabled and the cable carries.
func negotiate(a, b *port) (rate mad.Rate) {
	for lanes, bit := range widthBits {
		if lanes <= int(a.cable.Lanes) && a.info.WidthsEnabled()&b.info.WidthsEnabled()&bit != 0 {
			rate.Lanes = uint8(lanes)
		}
	}
	for speed := mad.SDR; speed <= mad.XDR; speed++ {
		if a.allows(speed) && b.allows(speed) {
			rate.Speed = speed
		}
	}
	return rate
}

// train brings the link at e to Init, if it is down and nothing keeps it so.
func (f *Fabric) train(e end) {
	near := f.port(e)
	if near.peer.Port == 0 || near.cut || near.up() {
		return
	}
	ends := [2]end{e, near.peer}
	for _, e := range ends {
		if f.nodes[e.Node].off || f.port(e).info.PhysicalState() == physicalDisabled {
			return
		}
	}
	rate := negotiate(near, f.port(near.peer))
	if rate.Mbps() == 0 {
		return
	}
	for _, e := range ends {
		f.port(e).rate = rate
		setActiveRate(&f.port(e).info, rate)
		f.setLinkState(e, mad.Init, physicalLinkUp)
	}
}

func (f *Fabric) trainAll(node int32) {
	for number := 1; number < len(f.nodes[node].ports); number++ {
		f.train(end{Node: node, Port: uint8(number)})
	}
}

// drop takes the link at e down, if it is up.
func (f *Fabric) drop(e end) {
	if near := f.port(e); near.up() && e.Port != 0 {
		for _, e := range [2]end{e, near.peer} {
			f.port(e).count(linkDowned, 1)
			f.port(e).resetVPorts()
			f.setLinkState(e, mad.Down, physicalPolling)
		}
	}
}

func (f *Fabric) setLinkState(e end, state mad.PortState, physical uint8) {
	info := &f.port(e).info
	info.SetState(state)
	info.SetPhysicalState(physical)
	if n := &f.nodes[e.Node]; n.isSwitch() {
		n.switchInfo.SetPortStateChange(true)
		f.trapLinkState(e.Node)
	}
}
