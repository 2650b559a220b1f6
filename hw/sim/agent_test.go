package sim_test

import (
	"slices"
	"testing"
	"time"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/hw/sim"
)

const invalid = mad.StatusInvalidValue

func TestPortStatesComeInOrder(t *testing.T) {
	withRig(t, sim.Options{}, func(t *testing.T, r *rig) {
		var activated []end
		r.OnActive(func(e end) { activated = append(activated, e) })
		host, peer := at(local, 1), at(near, 2)
		for _, step := range []struct {
			what  string
			port  end
			state mad.PortState
			want  mad.Status
		}{
			{"Init to Active", host, mad.Active, invalid},
			{"to Init", host, mad.Init, invalid},
			{"arming a port with no link", at(near, 5), mad.Armed, invalid},
			{"Init to Armed", host, mad.Armed, 0},
			{"Active with the peer in Init", host, mad.Active, invalid},
			{"arming the peer", peer, mad.Armed, 0},
			{"Armed to Active", host, mad.Active, 0},
			{"Active again", host, mad.Active, invalid},
			{"Active to Armed", host, mad.Armed, invalid},
			{"arming a base port 0", at(far, 0), mad.Armed, invalid},
			{"enhanced port 0 from Init to Active", at(near, 0), mad.Active, invalid},
			{"arming an enhanced port 0", at(near, 0), mad.Armed, 0},
			{"activating an enhanced port 0", at(near, 0), mad.Active, 0},
			{"to Down", peer, mad.Down, 0},
		} {
			expect(t, step.what, r.setState(step.port, step.state), step.want)
		}
		expect(t, "state after the peer was reset", r.PortInfo(host).State(), mad.Init)
		expect(t, "only the host was announced", slices.Equal(activated, []end{host}), true)
	})
}

func TestIllegalPortInfoChangesNothing(t *testing.T) {
	small := func(_ int32, d *sim.Device) { d.MTUCap, d.VLCap = 4, 3 }
	withRig(t, sim.Options{Device: small}, func(t *testing.T, r *rig) {
		host := at(local, 1)
		before := *r.PortInfo(host)
		for what, edit := range map[string]func(*mad.PortInfo){
			"echoed LinkUp":   func(p *mad.PortInfo) { p.SetPhysicalState(5) },
			"multicast LID":   func(p *mad.PortInfo) { p.SetLID(0xc000) },
			"multicast SMLID": func(p *mad.PortInfo) { p.SetSMLID(0xc000) },
			"unaligned LID":   func(p *mad.PortInfo) { p.SetLID(5); p.SetLMC(2) },
			"MTU 0":           func(p *mad.PortInfo) { p.SetNeighborMTU(0) },
			"MTU above cap":   func(p *mad.PortInfo) { p.SetNeighborMTU(5) },
			"VLs above cap":   func(p *mad.PortInfo) { p.SetOperationalVLs(4) },
			"width 12x":       func(p *mad.PortInfo) { p.SetWidthsEnabled(8) },
		} {
			expect(t, what, r.editPort(host, func(p *mad.PortInfo) { p.SetSubnetTimeout(9); edit(p) }), invalid)
		}
		r.mustEditPort(host, func(p *mad.PortInfo) { p.SetOperationalVLs(0); p[20], p[41] = 0xff, 1 })
		expect(t, "PortInfo", *r.PortInfo(host), before)
		expect(t, "LMC on a base port 0", r.editPort(at(far, 0), func(p *mad.PortInfo) { p.SetLID(8); p.SetLMC(1) }), invalid)
		r.mustEditPort(at(near, 0), func(p *mad.PortInfo) { p.SetLID(8); p.SetLMC(1) })
	})
}

func TestSpeeds(t *testing.T) {
	withRig(t, sim.Options{}, func(t *testing.T, r *rig) {
		rate := func(modifier uint32) string {
			data, _ := r.get(near, mad.AttrPortInfo, modifier)
			return (*mad.PortInfo)(&data).Rate().String()
		}
		const port = 2 | mad.ExtendedSpeedsModifier
		expect(t, "without bit 31", rate(2), "4xQDR")
		expect(t, "with bit 31", rate(port), "4xNDR")
		r.mustEditPort(at(local, 1), func(p *mad.PortInfo) { p.SetExtendedSpeedsEnabled(3) })
		expect(t, "before retraining", rate(port), "4xNDR")
		r.setState(at(near, 2), mad.Down)
		expect(t, "after retraining", rate(port), "4xEDR")
		r.Degrade(at(local, 1), mad.Rate{Lanes: 1, Speed: mad.DDR})
		expect(t, "degraded", rate(port), "1xDDR")
	})
}

func TestDisabledPortStaysDown(t *testing.T) {
	withRig(t, sim.Options{}, func(t *testing.T, r *rig) {
		r.mustEditPort(at(near, 2), func(p *mad.PortInfo) { p.SetPhysicalState(3) })
		r.Reboot(local)
		expect(t, "state while disabled", r.PortInfo(at(local, 1)).State(), mad.Down)
		r.mustEditPort(at(near, 2), func(p *mad.PortInfo) { p.SetPhysicalState(2) })
		expect(t, "state when polling", r.PortInfo(at(local, 1)).State(), mad.Init)
	})
}

func TestMKey(t *testing.T) {
	const key = 0x1234
	for level, want := range []struct {
		status mad.Status
		key    uint64
	}{{0, key}, {0, 0}, {noAnswer, 0}, {noAnswer, 0}} {
		withRig(t, sim.Options{}, func(t *testing.T, r *rig) {
			peek := func() (uint64, mad.Status) {
				data, status := r.get(far, mad.AttrPortInfo, 0)
				return (*mad.PortInfo)(&data).MKey(), status
			}
			r.mustEditPort(at(far, 0), func(p *mad.PortInfo) {
				p.SetMKey(key)
				p.SetMKeyProtection(uint8(level))
				p.SetMKeyLease(10)
			})
			expect(t, "Set without the key", r.set(far, mad.AttrLFT, 0, block{}), noAnswer)
			r.key = key
			r.mustSet(far, mad.AttrLFT, 0, block{}) // which also stops the lease
			r.key = 0
			time.Sleep(time.Minute)
			got, status := peek()
			expect(t, "status of a Get without the key", status, want.status)
			expect(t, "key shown", got, want.key)

			r.set(far, mad.AttrLFT, 0, block{})
			time.Sleep(10 * time.Second)
			got, _ = peek()
			expect(t, "key shown after the lease", got, key)
		})
	}
}

func TestCapacities(t *testing.T) {
	small := func(node int32, d *sim.Device) {
		d.LinearCap, d.MulticastCap, d.PartitionCap, d.EnforcementCap = 128, 32, 2, 0
		d.OptimizedSLToVL = node == near
	}
	withRig(t, sim.Options{Device: small}, func(t *testing.T, r *rig) {
		for _, c := range []struct {
			node     int32
			attr     mad.Attr
			modifier uint32
			want     mad.Status
		}{
			{near, mad.AttrLFT, 1, 0}, {near, mad.AttrLFT, 2, invalid}, {local, mad.AttrLFT, 0, mad.StatusUnsupportedAttr},
			{near, mad.AttrMFT, 0, 0}, {near, mad.AttrMFT, 1, invalid}, {near, mad.AttrMFT, 1 << 28, invalid},
			{local, mad.AttrPKeyTable, 0, 0}, {local, mad.AttrPKeyTable, 1, invalid}, {near, mad.AttrPKeyTable, 1 << 16, invalid},
			{local, mad.AttrGUIDInfo, 3, 0}, {local, mad.AttrGUIDInfo, 4, invalid},
			{near, mad.AttrVLArbitration, 3<<16 | 5, 0}, {near, mad.AttrVLArbitration, 2<<16 | 5, invalid},
			{near, mad.AttrVLArbitration, 1<<16 | 6, invalid},
			{near, mad.AttrSLToVL, 0x30000, 0}, {far, mad.AttrSLToVL, 0x30000, invalid}, {far, mad.AttrSLToVL, 0x0106, invalid},
			{near, mad.AttrPortInfo, 6, invalid}, {near, mad.AttrNodeInfo, 0, mad.StatusUnsupportedAttr},
		} {
			if got := r.set(c.node, c.attr, c.modifier, block{}); got != c.want {
				t.Errorf("Set %s(%#x) on node %d: status %#x, want %#x", c.attr, c.modifier, c.node, got, c.want)
			}
		}
		expect(t, "LinearFDBTop at the cap", r.editSwitch(near, func(s *mad.SwitchInfo) { s.SetLinearTop(128) }), invalid)
		expect(t, "MulticastFDBTop at the cap", r.editSwitch(near, func(s *mad.SwitchInfo) { s.SetMulticastTop(0xc020) }), invalid)
		r.mustSet(local, mad.AttrPKeyTable, 0, words(1, 2, 3))
		expect(t, "two P_Keys kept", slices.Equal(r.PKeys(at(local, 1)), []uint16{1, 2}), true)
	})
}

func TestPortGUIDIsReadOnly(t *testing.T) {
	withRig(t, sim.Options{}, func(t *testing.T, r *rig) {
		r.mustSet(local, mad.AttrGUIDInfo, 0, block{7: 1, 15: 2})
		data, _ := r.get(local, mad.AttrGUIDInfo, 0)
		expect(t, "GUIDs", data, block{6: 4, 7: 1, 15: 2})
	})
}

func TestClientReregister(t *testing.T) {
	withRig(t, sim.Options{}, func(t *testing.T, r *rig) {
		var told []end
		r.OnReregister(func(e end) { told = append(told, e) })
		r.mustEditPort(at(remote, 1), func(*mad.PortInfo) {})
		r.mustEditPort(at(local, 1), func(p *mad.PortInfo) { p.SetClientReregister(true) })
		expect(t, "only local was told", slices.Equal(told, []end{at(local, 1)}), true)
		expect(t, "the bit afterwards", r.PortInfo(at(local, 1)).ClientReregister(), false)
	})
}

func TestPortStateChangeIsClearedByWritingOne(t *testing.T) {
	withRig(t, sim.Options{}, func(t *testing.T, r *rig) {
		r.editSwitch(near, func(*mad.SwitchInfo) {})
		expect(t, "after writing 0", r.switchInfo(near).PortStateChange(), true)
		r.editSwitch(near, func(s *mad.SwitchInfo) { s.SetPortStateChange(true) })
		r.setState(at(near, 2), mad.Armed)
		expect(t, "after writing 1 and arming a port", r.switchInfo(near).PortStateChange(), false)
		r.Cut(at(local, 1))
		expect(t, "after a cut", r.switchInfo(near).PortStateChange(), true)
	})
}

func TestRebootLeavesRubbish(t *testing.T) {
	withRig(t, sim.Options{}, func(t *testing.T, r *rig) {
		r.bringUp()
		r.mustSet(far, mad.AttrMFT, 0, block{})
		routed, _ := r.get(far, mad.AttrLFT, 0)
		r.Reboot(far)
		expect(t, "LID", r.PortInfo(at(far, 0)).LID(), 0)
		expect(t, "LinearFDBTop", r.switchInfo(far).LinearTop(), 0)
		expect(t, "the host's state", r.PortInfo(at(remote, 1)).State(), mad.Init)
		expect(t, "the host's LID", r.PortInfo(at(remote, 1)).LID(), lidOf(remote))
		lft, _ := r.get(far, mad.AttrLFT, 0)
		mft, _ := r.get(far, mad.AttrMFT, 0)
		if lft == routed || slices.Contains(lft[:], mad.NoRoute) || mft == (block{}) {
			t.Errorf("LFT %v and MFT %v are not rubbish", lft, mft)
		}
	})
}
