package sim

import "github.com/weft-sm/weft/hw/mad"

// extendedPortInfo is Mellanox's attribute. A port supports FDR10 if it can run that fast, and starts with it enabled.
func (f *Fabric) extendedPortInfo(r *request) mad.Status {
	const stateChangeEnable, supported, enabled, active = 3, 7, 11, 15
	e, ok := f.portNamed(r.at, r.modifier)
	if !ok {
		return mad.StatusInvalidValue
	}
	p := f.port(e)
	capable := p.best.Speed >= mad.FDR10
	if r.set && r.data[stateChangeEnable]&1 != 0 {
		if r.data[enabled]&1 != 0 && !capable {
			return mad.StatusInvalidValue
		}
		p.noFDR10 = r.data[enabled]&1 == 0
	}
	*r.data = block{}
	for offset, on := range map[int]bool{supported: capable, enabled: capable && !p.noFDR10, active: p.up() && p.rate.Speed == mad.FDR10} {
		if on {
			r.data[offset] = 1
		}
	}
	return 0
}
