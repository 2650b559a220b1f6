package sim_test

import (
	"testing"
	"time"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/hw/sim"
)

func TestWriteIsASetThatNeedsNoKeyAndNoMAD(t *testing.T) {
	withRig(t, sim.Options{}, func(t *testing.T, r *rig) {
		r.bringUp()
		r.mustEditPort(endPort(far), func(p *mad.PortInfo) { p.SetMKey(7); p.SetMKeyProtection(2) })
		before := r.Counts()[sim.Kind{SMP: true, Method: mad.Set, Attr: mad.AttrLFT}]
		expect(t, "accepted", r.Write(endPort(far), mad.AttrLFT, 0, block{0xff, 4, 4, 0, 4, 1}), true)
		expect(t, "the way back", r.Trace(endPort(remote), sim.Probe{LID: lidOf(manager), PKey: 0xffff}).Path[1], at(near, 4))
		expect(t, "Sets counted", r.Counts()[sim.Kind{SMP: true, Method: mad.Set, Attr: mad.AttrLFT}], before)

		expect(t, "an LFT at a host", r.Write(endPort(remote), mad.AttrLFT, 0, block{}), false)
		info := r.PortInfo(at(near, 3)).ForSet()
		info.SetState(mad.Armed)
		expect(t, "a state that it is past", r.Write(endPort(near), mad.AttrPortInfo, 3, info), false)

		must(t, r.SetIsSM(true))
		r.collect(0)
		info.SetState(mad.Down)
		expect(t, "a reset", r.Write(endPort(near), mad.AttrPortInfo, 3, info), true)
		expect(t, "the other end", r.PortInfo(at(far, 3)).State(), mad.Init)
		expect(t, "a trap follows", len(r.collect(time.Millisecond)) > 0, true)
	})
}

func TestBootDecidesWhatANodeStartsWithEachTime(t *testing.T) {
	boot := func(e end, attr mad.Attr, data *block) {
		if e == endPort(far) && attr == mad.AttrSwitchInfo {
			(*mad.SwitchInfo)(data).SetLinearTop(0xfc00)
		} else if e == endPort(remote) {
			(*mad.PortInfo)(data).SetExtendedSpeedsEnabled(1)
		}
	}
	withRig(t, sim.Options{Boot: boot}, func(t *testing.T, r *rig) {
		for range 2 {
			expect(t, "the top", r.switchInfo(far).LinearTop(), 0xfc00)
			expect(t, "another's top", r.switchInfo(near).LinearTop(), 0)
			expect(t, "the speed", r.PortInfo(endPort(remote)).Rate().Speed, mad.FDR)
			r.route()
			r.Reboot(far)
			r.Reboot(remote)
			r.Reboot(near)
		}
	})
}
