package qos

import (
	"cmp"
	"slices"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/internal/policy/config"
	"github.com/weft-sm/weft/internal/subnet"
)

// A kind is a class of ports with options of its own.
type kind int

const (
	adapterPort kind = iota
	switchPort0
	switchPort
	routerPort
	kinds
)

const (
	dataVLs = 15
	// dropVL discards the packets of an SL.
	dropVL = 15
)

var optionPrefixes = [kinds]string{"qos_ca_", "qos_sw0_", "qos_swe_", "qos_rtr_"}

type portSettings struct {
	maxVLs    int
	highLimit uint8
	high, low []config.Weight
	slToVL    [16]uint8
	// mapped means that the operator wrote slToVL.
	mapped bool
}

func kindOf(net *subnet.Subnet, e subnet.End) kind {
	switch node := net.Nodes[e.Node]; {
	case node.Info.Type() == mad.Router:
		return routerPort
	case !node.IsSwitch():
		return adapterPort
	case e.Port == 0:
		return switchPort0
	}
	return switchPort
}

// stockSettings are OpenSM's with QoS. Without it, tables are written only for an engine's lanes,
// which all deserve the same share.
func stockSettings(enabled bool) portSettings {
	s := portSettings{maxVLs: dataVLs, slToVL: [16]uint8{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 7}}
	for vl := range uint8(dataVLs) {
		s.high, s.low = append(s.high, config.Weight{VL: vl}), append(s.low, config.Weight{VL: vl, Weight: 4})
	}
	if enabled {
		s.high[0].Weight, s.low[0].Weight = 4, 0
	}
	return s
}

func (s *portSettings) override(o *config.PortQoS) {
	s.maxVLs = cmp.Or(o.MaxVLs, s.maxVLs)
	if o.HighLimit >= 0 {
		s.highLimit = uint8(o.HighLimit)
	}
	if o.VLArbHigh != nil {
		s.high = o.VLArbHigh
	}
	if o.VLArbLow != nil {
		s.low = o.VLArbLow
	}
	if o.SL2VL != nil {
		s.slToVL, s.mapped = [16]uint8{}, true
		copy(s.slToVL[:], o.SL2VL)
	}
}

func (p *Policy) resolvePorts(c *config.Config) (warnings []string) {
	own := [kinds]*config.PortQoS{&c.QoSCA, &c.QoSSw0, &c.QoSSwE, &c.QoSRtr}
	for k := range kinds {
		p.ports[k] = stockSettings(c.QoS)
		if c.QoS {
			p.ports[k].override(&c.QoSAll)
			p.ports[k].override(own[k])
		}
	}
	for _, prefix := range append([]string{"qos_"}, optionPrefixes[:]...) {
		for _, suffix := range []string{"max_vls", "high_limit", "vlarb_high", "vlarb_low", "sl2vl"} {
			if !c.QoS && c.Changed(prefix+suffix) {
				return []string{c.Where(prefix+suffix) + ": the qos_* options have no effect without QoS (-Q)"}
			}
		}
	}
	return nil
}

// MaxVLs returns the most data VLs that a port may have, as a code for OperationalVLs.
// A number that has no code is rounded up.
func (p *Policy) MaxVLs(net *subnet.Subnet, e subnet.End) uint8 {
	code := uint8(1)
	for mad.Lanes(code) < p.ports[kindOf(net, e)].maxVLs {
		code++
	}
	return code
}

// HighLimit returns a port's VLHighLimit, unless it is to be left alone.
func (p *Policy) HighLimit(net *subnet.Subnet, e subnet.End) (limit uint8, ok bool) {
	k := kindOf(net, e)
	if !p.enabled || k == switchPort0 && !net.Nodes[e.Node].Switch.EnhancedPort0() || net.Port(e).Info.VLCap() <= 1 {
		return 0, false
	}
	return p.ports[k].highLimit, true
}

// Drops reports whether any port discards an SL, so that a path's SL must be checked hop by hop.
func (p *Policy) Drops() bool {
	for k := range kinds {
		if slices.Contains(p.ports[k].slToVL[:], dropVL) {
			return true
		}
	}
	return false
}
