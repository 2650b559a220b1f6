package sweep

import (
	"maps"
	"slices"

	"github.com/weft-sm/weft/internal/sm/pkeys"
	"github.com/weft-sm/weft/internal/sm/switchstate"
)

// writePKeys is the phase that revokes and grants keys.
func (p *phase) writePKeys() Keyed {
	partitions := p.Policy.Partitions
	if p.ReleaseOwed {
		p.keys.Kept.Release(partitions)
	}
	p.Switches = slices.Concat(p.Switches, p.calledSwitches())
	switches := p.switches()
	p.Step(switchstate.AddressSwitch, slices.DeleteFunc(slices.Clone(switches), func(sw int32) bool {
		n := p.net.Nodes[sw]
		skip := !n.IsSwitch() || n.Carrying() || n.Ports[0].Info.LID() == n.Ports[0].LID
		if skip {
			p.faults.record(n, switchstate.AddressSwitch, nil)
		}
		return skip
	}), nil, nil)
	p.each(switchstate.ReadPKeys)
	plan := p.keys.Plan(p.net, switches, partitions, p.store.isSettled(partitions))
	// These come first, so that a crash cannot lose them.
	p.store.saveMarks(plan.Marked)
	p.store.saveKept()
	if plan.Changed() {
		p.store.saveSettled(nil)
	}
	for _, next := range []func() pkeys.Writes{plan.Revoke, plan.Grant} {
		if p.checks.Strayed {
			return Keyed{}
		}
		writes := next()
		p.Step(switchstate.WritePKeys, slices.Sorted(maps.Keys(writes)), func(sw int32, job *switchstate.Job) { job.PKeys = writes[sw] },
			func(o *switchstate.Outcome) { plan.Faults[o.Switch] = append(plan.Faults[o.Switch], o.Faults...) })
	}
	unfinished := plan.Conclude()
	for _, sw := range switches {
		p.faults.record(p.net.Nodes[sw], switchstate.WritePKeys, plan.Faults[sw])
	}
	p.status.SetFaults("kept keys", p.keys.Kept.Faults(partitions))
	return Keyed{unfinished}
}

// calledSwitches lists those whose ports have other tenants than at the last sweep, or are to keep other keys.
func (p *phase) calledSwitches() (switches []int32) {
	net := p.net.Snapshot()
	guids := p.keys.Review(p.net, p.Policy.Partitions)
	if !p.AllSwitches {
		guids = append(guids, p.Policy.Partitions.Tenants.CalledSince(p.Applied.Partitions.Tenants)...)
	}
	for _, guid := range guids {
		if m, present := net.MemberByGUID(guid); present {
			switches = append(switches, net.Owner(m.End))
		}
	}
	return append(switches, p.hidingGuests()...) // a call may concern any of those
}
