package discovery

import (
	"fmt"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/internal/madio/smp"
	"github.com/weft-sm/weft/internal/subnet"
)

// features is a switch's answer, or none. It is asked once for each epoch of its port 0, since one
// that ignores the question would hold up every sweep.
type features struct {
	mad.GeneralInfo
	epoch uint32
}

// readAdaptive learns whether a switch forwards by more than its LFT. Without an answer, what was known stays.
func (e *Explorer) readAdaptive(x smp.Exchange, sw int32) {
	self := subnet.End{Node: sw}
	target, epoch := smp.To(&e.net.Subnet, self), e.net.Port(self).Epoch
	if e.features[sw].epoch != epoch && e.net.Nodes[sw].Info.Offers(mad.AttrGeneralInfo) {
		e.features[sw] = features{x.One(target.Inquire(mad.AttrGeneralInfo, mad.GeneralInfoFeatures)).Data, epoch}
	}
	features := e.features[sw]
	if features.epoch != epoch {
		return
	}
	var ops []smp.Op
	if features.Has(mad.FeatureAR) || features.Has(mad.FeatureARRevised) {
		ops = append(ops, target.Inquire(mad.AttrARInfo, 0))
	}
	if features.Has(mad.FeaturePrivateLFT) {
		ops = append(ops, target.Inquire(mad.AttrPrivateLFTInfo, 0))
	}
	x(ops)
	on, known := false, len(ops) > 0
	for i := range ops {
		op := &ops[i]
		known = known && op.OK()
		on = on || op.Attr == mad.AttrARInfo && (*mad.ARInfo)(&op.Data).Enabled() || op.Attr == mad.AttrPrivateLFTInfo && (*mad.PrivateLFTInfo)(&op.Data).Active()
	}
	if (on || known) && e.net.Nodes[sw].Adaptive != on {
		e.net.Edit(sw).Adaptive = on
	}
}

// RecheckAdaptive asks the adaptive switches among some again. A written LFT may have turned it off.
func (e *Explorer) RecheckAdaptive(each smp.Fanout, switches []int32) {
	var adaptive []int32
	for _, sw := range switches {
		if e.net.Nodes[sw].Adaptive {
			adaptive = append(adaptive, sw)
		}
	}
	each(adaptive, func(sw int32, x smp.Exchange) { e.readAdaptive(x, sw) })
}

// Warnings says which switches may not do as their tables say.
func (e *Explorer) Warnings() (faults []subnet.Fault) {
	warn := func(kind string, applies func(*subnet.Node) bool, what string) {
		var first *subnet.Node
		count := 0
		for _, n := range e.net.Switches() {
			if applies(n) {
				if count++; first == nil || n.Info.GUID() < first.Info.GUID() {
					first = n
				}
			}
		}
		if count > 0 {
			faults = append(faults, subnet.Fault{Kind: kind, GUID: first.Info.GUID(), Message: fmt.Sprintf("%s (such switches: %d) %s", first.Name(), count, what)})
		}
	}
	warn("adaptive_routing", func(n *subnet.Node) bool { return n.Adaptive },
		"has adaptive routing or private LFTs on, so the LFT read from it is not believed, and packets may take other routes; "+
			"to turn them off, run the vendor's manager once with a plain engine such as updn")
	warn("xdr", mayHavePlanes, "is of the XDR generation, which weft can manage only if its ports have no planes")
	return faults
}
