package sim

import (
	"math/rand/v2"

	"github.com/weft-sm/weft/hw/mad"
)

// adaptive is the state of a switch's adaptive routing.
type adaptive struct{ on, stays bool }

// SetAdaptive turns adaptive routing on in a switch, as a vendor's manager would, until it restarts.
// Meanwhile the LFT reads as rubbish, although the switch forwards as before. A Set of the LFT turns it
// off, unless it stays.
func (f *Fabric) SetAdaptive(node int32, stays bool) {
	f.change(func() { f.nodes[node].adaptive = adaptive{true, stays} })
}

// SetPlanarized makes an adapter a ConnectX-8 that says that it has planes. They are not simulated.
func (f *Fabric) SetPlanarized(node int32) {
	f.change(func() {
		const mellanox = 0x02c9
		n := &f.nodes[node]
		n.planarized, n.spec.VendorID, n.spec.DeviceID = true, mellanox, mad.DeviceConnectX8
	})
}

// modernAttribute serves those that tell of adaptive routing and planes, on the devices that have them.
func (n *node) modernAttribute(r *request) mad.Status {
	if r.set || !mad.Offers(n.spec.VendorID, n.spec.DeviceID, mad.AttrGeneralInfo) {
		return mad.StatusUnsupportedAttr
	}
	var answer block
	switch {
	case r.attr == mad.AttrGeneralInfo && r.modifier == mad.GeneralInfoFeatures && n.isSwitch():
		(*mad.GeneralInfo)(&answer).Add(mad.FeatureARRevised)
	case r.attr == mad.AttrGeneralInfo && r.modifier == mad.GeneralInfoFeatures:
		(*mad.GeneralInfo)(&answer).Add(mad.FeatureExtendedNodeInfo)
	case r.attr == mad.AttrARInfo && n.isSwitch():
		(*mad.ARInfo)(&answer).SetEnabled(n.adaptive.on)
	case r.attr != mad.AttrExtendedNodeInfo || n.isSwitch():
		return mad.StatusUnsupportedAttr
	case n.planarized:
		(*mad.ExtendedNodeInfo)(&answer).SetMultiPlane()
	}
	*r.data = answer
	return 0
}

// adapt is what adaptive routing does to a request for the LFT that has been served.
func (n *node) adapt(r *request) {
	switch {
	case !n.adaptive.on:
	case r.set:
		n.adaptive.on = n.adaptive.stays
	default:
		random := rand.NewPCG(n.rubbish, ^uint64(r.modifier))
		for i := range r.data {
			r.data[i] = uint8(random.Uint64() % uint64(len(n.ports)))
		}
	}
}
