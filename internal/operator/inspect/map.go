package inspect

import (
	"slices"
	"sync"
	"weak"

	"github.com/weft-sm/weft/internal/operator/api"
	"github.com/weft-sm/weft/internal/telemetry/status"
	"github.com/weft-sm/weft/routing"
	"github.com/weft-sm/weft/routing/lft"
)

// More lines than these make a picture in which none can be followed.
const (
	maxLinks  = 3000
	maxFaulty = 200
)

// Loads remembers the load of each switch's busiest cable, which takes a pass over all tables.
type Loads struct {
	mu sync.Mutex
	// counted must not keep replaced tables alive.
	counted []weak.Pointer[lft.Row]
	busiest []int64
}

func (l *Loads) of(f *Fabric) []int64 {
	rows := make([]weak.Pointer[lft.Row], len(f.Tables))
	for i, row := range f.Tables {
		rows[i] = weak.Make(row)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if !slices.Equal(rows, l.counted) {
		l.counted, l.busiest = rows, make([]int64, len(f.Nodes))
		loads, _ := routing.PortLoads(f.Topology(), f.Tables) // a fabric that cannot be routed has no load
		for sw, byPort := range loads {
			for _, load := range byPort {
				l.busiest[sw] = max(l.busiest[sw], load)
			}
		}
	}
	return l.busiest
}

// Map lays out the switches, with their loads, errors and faults.
func (f *Fabric) Map(loads *Loads) api.Map {
	m, busiest := api.Map{Rows: [][]api.MapSwitch{}}, loads.of(f)
	severity, faulty := f.faultySwitches()
	m.Faulty = faulty[:min(len(faulty), maxFaulty)]
	errors := make([]uint64, len(f.Nodes))
	for e := range f.LinkedPorts() {
		counters := f.polled(e)
		errors[f.Owner(e)] += counters.ErrorCount()
	}
	missing := f.Missing()
	w, hosts := f.expectedWiring(missing)
	// A spine may have a management host, or a computing engine of its own, but far fewer than a leaf.
	rows, _ := w.levels(func(sw int32) bool {
		return hosts[sw] > 0 && !slices.ContainsFunc(w.neighbours[sw], func(other int32) bool { return hosts[other] > 3*hosts[sw] })
	})
	for _, row := range rows {
		var line []api.MapSwitch
		for _, sw := range row {
			if gone := int(sw) - len(f.Nodes); gone >= 0 {
				line = append(line, api.MapSwitch{Node: w.nodes[sw], Severity: api.Warning, MissingSince: missing.Switches[gone].Since})
			} else {
				line = append(line, api.MapSwitch{Node: w.nodes[sw], Load: busiest[sw], Errors: errors[sw], Severity: severity[sw]})
			}
			for _, other := range w.neighbours[sw] {
				if other > sw && len(m.Links) <= maxLinks {
					m.Links = append(m.Links, [2]api.GUID{w.nodes[sw].GUID, w.nodes[other].GUID})
				}
			}
		}
		m.Rows = append(m.Rows, line)
	}
	if len(m.Links) > maxLinks {
		m.Links = nil
	}
	return m
}

// expectedWiring puts back what is missing, so that no fault reshapes the map. The switches that have gone
// follow the nodes. It also counts each switch's hosts.
func (f *Fabric) expectedWiring(missing api.Missing) (w *wiring, hosts []int) {
	w, hosts = f.wiring(), make([]int, len(f.Nodes)+len(missing.Switches))
	index := map[api.GUID]int32{}
	for _, sw := range w.switches {
		index[w.nodes[sw].GUID], hosts[sw] = sw, len(f.EndPortsOf(sw))-1
	}
	for _, gone := range missing.Switches {
		index[gone.GUID] = int32(len(w.nodes))
		w.switches, w.nodes, w.neighbours = append(w.switches, index[gone.GUID]), append(w.nodes, gone.Node), append(w.neighbours, nil)
	}
	for _, c := range f.missingCables() {
		a, hasA := index[api.GUID(c.Ends[0].GUID)]
		b, hasB := index[api.GUID(c.Ends[1].GUID)]
		if hasA && !c.Ends[1].Switch {
			hosts[a]++
		} else if hasA && hasB && a != b && !slices.Contains(w.neighbours[a], b) {
			w.neighbours[a], w.neighbours[b] = append(w.neighbours[a], b), append(w.neighbours[b], a)
		}
	}
	return w, hosts
}

// faultySwitches gives the gravest fault at each switch or its hosts, and the cables that have one.
func (f *Fabric) faultySwitches() (severity map[int32]string, cables [][2]api.GUID) {
	severity = map[int32]string{}
	blame := func(place status.Place, grade string) {
		e, ok := f.end(place)
		if !ok {
			return
		}
		switches := []int32{f.Owner(f.endPort(e))}
		if f.IsTrunk(e) {
			peer := f.Port(e).Peer.Node
			switches, cables = append(switches, peer), append(cables, [2]api.GUID{f.guid(e.Node), f.guid(peer)})
		}
		for _, sw := range switches {
			if gravity[grade] > gravity[severity[sw]] {
				severity[sw] = grade
			}
		}
	}
	for _, fault := range f.Faults() {
		blame(status.Place{GUID: uint64(fault.GUID), Port: fault.Port}, fault.Severity)
	}
	for place := range f.unused {
		blame(place, api.Notice)
	}
	for _, c := range f.missingCables() {
		if near, far := c.Ends[0], c.Ends[1]; far.Switch && !f.isDisabled(c) {
			blame(far.Place, api.Warning)
			cables = append(cables, [2]api.GUID{api.GUID(near.GUID), api.GUID(far.GUID)})
		}
	}
	return severity, cables
}

func (f *Fabric) guid(node int32) api.GUID { return api.GUID(f.Nodes[node].Info.GUID()) }
