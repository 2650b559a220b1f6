package sa

import "slices"

// maxScanned bounds the switches whose tables are searched for the LIDs that cross a slow link.
const maxScanned = 64

// A bottleneck is what limits the routes to one LID.
type bottleneck struct {
	// link is the port's own cable, and trunks no more than any cable between switches on a route to it.
	link, trunks capacity
}

// startBottlenecks works in the background, so that neither the sweep nor a query waits for it.
func (s *Server) startBottlenecks(v, old *view) {
	if v.Net.Proven && (old == nil || old.bottlenecks != v.bottlenecks) {
		s.background(func() { v.bottlenecks.Store(new(v.findBottlenecks())) })
	}
}

// link is what an end port's own cable can carry.
func (v *view) link(e *endpoint) capacity {
	if hops := v.hops[e.entry.Node]; hops != nil {
		return e.min(hops[e.entry.Port].capacity)
	}
	return e.capacity
}

// trunk is what the cable at a switch port can carry, if it leads to another switch.
func (v *view) trunk(h hop) (capacity, bool) {
	if h.port == 0 || v.hops[h.node] == nil {
		return unlimited, false
	}
	return h.min(v.hops[h.node][h.port].capacity), true
}

// findFloor returns what every cable between switches can carry.
func (v *view) findFloor() capacity {
	floor := unlimited
	for _, hops := range v.hops {
		for _, h := range hops {
			c, _ := v.trunk(h)
			floor = floor.min(c)
		}
	}
	return floor
}

// findBottlenecks is indexed by LID. A few slow cables hold back only the LIDs that are routed over them.
func (v *view) findBottlenecks() []bottleneck {
	usual, slow := v.slowSwitches()
	if len(slow) > maxScanned {
		usual, slow = v.floor(), nil
	}
	found := make([]bottleneck, len(v.ends)*pageSize)
	for lid := range found {
		if e := v.byLID(uint16(lid)); e != nil {
			found[lid] = bottleneck{v.link(e), usual}
		}
	}
	for _, sw := range slow {
		byPort := slices.Repeat([]capacity{unlimited}, 256)
		for port, h := range v.hops[sw] {
			byPort[port], _ = v.trunk(h)
		}
		entries := v.Net.Tables[sw].Bytes()
		for lid, port := range entries[:min(len(entries), len(found))] {
			found[lid].trunks = found[lid].trunks.min(byPort[port])
		}
	}
	return found
}

// slowSwitches returns the commonest capacity of a cable between switches, and those that have a lesser one.
func (v *view) slowSwitches() (usual capacity, slow []int32) {
	usual = unlimited
	var votes int
	for _, hops := range v.hops {
		for _, h := range hops {
			// Boyer and Moore's vote. Without a majority any outcome is still right.
			switch c, is := v.trunk(h); {
			case !is:
			case votes == 0 || c == usual:
				usual, votes = c, votes+1
			default:
				votes--
			}
		}
	}
	if v.floor() == usual {
		return usual, nil
	}
	for sw, hops := range v.hops {
		if slices.ContainsFunc(hops, func(h hop) bool { c, _ := v.trunk(h); return usual.min(c) != usual }) {
			slow = append(slow, int32(sw))
		}
	}
	return usual, slow
}
