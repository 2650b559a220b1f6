package inspect

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/weft-sm/weft/internal/operator/api"
	"github.com/weft-sm/weft/internal/subnet"
	"github.com/weft-sm/weft/internal/text/exit"
)

// maxImbalances bounds an answer that could otherwise have a line for each switch and host.
const maxImbalances = 100_000

// hostLIDs lists the LIDs that are not switches'.
func (f *Fabric) hostLIDs() []uint16 {
	var lids []uint16
	for lid := range f.TopLID() + 1 {
		if e, ok := f.ByLID(lid); ok && !f.Nodes[e.Node].IsSwitch() {
			lids = append(lids, lid)
		}
	}
	return lids
}

func (f *Fabric) lidsByPort(sw int32, lids []uint16) (counts [256]int) {
	for _, lid := range lids {
		counts[f.route(sw, lid)]++
	}
	return counts
}

// someSwitches returns the switch that text names, or all of them if it is empty.
func (f *Fabric) someSwitches(text string) ([]int32, error) {
	if text == "" {
		return f.SwitchesByGUID(), nil
	}
	e, err := f.Find(text)
	if err == nil && !f.Nodes[e.Node].IsSwitch() {
		err = exit.BadInput(fmt.Errorf("%s is not a switch", f.Node(e.Node)))
	}
	return []int32{e.Node}, err
}

// healthyPorts marks the ports of a switch whose cables can carry routes.
func (f *Fabric) healthyPorts(sw int32) (healthy [256]bool) {
	for number, p := range f.Nodes[sw].Ports {
		healthy[number] = p.Linked() && f.whyUnused(subnet.End{Node: sw, Port: uint8(number)}) == ""
	}
	return healthy
}

func uneven[T any](list []T, count func(T) int) bool {
	byCount := func(a, b T) int { return cmp.Compare(count(a), count(b)) }
	return len(list) > 0 && count(slices.MaxFunc(list, byCount))-count(slices.MinFunc(list, byCount)) > 1
}

func lidsAtPort(c api.PortCount) int { return c.LIDs }

// SwitchBalance counts each switch's routes to hosts. Without verbose it lists only the unbalanced.
func (f *Fabric) SwitchBalance(which string, verbose bool) ([]api.SwitchBalance, error) {
	switches, err := f.someSwitches(which)
	if err != nil {
		return nil, err
	}
	var list []api.SwitchBalance
	lids := f.hostLIDs()
	for _, sw := range switches {
		b, counts, healthy := api.SwitchBalance{Node: f.Node(sw), Ports: []api.PortCount{}}, f.lidsByPort(sw, lids), f.healthyPorts(sw)
		for number, p := range f.Nodes[sw].Ports {
			if healthy[number] && f.Nodes[p.Peer.Node].IsSwitch() {
				b.Ports = append(b.Ports, api.PortCount{Port: uint8(number), LIDs: counts[number]})
			}
		}
		b.Unbalanced = uneven(b.Ports, lidsAtPort)
		if b.Unbalanced || verbose {
			list = append(list, b)
		}
	}
	return list, nil
}

// LIDBalance finds the switches that spread the LIDs of one host's port unevenly.
func (f *Fabric) LIDBalance(which string) ([]api.LIDImbalance, error) {
	switches, err := f.someSwitches(which)
	if err != nil {
		return nil, err
	}
	var hosts []subnet.End
	for e, p := range f.EndPorts() {
		// Counts of fewer than four LIDs cannot differ by two.
		if p.LMC >= 2 && !f.Nodes[e.Node].IsSwitch() {
			hosts = append(hosts, e)
		}
	}
	slices.SortFunc(hosts, func(a, b subnet.End) int { return openSMOrder(f.Port(a).GUID, f.Port(b).GUID) })
	var list []api.LIDImbalance
	for _, sw := range switches {
		healthy := f.healthyPorts(sw)
		for _, host := range hosts {
			if found := f.spread(sw, &healthy, host); found.Ports != nil || found.Neighbours != nil {
				found.Switch, found.Destination = f.Node(sw), f.match(host)
				list = append(list, found)
			}
		}
		if len(list) > maxImbalances {
			return nil, fmt.Errorf("there are more than %d imbalances; name one switch", maxImbalances)
		}
	}
	return list, nil
}

// spread returns those counts of one port's LIDs, by exit and by neighbour, that are uneven.
func (f *Fabric) spread(sw int32, healthy *[256]bool, host subnet.End) (found api.LIDImbalance) {
	type tally struct {
		key   int32
		count int
	}
	add := func(list []tally, key int32) []tally {
		if i := slices.IndexFunc(list, func(t tally) bool { return t.key == key }); i >= 0 {
			list[i].count++
			return list
		}
		return append(list, tally{key, 1})
	}
	ports, neighbours, p := make([]tally, 0, 8), make([]tally, 0, 8), f.Port(host)
	for lid := p.LID; lid < p.LID+1<<p.LMC; lid++ {
		if out := f.route(sw, lid); healthy[out] {
			ports, neighbours = add(ports, int32(out)), add(neighbours, f.Nodes[sw].Ports[out].Peer.Node)
		}
	}
	count := func(t tally) int { return t.count }
	if uneven(ports, count) {
		for _, t := range ports {
			found.Ports = append(found.Ports, api.PortCount{Port: uint8(t.key), LIDs: t.count})
		}
		slices.SortFunc(found.Ports, func(a, b api.PortCount) int { return cmp.Compare(a.Port, b.Port) })
	}
	if uneven(neighbours, count) {
		for _, t := range neighbours {
			found.Neighbours = append(found.Neighbours, api.NodeCount{Node: f.Node(t.key), LIDs: t.count})
		}
	}
	return found
}
