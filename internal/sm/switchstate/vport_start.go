package switchstate

import (
	"slices"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/internal/madio/smp"
	"github.com/weft-sm/weft/internal/subnet"
)

// Starts reports whether a virtual port at an end port has its keys and its route, and has yet to get its LID or to become Active.
func Starts(net *subnet.Subnet, e subnet.End, v *subnet.VPort) bool {
	return (v.State != mad.Active || v.LIDRequired && v.HeldLID != v.LID) && v.Keyed && v.PKeysKnown && net.Reaches(e, v) && takesSets(net, e)
}

// Reregisters reports whether a virtual port that is in use may have joined groups that the SA does not know of.
func Reregisters(net *subnet.Subnet, e subnet.End, v *subnet.VPort) bool {
	known := v.Registered && net.Port(e).Virtual.SMLID == net.Port(net.Local).LID
	return v.State == mad.Active && !known && net.Reaches(e, v) && takesSets(net, e)
}

func takesSets(net *subnet.Subnet, e subnet.End) bool {
	p := net.Port(e)
	return p.Virtual.Refusal == "" && !p.Silent && p.Info.State() == mad.Active && p.Info.LID() == p.LID && p.Info.SMLID() == net.Port(net.Local).LID
}

// A start is one virtual port on its way to Active.
type start struct {
	subnet.Member
	*subnet.VPort
	target smp.Target
	info   mad.VPortInfo
	keys   *table
	// lost means that a Set has gone unanswered, and answered that the last Get of VPortInfo has not.
	lost, answered bool
}

func (s *start) get() smp.Op {
	return s.target.Get(mad.AttrVPortInfo, mad.VPortModifier(s.VPort.Index, 0))
}

func (s *start) set(state mad.PortState) smp.Op {
	want := s.info.ForSet(state)
	if s.LIDRequired {
		want.SetLID(s.LID)
	}
	op := s.target.Set(mad.AttrVPortInfo, mad.VPortModifier(s.VPort.Index, 0), want)
	if state == mad.Active { // by a second try the guest may have restarted, with other keys
		op.Patient, op.Once = true, true
	}
	return op
}

// startVPorts gives virtual ports their LIDs, and activates them. A guest may restart at any time, with the keys
// of a new port, or make way for another. So who it is and what keys it has are read just before, and again after.
func (v *visit) startVPorts() {
	var starts []*start
	for _, e := range v.endPorts() {
		for _, each := range v.Net.Port(e).VPorts() {
			if Starts(v.Net, e, &each) {
				starts = append(starts, &start{Member: subnet.Member{End: e, Index: each.Index}, VPort: v.virtual(e).At(each.Index), target: smp.To(v.Net, e)})
			}
		}
	}
	starts = v.withTheirKeys(v.withTheirLIDs(v.identified(starts)), (*table).forget)
	waiting := slices.DeleteFunc(starts, func(s *start) bool { return s.State == mad.Active })
	refused := v.setVPorts(waiting, mad.Active)
	v.setVPorts(refused, mad.Armed) // whether that has to come first is not known
	v.setVPorts(v.withTheirKeys(refused, (*table).forget), mad.Active)
	answered := v.identified(waiting)
	for _, s := range waiting {
		if !s.answered {
			s.State = mad.Armed // which counts as perhaps in use, until it is read again
		}
	}
	active := slices.DeleteFunc(answered, func(s *start) bool {
		if s.State != mad.Active && s.PKeysKnown {
			v.notTaken(s, "it stays in state %s", s.State)
		}
		return s.State != mad.Active
	})
	var wrong []*table
	v.withTheirKeys(slices.Clone(active), func(t *table) { t.setConfirmed(0, false) })
	for _, s := range active {
		s.Registered = true // it has only now been able to
		if !s.keys.ready() {
			s.keys.forget()
			wrong = append(wrong, s.keys)
		}
	}
	v.write(wrong...) // at once, since one that restarted just before that Set is Active with the keys of a new port
	v.reregisterVPorts()
}

// setVPorts returns those that refuse a state.
func (v *visit) setVPorts(starts []*start, state mad.PortState) (refused []*start) {
	return exchangeEach(v.x, starts, func(s *start) smp.Op { return s.set(state) }, func(s *start, op *smp.Op) bool {
		s.lost = s.lost || op.Lost
		return !op.Lost && !op.OK()
	})
}

func (v *visit) notTaken(s *start, format string, args ...any) {
	if s.lost {
		v.retryVPorts(s.Member, format, args...)
	} else {
		v.notReadBack(s.Member, format, args...)
	}
}

// identified reads VPortInfo, and returns those that are still the same virtual ports.
func (v *visit) identified(starts []*start) []*start {
	return exchangeEach(v.x, starts, (*start).get, func(s *start, op *smp.Op) bool {
		s.info, s.answered = op.Data, op.OK()
		switch {
		case !op.OK():
			v.retryVPorts(s.Member, "%v", op.Err())
		case s.info.GUID() != s.GUID || s.info.State() < s.State || s.info.LIDRequired() != s.LIDRequired:
			v.retryVPorts(s.Member, "it has changed while it was being set up")
		default:
			s.State, s.HeldLID = s.info.State(), s.info.LID()
			return true
		}
		return false
	})
}

// withTheirLIDs sets those that differ, and returns the virtual ports that hold theirs and may be sent more.
func (v *visit) withTheirLIDs(starts []*start) []*start {
	lacksLID := func(s *start) bool { return s.LIDRequired && s.HeldLID != s.LID }
	lacking := slices.DeleteFunc(slices.Clone(starts), func(s *start) bool { return !lacksLID(s) })
	v.setVPorts(lacking, mad.KeepState)
	for _, s := range v.identified(lacking) {
		if s.Registered = false; lacksLID(s) {
			v.notTaken(s, "it holds LID %d, and not %d", s.HeldLID, s.LID)
		}
	}
	return slices.DeleteFunc(starts, func(s *start) bool { return lacksLID(s) || v.virtual(s.End).Refusal != "" })
}

// withTheirKeys reads the blocks that unconfirm names, and returns the virtual ports whose tables are as they were left.
func (v *visit) withTheirKeys(starts []*start, unconfirm func(*table)) []*start {
	tables := make([]*table, len(starts))
	for i, s := range starts {
		s.keys = vportTable(s.End, s.VPort)
		unconfirm(s.keys)
		tables[i] = s.keys
	}
	v.compare(tables...)
	return slices.DeleteFunc(starts, func(s *start) bool {
		if !s.keys.ready() {
			s.PKeysKnown = false
			v.retryVPorts(s.Member, "its P_Key table is not as it was set: %v", s.keys.err())
		}
		return !s.keys.ready()
	})
}

// reregisterVPorts tells all of a port's virtual ports at once, with a Set that has no index.
func (v *visit) reregisterVPorts() {
	var ports []*inquiry
	for _, e := range v.endPorts() {
		p := *v.Net.Port(e)
		if i := slices.IndexFunc(v.out.Virtual, func(u subnet.VirtualUpdate) bool { return u.End == e }); i >= 0 {
			p.Virtual = v.out.Virtual[i].Virtual
		}
		if slices.ContainsFunc(p.VPorts(), func(each subnet.VPort) bool { return Reregisters(v.Net, e, &each) }) {
			ports = append(ports, &inquiry{End: e, target: smp.To(v.Net, e)})
		}
	}
	answered := func(q *inquiry, op *smp.Op) bool {
		if q.info = op.Data; !op.OK() {
			virtual := v.virtual(q.End)
			virtual.Stale, virtual.Trouble = true, "its virtual ports cannot be told to register again: "+op.Err().Error()
		}
		return op.OK()
	}
	if !v.Policy.Config.NoClientsRereg {
		ports = exchangeEach(v.x, ports, func(q *inquiry) smp.Op { return q.target.Get(mad.AttrVirtualizationInfo, 0) }, answered)
		ports = exchangeEach(v.x, ports, func(q *inquiry) smp.Op {
			q.info.SetStateChange(false) // echoing it would clear it, and swallow an event
			q.info.SetClientReregister(true)
			op := q.target.Set(mad.AttrVirtualizationInfo, 0, q.info)
			op.Patient = true
			return op
		}, answered)
	}
	for _, q := range ports {
		virtual := v.virtual(q.End)
		virtual.SMLID = v.Net.Port(v.Net.Local).LID
		for i := range virtual.Ports {
			each := &virtual.Ports[i]
			each.Registered = each.State == mad.Active && v.Net.Reaches(q.End, each)
		}
	}
}
