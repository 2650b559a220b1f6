package sa

import "github.com/weft-sm/weft/hw/mad"

// A route is an imaginary packet on its way through the installed tables.
type route struct {
	// node and port are where the packet last arrived.
	node int32
	port uint8
	lid  uint16
	to   *endpoint
	capacity
	moving, delivered bool
}

func (v *view) depart(from, to *endpoint, lid uint16) route {
	r := route{node: from.entry.Node, port: from.entry.Port, lid: lid, to: to, capacity: from.min(to.capacity)}
	r.delivered = from.at == to.at || from.entry == to.at
	r.moving = !r.delivered && (from.kind == mad.Switch || from.entry.Port != 0)
	return r
}

// lookUp returns the port by which a moving route leaves its switch.
func (v *view) lookUp(r *route) uint8 {
	if r.moving {
		return v.Net.Tables[r.node].Port(int(r.lid))
	}
	return mad.NoRoute
}

func (v *view) forward(r *route, out uint8) {
	if !r.moving {
		return
	}
	hops := v.hops[r.node]
	if int(out) >= len(hops) {
		r.moving = false
		return
	}
	next := hops[out]
	r.capacity = r.min(next.capacity)
	r.mtu = min(r.mtu, hops[r.port].mtu)
	if out != 0 {
		r.node, r.port = next.node, next.port
		r.delivered = next.port != 0 && r.node == r.to.at.Node && r.port == r.to.at.Port
	} else {
		r.delivered = r.node == r.to.at.Node
	}
	r.moving = !r.delivered && out != 0 && next.port != 0
}

// follow sends a packet each way between two LIDs.
func (v *view) follow(from, to *endpoint, slid, dlid uint16) (there, back route) {
	// Each table on the way costs a wait for memory. None can change the outcome if the route is
	// known to arrive and has no link slower than those at its ends.
	if known := v.bottlenecks.Load(); known != nil && from.kind != mad.Switch && to.kind != mad.Switch && from.at != to.at {
		a, b := (*known)[slid], (*known)[dlid]
		if ends := a.link.min(b.link); ends.min(a.trunks).min(b.trunks) == ends {
			there = route{capacity: ends, delivered: true}
			return there, there
		}
	}
	// The two move in step, so that their waits overlap.
	there, back = v.depart(from, to, dlid), v.depart(to, from, slid)
	for hops := 0; (there.moving || back.moving) && hops < len(v.hops); hops++ {
		out, home := v.lookUp(&there), v.lookUp(&back)
		v.forward(&there, out)
		v.forward(&back, home)
	}
	// A route that is still being read or repaired will carry what any route can.
	for _, r := range [...]*route{&there, &back} {
		if !r.delivered && !v.Net.Routed {
			r.delivered, r.capacity = true, v.link(from).min(v.link(to)).min(v.floor())
		}
	}
	return there, back
}
