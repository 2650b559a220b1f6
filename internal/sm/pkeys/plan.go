package partition

import (
	"slices"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/internal/madio/smp"
	"github.com/weft-sm/weft/internal/subnet"
)

// Want is what Tables brings about.
type Want struct {
	Policy *Policy
	// Marks is shared by all keepers, for as long as the daemon runs.
	Marks *Marks
}

// Tables is what a keeper's actor knows of the P_Key tables of its wards and of the switch ports
// that face them. The zero value knows nothing.
type Tables struct {
	// wards is indexed by the number of the keeper's port.
	wards []*ward
}

// A ward is an end port and the switch port that faces it.
type ward struct {
	own, guard table
	// reset means that the port came up from nothing and has not been given its keys since.
	reset bool
	// settled is the policy that both tables are confirmed to follow.
	settled *Policy
	// ownWanted and guardWanted are being written. guardWanted is nil if the guard is not to check.
	ownWanted, guardWanted []uint16
	inbound, outbound      bool
	// faults stand for as long as settled does.
	faults []subnet.Fault
}

// Apply gives a keeper's wards their keys, and the switch ports that face them the same. It reports
// the confirmed tables, which checks each switch port is to make, and every fault that still stands.
func (t *Tables) Apply(x smp.Exchange, net *subnet.Subnet, keeper int32, want *Want, report *subnet.Report) {
	wards := t.follow(net, keeper)
	var pending []*ward
	b := &batch{net: net, ops: smp.Borrow(0)}
	for _, w := range wards {
		if w.settled == want.Policy {
			continue
		}
		pending, w.faults = append(pending, w), nil
		b.read(&w.own)
		// Until a link is Active nothing depends on its switch port's table, so reading it first
		// could only add SMPs.
		if w.guarded(want.Policy) && net.Port(w.guard.end).Info.State() == mad.Active {
			b.read(&w.guard)
		}
	}
	b.send(x)
	for _, w := range pending {
		w.planOwn(b, want, report)
		w.planGuard(b, want.Policy)
	}
	b.send(x)
	smp.Recycle(b.ops)
	for _, w := range pending {
		w.conclude(net, want.Policy)
	}
	for _, w := range wards {
		w.report(net, report)
	}
	if len(wards) > 1 {
		reportBlindSwitch(net, keeper, want.Policy, report)
	}
}

func (t *Tables) follow(net *subnet.Subnet, keeper int32) []*ward {
	ends := net.EndPortsOf(keeper)
	if size := max(len(net.Nodes[keeper].Ports), len(ends)); len(t.wards) != size {
		t.wards = make([]*ward, size)
	}
	wards := make([]*ward, len(ends))
	for i, e := range ends {
		port, index := net.Port(e), i
		faced := e.Node != keeper && net.Nodes[keeper].IsSwitch()
		if faced {
			index = int(port.Peer.Port)
		}
		if t.wards[index] == nil {
			t.wards[index] = new(ward)
		}
		w := t.wards[index]
		if w.own.follow(net, e) {
			w.settled, w.reset = nil, port.Info.State() == mad.Init
		}
		if faced && w.guard.follow(net, port.Peer) {
			w.settled = nil
		}
		wards[i] = w
	}
	return wards
}

func (w *ward) guarded(p *Policy) bool { return w.guard.capacity > 0 && p.Enforced() }

func (w *ward) planOwn(b *batch, want *Want, report *subnet.Report) {
	net, e := b.net, w.own.end
	guid := net.Port(e).GUID
	keys := want.Policy.Keys(Port{GUID: guid, Type: net.Nodes[e.Node].Info.Type(), Self: e == net.Local})
	floor := 0
	if !w.reset {
		floor = max(len(w.own.keys), want.Marks.Used(guid))
	}
	l := arrange(w.own.keys, keys, w.own.capacity, floor)
	// A port that does not answer still has its switch port follow the policy.
	if w.ownWanted = l.table; len(w.own.unknown) > 0 {
		return
	}
	w.reset = false
	want.Marks.set(guid, floor, len(l.table))
	b.write(&w.own, l.table)
	if len(l.leftOut) > 0 {
		w.faults = append(w.faults, net.FaultAt(e, subnet.Error, "pkey_table_full",
			"its table holds %d of the %d P_Keys that the policy gives it; left out: %s", w.own.capacity, len(keys.List), listKeys(l.leftOut)))
	}
	if len(l.reused) > 0 {
		report.Faults = append(report.Faults, net.FaultAt(e, subnet.Warning, "pkey_slot_reused",
			"its P_Key table has no unused slot, so %s took freed ones; queue pairs that still hold those indexes change partition", listKeys(l.reused)))
	}
}

func (w *ward) planGuard(b *batch, p *Policy) {
	if w.guardWanted = nil; !w.guarded(p) {
		return
	}
	keys := ForSwitch(w.ownWanted)
	l := arrange(w.guard.keys, Keys{List: keys}, w.guard.capacity, 0)
	if len(l.leftOut) > 0 {
		outcome := "enforcement is off on this port"
		if p.enforceOverflow {
			outcome = "it drops the traffic of " + listKeys(l.leftOut)
		}
		w.faults = append(w.faults, b.net.FaultAt(w.guard.end, subnet.Error, "pkey_enforcement",
			"its table holds %d P_Keys, but %s has %d; %s", w.guard.capacity, b.net.PortName(w.own.end), len(keys), outcome))
		if !p.enforceOverflow {
			return
		}
	}
	w.guardWanted = l.table
	b.write(&w.guard, l.table)
}

func (w *ward) conclude(net *subnet.Subnet, p *Policy) {
	w.settled, w.inbound, w.outbound = p, false, false
	w.confirm(net, &w.own, w.ownWanted)
	switch {
	case w.guardWanted == nil:
	case w.confirm(net, &w.guard, w.guardWanted):
		info := net.Nodes[w.guard.end.Node].Switch
		w.inbound, w.outbound = p.inbound && info.CanEnforceInbound(), p.outbound && info.CanEnforceOutbound()
	default:
		// A lost SMP neither starts checks against an unknown table nor ends those being made.
		w.inbound, w.outbound = net.Port(w.guard.end).Info.Enforcement()
	}
	w.ownWanted, w.guardWanted = nil, nil
}

func (w *ward) confirm(net *subnet.Subnet, t *table, wanted []uint16) bool {
	err := t.verify(wanted)
	if err != nil {
		w.settled = nil
		w.faults = append(w.faults, net.FaultAt(t.end, subnet.Incomplete, "pkey_table", "its P_Key table is not set: %v", err))
	}
	return err == nil
}

func (w *ward) report(net *subnet.Subnet, report *subnet.Report) {
	w.own.report(net, false, false, report)
	if w.guard.capacity > 0 {
		w.guard.report(net, w.inbound, w.outbound, report)
	}
	report.Faults = append(report.Faults, w.faults...)
}

func (t *table) report(net *subnet.Subnet, inbound, outbound bool, report *subnet.Report) {
	port := net.Port(t.end)
	keys := port.PKeys
	if t.known {
		keys = t.keys
	}
	if !slices.Equal(port.PKeys, keys) || port.EnforceInbound != inbound || port.EnforceOutbound != outbound {
		report.Keys = append(report.Keys, subnet.KeyUpdate{End: t.end, PKeys: keys, EnforceInbound: inbound, EnforceOutbound: outbound})
	}
}

// reportBlindSwitch names a switch that cannot make the checks on which a partition file relies.
func reportBlindSwitch(net *subnet.Subnet, keeper int32, p *Policy, report *subnet.Report) {
	info := net.Nodes[keeper].Switch
	if !p.fromFile || info == nil {
		return
	}
	hasTable := info.EnforcementCap() > 0
	if p.inbound && (!hasTable || !info.CanEnforceInbound()) || p.outbound && (!hasTable || !info.CanEnforceOutbound()) {
		report.Faults = append(report.Faults, net.FaultAt(subnet.End{Node: keeper}, subnet.Warning, "pkey_enforcement",
			"the switch cannot check P_Keys as part_enforce asks, so isolation rests on the end ports"))
	}
}
