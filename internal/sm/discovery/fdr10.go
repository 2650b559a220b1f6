package discovery

import (
	"maps"
	"slices"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/internal/madio/smp"
	"github.com/weft-sm/weft/internal/subnet"
)

// ReadFDR10 finds out which of the links at some switches run at FDR10, where PortInfo says QDR.
// One end is asked, once each time that the link trains. Without an answer it goes on showing as QDR.
func (e *Explorer) ReadFDR10(each smp.Fanout, switches []int32) {
	toAsk := map[int32][]subnet.End{}
	for _, sw := range switches {
		if !e.net.IsOwner(sw) || !e.net.Nodes[sw].Info.Offers(mad.AttrExtendedPortInfo) || e.net.Nodes[sw].Ports[0].Silent {
			continue
		}
		for number := range e.net.Nodes[sw].Ports {
			at := subnet.End{Node: sw, Port: uint8(number)}
			if p := e.net.Port(at); p.Linked() && !p.AskedFDR10 && p.Info.Rate().Speed == mad.QDR {
				e.net.EditPort(p.Peer).AskedFDR10 = true
				e.net.EditPort(at).AskedFDR10 = true
				toAsk[sw] = append(toAsk[sw], at)
			}
		}
	}
	each(slices.Sorted(maps.Keys(toAsk)), func(sw int32, x smp.Exchange) {
		var gets []smp.Op
		for _, at := range toAsk[sw] {
			gets = append(gets, smp.To(&e.net.Subnet, at).Get(mad.AttrExtendedPortInfo, uint32(at.Port)))
		}
		x(gets)
		for i, at := range toAsk[sw] {
			if gets[i].OK() && (*mad.ExtendedPortInfo)(&gets[i].Data).FDR10Active() {
				e.net.EditPort(at).FDR10 = true
				e.net.EditPort(e.net.Port(at).Peer).FDR10 = true
			}
		}
	})
}
