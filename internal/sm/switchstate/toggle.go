package switchstate

import (
	"cmp"
	"slices"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/internal/madio/smp"
	"github.com/weft-sm/weft/internal/subnet"
)

// toggle disables and enables ports. It reports no PortInfo, which leaves the links that change for discovery to find.
func (v *visit) toggle() {
	ports := slices.DeleteFunc(slices.Concat(v.Off, v.On), func(e subnet.End) bool { return e.Node != v.self.Node })
	sets, gets := make([]smp.Op, len(ports)), make([]smp.Op, len(ports))
	for i, e := range ports {
		want := settable(&v.Net.Port(e).Info)
		want.SetPhysicalState(mad.PhysicalPolling)
		if slices.Contains(v.Off, e) {
			want.SetPhysicalState(mad.PhysicalDisabled)
		}
		sets[i] = smp.To(v.Net, e).Set(mad.AttrPortInfo, v.Net.PortInfoModifier(e), want)
		sets[i].Patient = true // a second try would reset a link that has just trained
		gets[i] = sets[i].Get(mad.AttrPortInfo, sets[i].Modifier)
	}
	v.x(sets)
	v.x(gets)
	for i, e := range ports {
		isOff, verb := (*mad.PortInfo)(&gets[i].Data).PhysicalState() == mad.PhysicalDisabled, "enabled"
		if slices.Contains(v.Off, e) {
			verb = "disabled"
		}
		switch err := gets[i].Err(); {
		case err == nil && isOff == (verb == "disabled"):
			v.out.Toggled = true
		case err == nil && !sets[i].Lost:
			v.fault(e, subnet.Error, "not_"+verb, "its switch does not let it be %s", verb)
		default:
			v.fail(e, "not_"+verb, "it could not be %s: %v", verb, cmp.Or(sets[i].Err(), err))
		}
	}
}

// staysDown reports whether a port's link is about to be disabled.
func (v *visit) staysDown(e subnet.End) bool {
	return len(v.Off) > 0 && (slices.Contains(v.Off, e) || v.Net.Port(e).Linked() && slices.Contains(v.Off, v.Net.Port(e).Peer))
}
