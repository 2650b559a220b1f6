package audit

import (
	"cmp"
	"fmt"
	"slices"
	"sync"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/hw/topology"
	"github.com/weft-sm/weft/internal/operator/api"
	"github.com/weft-sm/weft/internal/operator/offline"
	"github.com/weft-sm/weft/internal/subnet"
	"github.com/weft-sm/weft/internal/text/plain"
	"github.com/weft-sm/weft/routing"
)

// Tables are called unbalanced if their busiest link has this many times the routes of weft's.
const unbalanced = 1.25

// checkRoutes judges the live tables, beside those that weft would make.
func (a *auditor) checkRoutes() {
	if a.report.Switches == 0 {
		return
	}
	var routed sync.WaitGroup
	var refusal error
	routed.Go(func() { refusal = a.routeAfresh() })
	a.judgeTables()
	routed.Wait()
	live, fresh := a.report.Figures, a.report.Weft
	switch {
	case refusal != nil:
		a.find(api.Warning, "weft_routes", "weft could not route this fabric: %v", refusal)
	case live != nil && live.BrokenHostRoutes == 0 && fresh.MaxLinkLoad > 0 && float64(live.MaxLinkLoad) > unbalanced*float64(fresh.MaxLinkLoad):
		a.find(api.Warning, "unbalanced", "the busiest link carries %d routes, %.1f times the %d that it would under weft's; bisection is %.3f of a link, against %.3f",
			live.MaxLinkLoad, float64(live.MaxLinkLoad)/float64(fresh.MaxLinkLoad), fresh.MaxLinkLoad, live.Bisection, fresh.Bisection)
	}
}

// cablesFromMaster returns the topology as seen from the master, if there is one.
func (a *auditor) cablesFromMaster() *topology.Fabric {
	f := a.net.Topology()
	if masters := a.masters(); masters != nil {
		f.Origin = masters[0]
	}
	return f
}

func (a *auditor) routeAfresh() error {
	f := a.cablesFromMaster()
	if !offline.Addressed(f) {
		if err := f.AssignLIDs(a.Policy.Config.LMC); err != nil {
			return err
		}
	}
	report, plan, err := offline.Route(f, a.Policy.Routing)
	if err != nil {
		return err
	}
	a.report.Weft, a.report.loadsOf[1] = report, loads(f, plan.Tables())
	return report.Err()
}

// loads returns a function that lists the routes on each direction of each trunk, from the most.
func loads(f *topology.Fabric, tables routing.Tables) func() []int64 {
	return func() (list []int64) {
		byPort, _ := routing.PortLoads(f, tables) // the fabric has been routed or judged
		for sw, ports := range byPort {
			for number, load := range ports {
				if p := &f.Nodes[sw].Ports[number]; p.Linked() && f.Nodes[p.Peer.Node].Type == mad.Switch {
					list = append(list, load)
				}
			}
		}
		slices.SortFunc(list, func(a, b int64) int { return cmp.Compare(b, a) })
		return list
	}
}

func (a *auditor) judgeTables() {
	if a.isCold() {
		return
	}
	if a.copy.Tables() == nil || a.planarized() {
		unread := a.finder(api.Error, "table_unread", "switches whose LFT could not be read")
		for sw, n := range a.net.Switches() {
			if a.copy.Nodes[sw].LFT == nil && !n.Adaptive {
				unread(subnet.End{Node: sw}, "")
			}
		}
		a.find(api.Warning, "routes_unknown", "the routes in use are not judged, since the tables that were read do not tell them")
		return
	}
	f := a.cablesFromMaster()
	for near := range a.net.LinkedPorts() {
		if a.net.IsTrunk(near) && a.net.Port(near).Info.State() != mad.Active {
			f.Disconnect(near)
		}
	}
	live, err := offline.Judge(f, a.copy.Tables())
	// Tables that are read while a manager rewrites them can show what never was.
	if err == nil && (live.BrokenHostRoutes+live.BrokenSMRoutes+live.ForwardingLoops > 0 || live.CreditLoop) {
		if changed := a.readLFTs(); changed > 0 {
			a.find(api.Warning, "tables_changing", "the LFTs of %d switches changed during the audit; the later ones are judged, but run it again", changed)
			live, err = offline.Judge(f, a.copy.Tables())
		}
	}
	if err != nil {
		a.find(api.Error, "routes_unknown", "the routes in use cannot be judged: %v", err)
		return
	}
	a.report.Figures, a.report.loadsOf[0] = live, loads(f, a.copy.Tables())
	a.reportLoops(live)
	a.reportBroken(live, f.Origin)
}

func (a *auditor) reportLoops(live *offline.Figures) {
	if live.ForwardingLoops > 0 {
		a.find(api.Error, "forwarding_loop", "packets for %d LIDs go round for ever", live.ForwardingLoops)
	}
	severity, kind, message := api.Error, "credit_loop", "routes between hosts form a credit loop, in which traffic can deadlock"
	if live.CreditLoop {
		message += a.judgeOnVLs(live)
	}
	switch {
	case live.CreditLoop:
	case live.CreditLoopWithReplies:
		message = "routes between hosts form a credit loop once replies travel on the SL of their request, as a connection's do"
	default:
		severity, kind, message = api.Notice, "switch_credit_loop", "routes from and to switches form a credit loop, which only management traffic could close"
	}
	nodes, find := a.nodesByGUID(), a.finder(severity, kind, message)
	for i := range live.Cycle {
		c := &live.Cycle[i]
		c.Description = plain.Text(c.Description)
		find(subnet.End{Node: nodes[uint64(c.GUID)], Port: c.Port}, "VL %d", c.VL)
	}
}

func (a *auditor) reportBroken(live *offline.Figures, master subnet.End) {
	hidden := ""
	if len(a.net.Unread()) > 0 {
		hidden = "; some may lead through nodes that could not be read"
	}
	if live.BrokenHostRoutes > 0 {
		message := fmt.Sprintf("%d routes between hosts do not arrive%s", live.BrokenHostRoutes, hidden)
		a.findDeadEnds(api.Error, "broken_host_routes", message, func(yield func(from, to subnet.End) bool) {
			var sources []subnet.End
			for _, sw := range a.net.Owners() {
				if hosts := a.net.EndPortsOf(sw)[1:]; len(hosts) > 0 {
					sources = append(sources, hosts[0])
				}
			}
			for to := range a.net.EndPorts() {
				for _, from := range sources {
					if to.Port != 0 && !yield(from, to) {
						return
					}
				}
			}
		})
	}
	if live.BrokenSMRoutes > 0 {
		message := fmt.Sprintf("%d routes between the manager and switches do not arrive, so traps or queries are lost%s", live.BrokenSMRoutes, hidden)
		a.findDeadEnds(api.Error, "broken_sm_routes", message, func(yield func(from, to subnet.End) bool) {
			for sw := range a.net.Switches() {
				if !yield(subnet.End{Node: sw}, master) || !yield(master, subnet.End{Node: sw}) {
					return
				}
			}
		})
	}
}

// findDeadEnds reports a finding, with the last switch ports that some of its routes leave by.
func (a *auditor) findDeadEnds(severity, kind, message string, routes func(yield func(from, to subnet.End) bool)) {
	const mostRoutes, mostPlaces = 1 << 20, 100
	find, seen, followed := a.finder(severity, kind, message), map[int32]bool{}, 0
	for from, to := range routes {
		if followed++; followed > mostRoutes || len(seen) == mostPlaces {
			break
		}
		at, lid := subnet.End{Node: a.net.Owner(from)}, a.net.Port(to).LID
		arrives := lid == 0 || a.follow(from, lid, func(sw int32, _, out uint8) {
			at = subnet.End{Node: sw}
			if p := &a.net.Nodes[sw].Ports[out]; p.Linked() && p.Info.State() == mad.Active && a.net.Nodes[p.Peer.Node].IsSwitch() {
				at.Node = p.Peer.Node
			}
		})
		if !arrives && !seen[at.Node] {
			seen[at.Node] = true
			find(at, "%s for LID %d, of %v", a.describeEntry(at.Node, lid), lid, a.portAt(to))
		}
	}
	if len(seen) == 0 {
		a.find(severity, kind, "%s", message)
	}
}

func (a *auditor) describeEntry(sw int32, lid uint16) string {
	if row := a.copy.Nodes[sw].LFT; int(lid) < len(row) && row[lid] != mad.NoRoute {
		return fmt.Sprint("it has port ", row[lid])
	}
	return "it has no entry"
}
