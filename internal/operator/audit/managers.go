package audit

import (
	"slices"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/internal/madio/smp"
	"github.com/weft-sm/weft/internal/operator/api"
	"github.com/weft-sm/weft/internal/subnet"
)

func (r *reading) readManagers() {
	var questions []question
	r.managers = map[subnet.End]*mad.SMInfo{}
	for e, p := range r.net.EndPorts() {
		if p.Info.Has(mad.CapIsSM) {
			questions, r.managerPorts = append(questions, question{at: e, attr: mad.AttrSMInfo}), append(r.managerPorts, e)
		}
	}
	r.ask(questions, func(q question, op *smp.Op) {
		if op.OK() {
			r.managers[q.at] = new(mad.SMInfo(op.Data))
		}
	})
}

func (r *reading) masters() (masters []subnet.End) {
	for _, e := range r.managerPorts {
		if info := r.managers[e]; info != nil && info.State() == mad.SMMaster {
			masters = append(masters, e)
		}
	}
	return masters
}

func (a *auditor) checkManagers() {
	silent := a.finder(api.Warning, "manager_silent", "ports with IsSM whose manager does not answer")
	a.report.Managers = []Manager{}
	for _, e := range a.managerPorts {
		m := Manager{Port: a.portAt(e), LID: a.net.Port(e).Info.LID(), State: "silent"}
		if info := a.managers[e]; info != nil {
			m.State, m.Priority = info.State().String(), info.Priority()
		} else {
			silent(e, "")
		}
		a.report.Managers = append(a.report.Managers, m)
	}
	switch masters := a.masters(); {
	case len(masters) > 1:
		find := a.finder(api.Error, "two_masters", "managers that are all master, and undo each other's work")
		for _, e := range masters {
			find(e, "priority %d", a.managers[e].Priority())
		}
	case len(masters) == 1:
		a.checkMaster(masters[0])
	case !a.isCold():
		a.find(api.Error, "no_master", "no manager is master: nothing answers path queries, or repairs routes")
	}
	a.checkMKeys()
}

func (a *auditor) checkMaster(master subnet.End) {
	info, lid := a.managers[master], a.net.Port(master).Info.LID()
	astray := a.finder(api.Error, "wrong_sm_lid", "ports that turn to another LID than the master's")
	for e, p := range a.net.EndPorts() {
		if p.Info.SMLID() != lid && p.Info.State() == mad.Active {
			astray(e, "SM LID %d in place of %d", p.Info.SMLID(), lid)
		}
	}
	standbys := 0
	otherKey := a.finder(api.Warning, "sm_key", "managers with another SM_Key than the master's, which cannot be handed the fabric")
	for _, e := range a.managerPorts {
		if other := a.managers[e]; other != nil && other.State() == mad.SMStandby {
			if standbys++; other.Key() != info.Key() && other.Key() != 0 && info.Key() != 0 {
				otherKey(e, "")
			}
		}
	}
	if standbys == 0 {
		a.find(api.Notice, "no_standby", "the master has no standby")
	}
	if a.Rehearse == nil || master == a.net.Local {
		return
	}
	switch c := a.Policy.Config; {
	case c.AllowedSMGUIDs != nil && !slices.Contains(c.AllowedSMGUIDs, info.GUID()) || c.IgnoreOtherSM:
		a.find(api.Error, "second_master", "by allowed_sm_guids or ignore_other_sm, weft would ignore the master at %v, and be a second one", a.portAt(master))
	case info.Key() != 0 && c.SMKey != info.Key():
		a.find(api.Error, "sm_key", "the master has another sm_key than weft's files, so it would not hand over")
	case c.SMPriority > info.Priority() || c.SMPriority == info.Priority() && a.net.Port(a.net.Local).GUID < info.GUID():
		a.find(api.Warning, "outranks", "weft, at priority %d on this port, outranks the master at %d, and so would be handed the fabric as soon as it runs", c.SMPriority, info.Priority())
	}
}

func (a *auditor) checkMKeys() {
	readable := a.finder(api.Warning, "m_key_readable", "ports whose M_Key any host can read, at protection level 0")
	hidden := a.finder(api.Error, "m_key", "ports that hide an M_Key which weft does not have; they would drop its Sets, and the preview does not show that")
	for e, p := range a.net.EndPorts() {
		if p.Info.MKey() != 0 && p.Info.MKeyProtection() == 0 {
			readable(e, "")
		} else if p.Info.HidesMKey() && a.Rehearse != nil {
			hidden(e, "protection level %d", p.Info.MKeyProtection())
		}
	}
}
