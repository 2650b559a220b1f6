package sweep

import (
	"slices"
	"time"

	"github.com/weft-sm/weft/internal/policy/config"
	"github.com/weft-sm/weft/internal/sm/discovery"
	"github.com/weft-sm/weft/internal/sm/lid"
	"github.com/weft-sm/weft/internal/sm/switchstate"
	"github.com/weft-sm/weft/internal/sm/vports"
	"github.com/weft-sm/weft/internal/subnet"
)

// Virtual ports have two phases. They are read before P_Keys and LIDs are planned, so that those in use keep
// what they have, and are started last. A port is asked for them only once it is Active, so a new one takes a second sweep.

// readVPorts is the first.
func (p *phase) readVPorts() (read VPortsRead) {
	if p.Policy.Config.VirtEnabled == config.IgnoreVPorts {
		for e, port := range p.net.Snapshot().EndPorts() {
			if port.Virtual != nil {
				p.net.SetVirtual(e, nil)
			}
		}
		return read
	}
	ask := func(switches []int32, scope switchstate.VPortScope) {
		p.Step(switchstate.ReadVPorts, switches, func(_ int32, job *switchstate.Job) { job.VPorts = scope }, func(o *switchstate.Outcome) {
			if len(o.Virtual) > 0 {
				read.Switches = append(read.Switches, o.Switch)
			}
		})
	}
	p.Switches, p.AllSwitches = slices.Concat(p.Switches, p.ownersOf(p.VPorts)), p.AllSwitches || p.Scope.All > 0
	ask(p.switches(), switchstate.VPortScope{Poll: p.Scope.All > 0, Named: p.VPorts, Afresh: !p.Policy.SameFiles(p.Applied), First: p.First})
	if len(read.Switches) == 0 && !p.Found.Cabling {
		return read
	}
	book := p.store.vports.byGUID
	claims := vports.Weigh(p.net, book, p.store.reviewed)
	if unasked := slices.DeleteFunc(claims.Contested, p.names); len(unasked) > 0 && !p.checks.Strayed {
		ask(p.ownersOf(unasked), switchstate.VPortScope{Named: unasked})
		claims = vports.Weigh(p.net, book, p.store.reviewed)
	}
	read.Switches = append(read.Switches, claims.Bar(p.store.wasPhysical)...)
	changed, left := claims.Record()
	p.announceVPorts(changed, left)
	p.store.vports.push(changed)
	p.store.saveMarks(p.keys.Forget(left))
	return read
}

// announceVPorts names those that have come, moved or left, or counts them if they are many.
func (p *phase) announceVPorts(changed, left []uint64) {
	const mostNamed = 8
	if len(changed) > mostNamed {
		p.status.Eventf("vport", "%d virtual ports have come or moved, and %d have left", len(changed)-len(left), len(left))
		return
	}
	net := p.net.Snapshot()
	for _, guid := range changed {
		if m, present := net.MemberByGUID(guid); present {
			p.status.Eventf("vport", "%s has come", net.MemberName(m))
		} else {
			p.status.Eventf("vport", "virtual port %#016x has left", guid)
		}
	}
}

// names reports whether the request names a port for its virtual ports.
func (r *Request) names(guid uint64) bool {
	_, found := slices.BinarySearch(r.VPorts, guid)
	return found
}

func (p *phase) ownersOf(guids []uint64) (owners []int32) {
	net := p.net.Snapshot()
	for _, guid := range guids {
		if e, present := net.ByGUID(guid); present {
			owners = append(owners, net.Owner(e))
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(owners)))
}

// hidingGuests lists the switches with a port whose virtual ports may be in use, and have never been read.
func (p *phase) hidingGuests() (switches []int32) {
	if !p.Virtual {
		return nil
	}
	for e, port := range p.net.EndPorts() {
		if port.Virtual != nil && port.Virtual.Unread {
			switches = append(switches, p.net.Owner(e))
		}
	}
	return switches
}

// assignVirtualLIDs takes nil to leave the virtual ports in use their LIDs, and give none to others.
func (p *phase) assignVirtualLIDs(mayFollow func(lid, physical uint16) bool) {
	changed, faults := lid.AssignVirtual(p.net, lid.VirtualRules{
		Physical: p.store.lids.byGUID, Book: p.store.vports.byGUID, LMC: p.Policy.Config.LMC, MayFollow: mayFollow,
	})
	p.store.vports.push(changed)
	p.faults.virtualLIDs = faults
}

// startVPorts is the second. LIDs are taken out of the tables first, so that one which has moved can follow its new port.
func (p *phase) startVPorts() (started VPortsStarted) {
	if !p.Routed() {
		return started
	}
	started.Lagging = p.routes.WriteVirtual(p)
	p.assignVirtualLIDs(p.routes.MayFollow())
	if p.checks.Strayed {
		return started
	}
	started.Lagging = p.routes.WriteVirtual(p) || started.Lagging
	p.publish() // the SA knows a port before its guest can ask
	var switches []int32
	net := p.net.Snapshot()
	for m, v := range net.VPorts() {
		if switchstate.Starts(net, m.End, v) || switchstate.Reregisters(net, m.End, v) {
			switches = append(switches, net.Owner(m.End))
		}
	}
	switches = slices.Compact(slices.Sorted(slices.Values(switches)))
	if !p.checks.Strayed {
		p.Step(switchstate.StartVPorts, slices.DeleteFunc(switches, func(sw int32) bool { return !p.routes.Follows(sw) }), nil, nil)
	}
	return started
}

// reportVPorts publishes their faults, and returns what is left to do for them.
func (p *phase) reportVPorts() (owed Request) {
	net := p.Net()
	p.status.SetFaults("virtual ports", slices.Concat(vports.Faults(net), p.faults.virtualLIDs))
	for e, port := range net.EndPorts() {
		if p.Policy.Config.VirtEnabled != config.IgnoreVPorts && vports.Owed(net, e) {
			owed.askVPorts(net, e, port.GUID)
		}
	}
	slices.Sort(owed.VPorts)
	return owed
}

// askVPorts names a port. Polling its switch shows that the way there, and the fabric, are still this manager's.
func (r *Request) askVPorts(net *subnet.Subnet, e subnet.End, guid uint64) {
	r.VPorts = append(r.VPorts, guid)
	r.Scope.Add(net.Nodes[net.Owner(e)].Info.GUID(), discovery.Poll)
}

// planVPorts has ports read at once that were not owed it before, and the others less and less often.
func (d *decision) planVPorts(owed Request) {
	before := Request{VPorts: d.VPortsOwed}
	d.VPortsOwed = owed.VPorts
	switch owed = owed.Because("virtual ports are yet to be set up"); {
	case len(owed.VPorts) == 0:
		d.Timers[vportTimer] = Timer{}
	case d.Policy.Config.Once || slices.ContainsFunc(owed.VPorts, func(guid uint64) bool { return !before.names(guid) }):
		d.Pending, d.VPortBackoff, d.Timers[vportTimer] = d.Pending.with(owed), 0, Timer{}
	case d.Timers[vportTimer].At.IsZero():
		d.VPortBackoff = longer(d.VPortBackoff)
		d.later(vportTimer, owed, d.now.Add(d.VPortBackoff))
	}
}

func longer(backoff time.Duration) time.Duration { return min(max(2*backoff, firstRetry), lastRetry) }
