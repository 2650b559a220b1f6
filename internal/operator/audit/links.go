package audit

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/internal/operator/api"
	"github.com/weft-sm/weft/internal/sm/lid"
	"github.com/weft-sm/weft/internal/subnet"
)

// checkNodes counts the nodes, and reports those that discovery had to leave out.
func (a *auditor) checkNodes() {
	for e := range a.net.EndPorts() {
		if e.Port == 0 {
			a.report.Switches++
		} else {
			a.report.Hosts++
		}
	}
	other := a.finder(api.Error, "bad_node", "nodes that no manager can configure, or that changed while they were read")
	finders := map[string]finder{
		"unresponsive":   a.finder(api.Error, "unresponsive", "links that are up to a node that does not answer, or that has an M_Key which was not given"),
		"duplicate_guid": a.finder(api.Error, "duplicate_guid", "nodes that have another's GUID"),
		"no_link":        a.finder(api.Error, "no_link", "this host's port has no link, so nothing else could be read; choose another with -g"),
		"planarized":     func(subnet.End, string, ...any) {}, // checkFeatures has these
	}
	for _, f := range a.faults() {
		find, known := finders[f.Kind]
		if !known {
			find = other
		}
		find(f.at, "%s", a.detail(f.at, &f.Fault))
	}
}

// detail is a fault's message without the place that it begins with.
func (a *auditor) detail(at subnet.End, f *subnet.Fault) string {
	return strings.TrimPrefix(f.Message, a.net.PortName(at)+": ")
}

// isCold reports whether no link is Active, so that there is nothing to judge but the cables.
func (a *auditor) isCold() bool {
	for e := range a.net.LinkedPorts() {
		if a.net.Port(e).Info.State() == mad.Active {
			return false
		}
	}
	return true
}

func (a *auditor) checkAddresses() {
	if a.isCold() {
		a.find(api.Error, "not_configured", "no link is Active: no manager has brought this fabric up")
		return
	}
	duplicate := a.finder(api.Error, "duplicate_lid", "ports that have another's LID")
	for _, clash := range a.clashes {
		duplicate(clash[0], "LID %d, like %v", a.net.Port(clash[0]).Info.LID(), a.portAt(clash[1]))
	}
	bad := a.finder(api.Error, "bad_lid", "ports without a usable LID")
	odd := a.finder(api.Warning, "subnet_prefix", "ports with another subnet prefix than most")
	prefixes := map[uint64]int{}
	for _, p := range a.net.EndPorts() {
		prefixes[p.Info.Prefix()]++
	}
	usual := commonest(prefixes)
	for e, p := range a.net.EndPorts() {
		if !lid.Legal(p.Info.LID(), p.Info.LMC()) {
			bad(e, "LID %d at LMC %d", p.Info.LID(), p.Info.LMC())
		} else if p.Info.Prefix() != usual {
			odd(e, "%#016x in place of %#016x", p.Info.Prefix(), usual)
		}
	}
}

// commonest prefers the greater of two values that are as common.
func commonest[T cmp.Ordered](counts map[T]int) (value T) {
	for _, v := range slices.Sorted(maps.Keys(counts)) {
		if counts[v] >= counts[value] {
			value = v
		}
	}
	return value
}

func mtuBytes(code uint8) int { return 128 << min(code, 5) }

func (a *auditor) checkLinks() {
	inactive := a.finder(api.Error, "not_active", "links that are up but not Active")
	mismatched := a.finder(api.Error, "link_mismatch", "links whose ends disagree on the MTU or the VLs")
	degraded := a.finder(api.Warning, "degraded_link", "links that run below what both ends allow")
	small := a.finder(api.Warning, "odd_mtu", "links with a smaller MTU than most, which limits every path and multicast group over them")
	slow := a.finder(api.Notice, "slow_link", "links that run as fast as they can, but slower than most at their switch")
	mtus, rates := map[uint8]int{}, map[int32]map[int]int{}
	for e := range a.net.LinkedPorts() {
		if rates[e.Node] == nil {
			rates[e.Node] = map[int]int{}
		}
		mtus[a.net.Port(e).Info.NeighborMTU()]++
		rates[e.Node][a.net.Port(e).Rate().Mbps()]++
	}
	usualMTU, cold := commonest(mtus), a.isCold()
	a.report.Links = map[string]int{}
	for near := range a.net.LinkedPorts() {
		if near != a.net.FirstEnd(near) {
			continue
		}
		far := a.net.Port(near).Peer
		n, f, rate := &a.net.Port(near).Info, &a.net.Port(far).Info, a.net.Port(near).Rate()
		a.report.Links[rate.String()]++
		if best, below := a.net.BestRate(near); below {
			degraded(near, "%v in place of %v, to %v", rate, best, a.portAt(far))
		} else if usual := min(commonest(rates[near.Node]), commonest(rates[a.net.Owner(far)])); rate.Mbps() < usual {
			slow(near, "%v among links of %d Gb/s, to %v", rate, usual/1000, a.portAt(far))
		}
		switch state := min(n.State(), f.State()); {
		case cold:
		case state != mad.Active:
			inactive(near, "%v, to %v", state, a.portAt(far))
		case n.NeighborMTU() != f.NeighborMTU() || n.OperationalVLs() != f.OperationalVLs():
			mismatched(near, "MTU %d and %d VLs, but %d and %d at %v", mtuBytes(n.NeighborMTU()), mad.Lanes(n.OperationalVLs()),
				mtuBytes(f.NeighborMTU()), mad.Lanes(f.OperationalVLs()), a.portAt(far))
		case n.NeighborMTU() < usualMTU:
			small(near, "%d in place of %d, to %v; its ends could do %d", mtuBytes(n.NeighborMTU()), mtuBytes(usualMTU), a.portAt(far), mtuBytes(min(n.MTUCap(), f.MTUCap())))
		}
	}
}
