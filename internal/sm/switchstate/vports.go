package switchstate

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/internal/madio/smp"
	"github.com/weft-sm/weft/internal/policy/config"
	"github.com/weft-sm/weft/internal/sm/vports"
	"github.com/weft-sm/weft/internal/subnet"
)

// This file reads the virtual ports of the end ports. What is known of them is in the subnet, and each step reports it anew.

// A VPortScope says whose virtual ports are read, besides those of ports that are new or whose tables are forgotten.
type VPortScope struct {
	// Poll looks for changes at every port.
	Poll bool
	// Named lists in order the GUIDs of the ports that are read in any case.
	Named []uint64
	// Afresh reads all, and ends their refusals.
	Afresh bool
	// First means the first sweep of a term. Only then does the SA have a guest's registrations if it has its host's.
	First bool
}

// virtual returns what this step will report of a port's virtual ports, to be changed.
func (v *visit) virtual(e subnet.End) *subnet.Virtual {
	i := slices.IndexFunc(v.out.Virtual, func(u subnet.VirtualUpdate) bool { return u.End == e })
	if i < 0 {
		i, v.out.Virtual = len(v.out.Virtual), append(v.out.Virtual, subnet.VirtualUpdate{End: e, Virtual: v.Net.Port(e).Virtual.Edited()})
	}
	return v.out.Virtual[i].Virtual
}

// exchangeEach exchanges one op for each item, and returns the items that keep accepts the outcome of.
func exchangeEach[T any](x smp.Exchange, items []T, op func(T) smp.Op, keep func(T, *smp.Op) bool) (kept []T) {
	ops := make([]smp.Op, len(items))
	for i, item := range items {
		ops[i] = op(item)
	}
	x(ops)
	for i, item := range items {
		if keep(item, &ops[i]) {
			kept = append(kept, item)
		}
	}
	return kept
}

// An inquiry is the reading of one end port's virtual ports.
type inquiry struct {
	subnet.End
	target smp.Target
	known  *subnet.Virtual
	info   mad.VirtualizationInfo
	// closely means that more than their states is to be read, and stuck that VPortStateChange has stayed set.
	closely, stuck bool
}

func (v *visit) readVPorts() {
	var shown, unshown []*inquiry
	for _, e := range v.endPorts() {
		p := v.Net.Port(e)
		if !vports.Possible(v.Net, e) {
			continue
		} else if p.Info.State() != mad.Active {
			if p.Virtual == nil {
				v.virtual(e).Stale = true // none can be in use
			}
			continue
		}
		_, named := slices.BinarySearch(v.VPorts.Named, p.GUID)
		q := &inquiry{End: e, target: smp.To(v.Net, e), known: p.Virtual}
		q.closely = named || q.known == nil || q.known.Stale || v.VPorts.Afresh || q.known.Absent && p.Info.HasVirtualization()
		switch {
		case !q.closely && (q.known.Absent || !v.VPorts.Poll && q.known.Epoch == v.node.Epoch):
		case p.Info.HasVirtualization() || q.known != nil && !q.known.Absent && q.known.Epoch != 0:
			shown = append(shown, q)
		default:
			unshown = append(unshown, q)
		}
	}
	shown = append(shown, exchangeEach(v.x, unshown, func(q *inquiry) smp.Op {
		return q.target.Inquire(mad.AttrGeneralInfo, mad.GeneralInfoFeatures)
	}, func(q *inquiry, op *smp.Op) bool {
		has := op.OK() && (*mad.GeneralInfo)(&op.Data).Has(mad.FeatureVirtualization)
		if !has {
			v.conclude(q, &subnet.Virtual{Absent: true}, lossOf(op))
		}
		return has
	})...)
	for _, q := range v.pollVPorts(v.enable(shown)) {
		virtual, err := vports.Read(v.x, v.Net, q.End, &q.info, q.known, q.known == nil || q.known.Epoch != v.node.Epoch)
		if err == nil && !virtual.Checked && virtual.Refusal != "" && !q.stuck && v.hasChanged(q.End) {
			err = errors.New("they changed during the self-check")
		}
		v.conclude(q, virtual, err)
	}
}

func lossOf(op *smp.Op) error {
	if op.Lost {
		return op.Err()
	}
	return nil
}

// conclude reports what an inquiry has found or, if it failed, that the port is to be asked again.
func (v *visit) conclude(q *inquiry, found *subnet.Virtual, err error) {
	virtual := v.virtual(q.End)
	if err != nil {
		virtual.Unread, virtual.Stale = virtual.Unread || q.known == nil, true
		virtual.Trouble = "its virtual ports cannot be read: " + err.Error()
		return
	}
	*virtual = *found
	virtual.Absent = found.Absent && q.info == mad.VirtualizationInfo{}
	virtual.Epoch, virtual.StuckFlag = v.node.Epoch, q.stuck
	virtual.SMLID = cmp.Or(virtual.SMLID, v.Net.Port(q.End).Info.SMLID())
	if v.VPorts.First && q.known == nil && v.Net.Port(q.End).Registered {
		for i := range virtual.Ports {
			virtual.Ports[i].Registered = virtual.Ports[i].State == mad.Active
		}
	}
	if v.VPorts.Afresh && virtual.Checked {
		virtual.Refusal = ""
	}
}

// enable turns virtualization on or off, and returns the ports that have it on. It clears VPortStateChange before
// any state is read, so that no change can fall between the two.
func (v *visit) enable(ports []*inquiry) []*inquiry {
	on := v.Policy.Config.VirtEnabled == config.EnableVPorts
	failed := map[*inquiry]bool{}
	take := func(q *inquiry, op *smp.Op) (unsettled bool) {
		q.info = op.Data
		switch {
		case op.Lost && op.Method == mad.Get && v.ignores(q):
			v.conclude(q, &subnet.Virtual{Refusal: op.Err().Error()}, nil)
		case op.Lost || !op.OK() && q.known != nil && q.known.Checked:
			v.conclude(q, nil, op.Err())
		case !op.OK():
			v.conclude(q, &subnet.Virtual{Refusal: op.Err().Error()}, nil)
		case op.Method == mad.Set && q.info.Enabled() != on:
			v.conclude(q, &subnet.Virtual{Refusal: "a Set of VirtualizationEnable did not read back"}, nil)
		default:
			unsettled = q.info.Enabled() != on || on && q.info.StateChange()
			q.closely, q.stuck = q.closely || unsettled, unsettled
			return unsettled
		}
		failed[q] = true
		return false
	}
	unsettled := exchangeEach(v.x, ports, func(q *inquiry) smp.Op { return q.target.Inquire(mad.AttrVirtualizationInfo, 0) }, take)
	for range 2 { // enabling is itself a change
		unsettled = exchangeEach(v.x, unsettled, func(q *inquiry) smp.Op {
			q.info.SetEnabled(on)
			q.info.SetClientReregister(false)
			return q.target.Set(mad.AttrVirtualizationInfo, 0, q.info)
		}, take)
	}
	return slices.DeleteFunc(ports, func(q *inquiry) bool {
		if !on && !failed[q] && q.closely {
			v.conclude(q, new(subnet.Virtual), nil)
		}
		return !on || failed[q]
	})
}

// mostIgnored is too many questions in a row to be lost by chance.
const mostIgnored = 6

// ignores reports whether a port that has never told of its virtual ports will never do so. Until then they hold up
// the partitions that they may be in.
func (v *visit) ignores(q *inquiry) bool {
	if q.known == nil || !q.known.Unread || !v.x.One(q.target.Get(mad.AttrNodeInfo, 0)).OK() {
		return false
	}
	v.virtual(q.End).Ignored++
	return v.virtual(q.End).Ignored >= mostIgnored
}

// hasChanged reports whether a virtual port may have come or gone since VPortStateChange was cleared.
func (v *visit) hasChanged(e subnet.End) bool {
	op := v.x.One(smp.To(v.Net, e).Get(mad.AttrVirtualizationInfo, 0))
	return !op.OK() || (*mad.VirtualizationInfo)(&op.Data).StateChange()
}

// pollVPorts returns the ports that have to be read closely. It goes by the states too, since what sets VPortStateChange is not known.
func (v *visit) pollVPorts(ports []*inquiry) (changed []*inquiry) {
	var polled []*inquiry
	var gets []smp.Op
	var ends []int
	for _, q := range ports {
		if q.closely || q.known.Epoch != v.node.Epoch || q.known.StuckFlag || q.known.Refusal != "" && !q.known.Checked {
			changed = append(changed, q)
		} else if q.info.TopIndex() > 0 || len(q.known.Ports) > 0 {
			gets = append(gets, vports.StateGets(q.target, &q.info)...)
			polled, ends = append(polled, q), append(ends, len(gets))
		}
	}
	v.x(gets)
	first := 0
	for i, q := range polled {
		if !vports.AsKnown(gets[first:ends[i]], &q.info, q.known) {
			changed = append(changed, q)
		}
		first = ends[i]
	}
	return changed
}

// retryVPorts has a port's virtual ports read again, after something that is no sign of a wrong guess.
func (v *visit) retryVPorts(m subnet.Member, format string, args ...any) {
	virtual := v.virtual(m.End)
	virtual.Stale, virtual.Trouble = true, fmt.Sprintf("virtual port %d: ", m.Index)+fmt.Sprintf(format, args...)
}

// notReadBack ends all Sets to a port's virtual ports, unless one of them has come or gone meanwhile, which explains it.
func (v *visit) notReadBack(m subnet.Member, format string, args ...any) {
	v.retryVPorts(m, format, args...)
	virtual := v.virtual(m.End)
	if virtual.Refusal == "" && (virtual.StuckFlag || !v.hasChanged(m.End)) && !v.out.Changed {
		virtual.Refusal = "a Set did not read back at " + virtual.Trouble
	}
}
