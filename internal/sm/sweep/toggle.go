package sweep

import (
	"cmp"
	"slices"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/internal/sm/discovery"
	"github.com/weft-sm/weft/internal/sm/switchstate"
	"github.com/weft-sm/weft/internal/subnet"
	"github.com/weft-sm/weft/internal/telemetry/status"
)

// A port is disabled in three parts of a sweep. Discovery finds that it is on, and takes directed routes off
// its cable. The route phase takes the traffic off. It is turned off last, and another sweep sees the result.

// findToggles has the switches configured whose ports are not as they should be, and reports whether routes may use one.
func (p *phase) findToggles(changes *discovery.Changes) (inUse bool) {
	p.toggles = p.links.Toggles()
	for _, e := range slices.Concat(p.toggles.Off, p.toggles.On) {
		changes.Examined = append(changes.Examined, e.Node)
	}
	return slices.ContainsFunc(p.toggles.Off, p.isLiveTrunk)
}

func (p *phase) isLiveTrunk(e subnet.End) bool {
	return p.net.IsTrunk(e) && p.net.Port(e).Info.State() == mad.Active
}

// toggle carries out what the last discovery found.
func (p *phase) toggle() {
	for _, own := range p.faults.steps {
		own[switchstate.Toggle] = nil
	}
	if p.checks.Strayed {
		return
	}
	var off []subnet.End
	for _, e := range p.toggles.Off {
		switch place := p.place(e); {
		case !p.links.Off()[place]: // it has been enabled meanwhile
		case p.isLiveTrunk(e) && !p.Routed():
			p.faults.changed.Add(place.GUID, discovery.Poll)
		default:
			off = append(off, e)
		}
	}
	on := slices.DeleteFunc(slices.Clone(p.toggles.On), func(e subnet.End) bool { return p.links.Off()[p.place(e)] })
	var switches []int32
	for _, e := range slices.Concat(off, on) {
		switches = append(switches, e.Node)
	}
	// One at a time and the furthest first, since one may lie behind another's port.
	slices.SortFunc(switches, func(a, b int32) int {
		return cmp.Or(cmp.Compare(len(p.net.Nodes[b].Route), len(p.net.Nodes[a].Route)), cmp.Compare(a, b))
	})
	for _, sw := range slices.Compact(switches) {
		p.Step(switchstate.Toggle, []int32{sw}, func(_ int32, job *switchstate.Job) { job.Off, job.On = off, on }, func(o *switchstate.Outcome) {
			if o.Toggled {
				p.faults.changed.Add(p.net.Nodes[o.Switch].Info.GUID(), discovery.Ports)
				p.toggled = true
			}
		})
	}
}

func (p *phase) place(e subnet.End) status.Place { return status.EndAt(p.Net(), e).Place }
