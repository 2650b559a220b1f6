package discovery

import (
	"maps"
	"slices"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/internal/madio/smp"
	"github.com/weft-sm/weft/internal/subnet"
	"github.com/weft-sm/weft/internal/telemetry/status"
)

// findRoutes gives every switch a shortest directed route over the known cables,
// and removes the switches that have none.
func (w *walk) findRoutes() {
	for _, sw := range slices.Sorted(maps.Keys(w.strangers)) {
		if fault, failed := w.silent[subnet.End{Node: sw}]; failed && sw != w.net.Local.Node {
			parent := w.parents[sw]
			w.remove(sw)
			fault.Message = w.net.PortName(parent) + " leads to " + fault.Message
			w.unlinked[parent] = fault
		}
	}
	w.staleRoutes = false
	reached, before := make([]bool, len(w.net.Nodes)), w.parents
	w.parents = make(map[int32]subnet.End, len(before))
	local := w.net.Local
	reached[local.Node] = true
	// Cables out of a silent switch, and the one over which it was silent, are a last resort.
	var queue []int32
	var lastResort []subnet.End
	cross := func(from subnet.End) {
		to, route := w.net.Port(from).Peer.Node, w.net.Nodes[from.Node].Route
		if reached[to] || len(route) == mad.MaxHops {
			return
		}
		if route = route.Via(from.Port); w.net.Nodes[to].Route != route {
			w.net.Edit(to).Route = route
		}
		reached[to], w.parents[to], queue = true, from, append(queue, to)
	}
	for queue = []int32{local.Node}; len(queue)+len(lastResort) > 0; {
		if len(queue) == 0 {
			cross(lastResort[0])
			lastResort = lastResort[1:]
			continue
		}
		at := queue[0]
		queue = queue[1:]
		ports := w.net.Nodes[at].Ports
		for number := range ports {
			from, to := subnet.End{Node: at, Port: uint8(number)}, ports[number].Peer.Node
			switch {
			case !ports[number].Linked() || reached[to] || !w.net.Nodes[to].IsSwitch():
			case !w.net.Nodes[at].IsSwitch() && from != local:
			case w.isSilent(at) || w.isSilent(to) && before[to] == from || w.isShunned(from):
				lastResort = append(lastResort, from)
			default:
				cross(from)
			}
		}
	}
	for sw := range w.net.Switches() {
		if !reached[sw] {
			w.remove(sw)
		}
	}
}

func (e *Explorer) isShunned(at subnet.End) bool {
	return len(e.Shunned) > 0 && e.net.IsTrunk(at) &&
		(e.Shunned[status.EndAt(&e.net.Subnet, at).Place] || e.Shunned[status.EndAt(&e.net.Subnet, e.net.Port(at).Peer).Place])
}

// leaveShunned takes directed routes off those cables.
func (w *walk) leaveShunned(each smp.Fanout) {
	if len(w.Shunned) == 0 {
		return
	}
	w.staleRoutes = slices.ContainsFunc(slices.Collect(maps.Values(w.parents)), w.isShunned)
	for level := w.nextLevel(); len(level) > 0; level = w.nextLevel() {
		each(level, w.visitSwitch)
	}
}

func (e *Explorer) isSilent(sw int32) bool {
	_, silent := e.silent[subnet.End{Node: sw}]
	return silent
}

// onRoute reports whether a switch, or any on the directed route to it, meets a condition.
func (e *Explorer) onRoute(sw int32, condition func(int32) bool) bool {
	for !condition(sw) {
		parent, ok := e.parents[sw]
		if !ok {
			return false
		}
		sw = parent.Node
	}
	return true
}

// OutOfTouch reports whether a switch is silent or lies behind one that is. Another manager may have
// taken it over, so it must be looked at again before its table is written.
func (e *Explorer) OutOfTouch(sw int32) bool { return len(e.silent) > 0 && e.onRoute(sw, e.isSilent) }

// wantBehind asks for a visit to the switches that were out of touch behind one that answers again.
func (w *walk) wantBehind(woken int32) {
	for sw := range w.parents {
		if w.onRoute(sw, func(at int32) bool { return at == woken }) {
			w.want(sw, Ports)
		}
	}
}

// remove takes a switch out of the subnet and out of the walk.
func (w *walk) remove(sw int32) {
	w.Managers = w.Managers || w.net.Nodes[sw].Ports[0].Info.Has(mad.CapIsSM)
	// Its cables are only out of sight, and must not count as flapping.
	defer func(seen int) { w.Lost = w.Lost[:seen] }(len(w.Lost))
	for number := range w.net.Nodes[sw].Ports {
		e := subnet.End{Node: sw, Port: uint8(number)}
		w.disconnect(e)
		delete(w.unlinked, e)
		delete(w.silent, e)
	}
	w.net.Remove(sw)
	delete(w.parents, sw)
	delete(w.wanted, sw)
	delete(w.visited, sw)
	delete(w.visits, sw)
	delete(w.strangers, sw)
	delete(w.examined, sw)
}

// removeOrphans takes out the adapters and routers that have no cable left.
func (w *walk) removeOrphans() {
	for _, node := range slices.Sorted(maps.Keys(w.orphans)) {
		if node != w.net.Local.Node && w.anyEndPort(node) == w.net.Local {
			w.net.Remove(node)
		}
	}
	if len(w.portGUIDs) > 2*len(w.net.Nodes) {
		maps.DeleteFunc(w.portGUIDs, func(guid uint64, _ subnet.End) bool {
			_, held := w.holderOf(guid)
			return !held
		})
	}
}
