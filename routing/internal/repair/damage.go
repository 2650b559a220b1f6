package repair

import "bytes"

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
		if was == now && (now < 0 || old.Channels[was].LMC == r.Wires.Channels[now].LMC) {
			continue
		}
		if now >= 0 {
			r.proposed[lid] = true
		}
		if lid < len(r.Wires.Home) && was != now {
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
	damage := map[int][]int32{}
	for _, channel := range r.lost {
		s, port := r.Wires.Split(channel)
		for lid, row := 0, r.rows[s].Bytes(); ; lid++ {
			skip := bytes.IndexByte(row[lid:], port)
			if skip < 0 {
				break
			}
			lid += skip
			if r.Wires.Home[lid] >= 0 {
				damage[lid] = append(damage[lid], s)
			}
		}
	}
	return damage
}
