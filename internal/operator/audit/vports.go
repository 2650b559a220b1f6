package audit

import (
	"maps"
	"slices"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/hw/sim"
	"github.com/weft-sm/weft/internal/madio/smp"
	"github.com/weft-sm/weft/internal/operator/api"
	"github.com/weft-sm/weft/internal/policy/config"
	"github.com/weft-sm/weft/internal/sm/vports"
	"github.com/weft-sm/weft/internal/subnet"
)

// readVPorts makes the daemon's self-check at each Active port that has virtualization, and gives all those a Virtual.
func (r *reading) readVPorts(draft *subnet.Draft) {
	hosts := map[int32][]subnet.End{}
	add := func(e subnet.End) { hosts[r.net.Owner(e)] = append(hosts[r.net.Owner(e)], e) }
	var unshown []question
	for e, p := range r.net.EndPorts() {
		switch {
		case p.Info.State() != mad.Active || !vports.Possible(r.net, e):
		case p.Info.HasVirtualization():
			add(e)
		default:
			unshown = append(unshown, question{e, 0, mad.AttrGeneralInfo, mad.GeneralInfoFeatures})
		}
	}
	r.get(unshown, func(q question, op *smp.Op) {
		if op.OK() && (*mad.GeneralInfo)(&op.Data).Has(mad.FeatureVirtualization) {
			add(q.at)
		}
	})
	r.virtualized = map[subnet.End]bool{}
	r.wire.each(slices.Sorted(maps.Keys(hosts)), func(owner int32, x smp.Exchange) {
		for _, e := range hosts[owner] {
			keeping := func(ops []smp.Op) {
				x(ops)
				for i := range ops {
					if q := (question{e, 0, ops[i].Attr, ops[i].Modifier}); !r.asked[q] {
						r.keep(q, &ops[i])
					}
				}
			}
			draft.SetVirtual(e, r.readVPortsAt(keeping, e))
		}
	})
}

func (r *reading) readVPortsAt(x smp.Exchange, e subnet.End) *subnet.Virtual {
	op := x.One(smp.To(r.net, e).Inquire(mad.AttrVirtualizationInfo, 0))
	info := (*mad.VirtualizationInfo)(&op.Data)
	if !op.OK() {
		return &subnet.Virtual{Refusal: op.Err().Error()}
	} else if !info.Enabled() {
		return new(subnet.Virtual)
	}
	r.virtualized[e] = true
	virtual, err := vports.Read(x, r.net, e, info, nil, true)
	if err != nil {
		return &subnet.Virtual{Refusal: err.Error()}
	}
	return virtual
}

// guests yields the virtual ports that are in use.
func (r *reading) guests(yield func(subnet.Member, *subnet.VPort) bool) {
	for m, v := range r.net.VPorts() {
		if v.State == mad.Active && !yield(m, v) {
			return
		}
	}
}

func (a *auditor) checkVirtualPorts() {
	const rest = ", so the self-check could not tell whether weft can manage them, and a predicted takeover has none there; " +
		"bring one virtual function up under a manager with virt_enabled 2 and audit again, or let weft check each port before it writes to any of them"
	managed, severity := a.Policy.Config.VirtEnabled == config.EnableVPorts, api.Warning
	if managed {
		severity = api.Error
	}
	unmanaged := a.finder(api.Warning, "virtual_ports", "ports with virtual ports in use, which weft would not serve, since its options lack virt_enabled 2")
	failed := a.finder(severity, "vports_refused", "ports whose virtual ports weft would leave alone, while it managed the physical port")
	passed := a.finder(api.Notice, "vports_checked", "ports whose virtual ports have passed weft's self-check; it takes only Gets, so weft also reads each Set back")
	disabled := a.finder(api.Notice, "vports_unchecked", "ports that can have virtual ports, but do not have virtualization enabled"+rest)
	empty := a.finder(api.Notice, "vports_unchecked", "ports that can have virtual ports, but have none up"+rest)
	active := map[subnet.End]int{}
	for m := range a.guests {
		active[m.End]++
	}
	for e, p := range a.net.EndPorts() {
		switch v := p.Virtual; {
		case v == nil:
		case v.Refusal != "":
			if failed(e, "%s", v.Refusal); !managed && a.virtualized[e] {
				unmanaged(e, "they cannot be counted")
			}
		case v.Checked:
			if passed(e, "%d up", len(v.Ports)); !managed && active[e] > 0 {
				unmanaged(e, "%d Active", active[e])
			}
		case a.virtualized[e]:
			empty(e, "")
		default:
			disabled(e, "")
		}
	}
}

// compareGuest counts what a takeover has changed of a virtual port in use.
func (r *rehearsal) compareGuest(before *subnet.VPort, after []sim.VPortStatus) {
	for _, now := range after {
		if now.Index != before.Index {
			continue
		}
		if now.State != before.State {
			r.PortChanges["VPortState"]++
		}
		if before.LIDRequired && now.LID != before.HeldLID {
			r.PortChanges["VPortLID"]++
		}
		if !slices.Equal(subnet.TrimPKeys(now.PKeys), before.PKeys) {
			r.PKeyTables++
		}
	}
}
