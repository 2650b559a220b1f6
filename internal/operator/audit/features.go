package audit

import (
	"slices"
	"strings"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/internal/operator/api"
)

func (r *reading) planarized() bool {
	return r.changes.Planarized != nil || slices.ContainsFunc(r.faults(), func(f placedFault) bool { return f.Kind == "planarized" })
}

// checkFeatures reports what the fabric relies on that weft would not provide.
func (a *auditor) checkFeatures() {
	planes := a.finder(api.Warning, "planarized", "planarized ports, which weft cannot manage; the audit does not see behind them")
	for _, f := range a.faults() {
		if f.Kind == "planarized" {
			planes(f.at, "%s", a.detail(f.at, &f.Fault))
		}
	}
	if count := a.wire.port.LocalPort().Planes; count > 1 {
		planes(a.net.Local, "it is one of %d planes, and only that one was read", count)
	} else if a.localPlanes() {
		planes(a.net.Local, "only one of its planes was read")
	}
	adaptive := a.finder(api.Warning, "adaptive_routing",
		"switches with adaptive routing or private LFTs on, which weft does not provide; no LFT read from them can be believed")
	sharp := a.finder(api.Notice, "sharp", "aggregation nodes that are Active; weft does not configure SHARP, in case it is in use")
	for e, p := range a.net.EndPorts() {
		if n := a.net.Nodes[e.Node]; n.Adaptive {
			adaptive(e, "")
		} else if strings.Contains(n.Description, "Aggregation Node") && p.Info.State() == mad.Active {
			sharp(e, "")
		}
	}
	for _, f := range a.explorer.Warnings() {
		if f.Kind != "adaptive_routing" {
			a.find(api.Warning, f.Kind, "%s", a.Policy.NodeNames.Rename(f.Message))
		}
	}
	a.checkVirtualPorts()
	for _, loss := range a.Policy.Config.Losses {
		a.find(api.Warning, "unsupported_option", "%s", loss)
	}
}

func (a *auditor) localPlanes() bool {
	for _, answer := range a.copy.Nodes[a.net.Local.Node].Answers {
		var info mad.ExtendedNodeInfo
		copy(info[:], answer.Data)
		if answer.Attr == mad.AttrExtendedNodeInfo && info.MultiPlane() {
			return true
		}
	}
	return false
}
