package repair

import (
	"slices"

	"github.com/weft-sm/weft/routing/internal/graph/wiring"
)

// shift adds load to the route that s had in Previous, if it had one.
func (r *repair) shift(past *column, s int32, load int64) {
	if load == 0 || int(s) >= len(past.rows) || past.depth(s) == broken {
		return
	}
	for _, channel := range past.routeOf(s) {
		r.load[channel] += load
	}
}

// reweigh makes the loads on the routes of Previous those of today's hosts,
// and returns the switches that have gained their first.
func (r *repair) reweigh() (newSources []int32) {
	old := r.job.Previous.Wires
	var changed []int32
	for s, was := range old.Switches {
		if now := r.Wires.Switches[s]; now.Hosts != was.Hosts && was.Present {
			changed = append(changed, int32(s))
			if was.Hosts == 0 {
				newSources = append(newSources, int32(s))
			}
		}
	}
	if len(changed) == 0 {
		return nil
	}
	past := newColumn(r.job.Previous, nil)
	for lid, home := range old.Home {
		if home < 0 {
			continue
		}
		past.open(lid)
		for _, s := range changed {
			r.shift(past, s, (int64(r.Wires.Switches[s].Hosts)-int64(old.Switches[s].Hosts))*share(old, home))
		}
	}
	return newSources
}

// compareLIDs proposes the LIDs that are new or have moved. It returns those whose old entries
// are of no use, and takes their load away.
func (r *repair) compareLIDs() (dropped []int) {
	old := r.job.Previous.Wires
	var past *column
	for lid := range max(len(old.Home), len(r.Wires.Home)) {
		was, now := old.HomeOf(lid), r.Wires.HomeOf(lid)
		unseen := r.Wires.IsUnseen(now)
		if was == now && share(old, was) == share(r.Wires, now) && old.IsUnseen(was) == unseen || unseen && old.IsUnseen(was) {
			continue
		}
		if now >= 0 {
			r.proposed[lid] = true
		}
		if lid < len(r.Wires.Home) && was != now && !unseen {
			dropped = append(dropped, lid)
		}
		if was < 0 {
			continue
		}
		if past == nil {
			past = newColumn(r.job.Previous, nil)
		}
		past.open(lid)
		for s := range int32(len(old.Switches)) {
			r.shift(past, s, -int64(r.Wires.Switches[s].Hosts)*share(old, was))
		}
	}
	return dropped
}

// findDamage returns, for each LID, the switches whose entries name a lost cable.
func (r *repair) findDamage() map[int][]int32 {
	damage, lost := map[int][]int32{}, slices.Clip(r.lost)
	for _, channel := range r.job.Previous.Wires.Unread {
		if r.Wires.Channels[channel].Peer != wiring.Unread {
			lost = append(lost, channel)
		}
	}
	for _, channel := range lost {
		s, port := r.Wires.Split(channel)
		for lid := range wiring.LIDsOf(r.rows[s].Bytes(), port) {
			if home := r.Wires.HomeOf(lid); home >= 0 && r.Wires.Next(s, port, home) != wiring.Arrived {
				damage[lid] = append(damage[lid], s)
			}
		}
	}
	return damage
}
