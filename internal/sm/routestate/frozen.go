package routestate

import (
	"slices"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/hw/topology"
	"github.com/weft-sm/weft/internal/sm/linkpolicy"
	"github.com/weft-sm/weft/routing"
)

// deafAfter is the failures in a row after which an update no longer waits for a switch.
const deafAfter = 2

// deafSwitches lists the switches whose tables cannot be changed, and that routes can do without.
func (r *Routes) deafSwitches() (deaf []int32) {
	for sw, failures := range r.failures {
		if failures >= deafAfter && !linkpolicy.IsLeaf(&r.net.Subnet, sw) {
			deaf = append(deaf, sw)
		}
	}
	return deaf
}

// frozenSwitches lists the switches that will go on forwarding by the table that they have.
func (r *Routes) frozenSwitches(s Switches) (frozen []int32) {
	for sw := range r.net.Switches() {
		if r.net.Tables[sw] != nil && (r.failures[sw] >= deafAfter || s.OutOfTouch(sw)) {
			frozen = append(frozen, sw)
		}
	}
	return frozen
}

// aroundFrozen returns the wanted tables with the frozen switches' rows left as installed, and those
// of them that lag behind. Where an old entry would send a packet round in a circle, another switch
// on the circle drops it.
func aroundFrozen(f *topology.Fabric, installed, wanted routing.Tables, frozen []int32) (tables routing.Tables, lagging []int32) {
	lagging = slices.DeleteFunc(frozen, func(sw int32) bool { return installed[sw].Equal(wanted[sw]) })
	if len(lagging) == 0 {
		return wanted, nil
	}
	tables = slices.Clone(wanted)
	lags := map[int32]bool{}
	for _, sw := range lagging {
		tables[sw], lags[sw] = installed[sw], true
	}
	for _, sw := range lagging {
		for lid, port := range installed[sw].Bytes() {
			if wanted[sw].Port(lid) == port {
				continue // a circle has at least one entry that the plan does not
			}
			for _, at := range slices.Backward(circle(f, tables, sw, lid)) {
				if lags[at] {
					continue
				}
				row := tables[at].Edit(tables[at].Blocks())
				row.Set(lid, mad.NoRoute)
				tables[at] = row.Row()
				break
			}
		}
	}
	return tables, lagging
}

// circle returns the switches that a LID passes from start until it is back there, or nil.
func circle(f *topology.Fabric, tables routing.Tables, start int32, lid int) (path []int32) {
	for at := start; !slices.Contains(path, at); {
		out, ports := tables[at].Port(lid), f.Nodes[at].Ports
		if int(out) >= len(ports) || !ports[out].Linked() {
			return nil
		}
		if path, at = append(path, at), ports[out].Peer.Node; at == start {
			return path
		}
	}
	return nil
}
