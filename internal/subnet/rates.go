package subnet

import (
	"cmp"

	"github.com/weft-sm/weft/hw/mad"
)

// What the bits of PortInfo's masks of widths and speeds stand for, the lowest first. Extended speeds are shifted up.
var (
	widthBits = [8]uint8{1, 4, 8, 12, 2}
	speedBits = [8]mad.Speed{mad.SDR, mad.DDR, mad.QDR, 0, mad.FDR, mad.EDR, mad.HDR, mad.NDR}
)

// BestRate returns the best that both ends of a cable allow, and whether it runs below that.
func (s *Subnet) BestRate(e End) (best mad.Rate, degraded bool) {
	widths, speeds, actual := uint8(0xff), uint8(0xff), s.Port(e).Rate()
	for _, end := range [...]End{e, s.Port(e).Peer} {
		p := &s.Port(end).Info
		widths &= p.WidthsEnabled() & p.WidthsSupported()
		allowed := p.SpeedsEnabled() & p.SpeedsSupported()
		// All ones but the lowest bit disables the extended speeds.
		if p.ExtendedSpeedsEnabled() != 0x1e {
			allowed |= p.ExtendedSpeedsEnabled() & p.ExtendedSpeedsSupported() << 4
		}
		speeds &= allowed
	}
	best = actual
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

// FirstEnd picks one end of the cable at e: a switch's where there is one, and else the lower GUID's.
func (s *Subnet) FirstEnd(e End) End {
	peer := s.Port(e).Peer
	near, far := s.Nodes[e.Node], s.Nodes[peer.Node]
	if near.IsSwitch() && !far.IsSwitch() ||
		near.IsSwitch() == far.IsSwitch() && cmp.Or(cmp.Compare(near.Info.GUID(), far.Info.GUID()), cmp.Compare(e.Port, peer.Port)) < 0 {
		return e
	}
	return peer
}
