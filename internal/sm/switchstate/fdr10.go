package switchstate

import (
	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/internal/madio/smp"
	"github.com/weft-sm/weft/internal/policy/config"
	"github.com/weft-sm/weft/internal/subnet"
)

// mindsFDR10 reports whether a port is to be asked about FDR10. Enabling it does nothing for a faster link,
// so a fabric of those is spared an SMP for each port unless the operator has written the option.
func (v *visit) mindsFDR10(e subnet.End) bool {
	c, p := v.Policy.Config, v.Net.Port(e)
	return c.FDR10 != config.LeaveFDR10 && p.Linked() && v.Net.Nodes[e.Node].Info.Offers(mad.AttrExtendedPortInfo) &&
		!v.Net.Port(v.Net.EndPort(e)).Silent && (p.Info.Rate().Speed < mad.FDR || c.Given("fdr10"))
}

// writeFDR10 enables or disables FDR10 on the ports that support it. Each is read first,
// since newer devices keep other settings in the same attribute.
func (v *visit) writeFDR10(f *FollowUp) {
	option := v.Policy.Config.FDR10
	var ends []subnet.End
	var gets, sets []smp.Op
	for _, e := range v.allPorts() {
		if v.mindsFDR10(e) && f.port(v.Net, e).fdr10 != option {
			get := smp.To(v.Net, e).Get(mad.AttrExtendedPortInfo, uint32(e.Port))
			get.Tag = int32(len(ends))
			ends, gets = append(ends, e), append(gets, get)
		}
	}
	v.x(gets)
	enable := option == config.EnableFDR10
	for _, get := range gets {
		switch held := (*mad.ExtendedPortInfo)(&get.Data); {
		case get.Lost: // which says nothing about the port
			v.out.Again = true
		case get.OK() && held.FDR10Supported() && held.FDR10Enabled() != enable:
			set := get.Set(get.Attr, get.Modifier, held.WithFDR10(enable))
			set.Tag = get.Tag
			sets = append(sets, set)
		default:
			f.port(v.Net, ends[get.Tag]).fdr10 = option
		}
	}
	v.x(sets)
	for _, set := range sets {
		v.out.Again = v.out.Again || set.Lost
		if set.OK() {
			f.port(v.Net, ends[set.Tag]).fdr10 = option
		} else if set.Cause == nil {
			v.fault(ends[set.Tag], subnet.Warning, "fdr10", "FDR10 is not as the option fdr10 asks: %v", set.Err())
		}
	}
}
