package sim_test

import (
	"bytes"
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/weft-sm/weft/hw"
	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/hw/sim"
)

func TestDirectedRoutes(t *testing.T) {
	withRig(t, sim.Options{}, func(t *testing.T, r *rig) {
		m := r.ask(directed("\x01\x04\x01", mad.Get, mad.AttrNodeInfo, 0))
		expect(t, "GUID", (*mad.NodeInfo)(m.Data()).GUID(), 0x500)
		expect(t, "return path", string(m.ReturnPath()), "\x01\x04\x01")
		expect(t, "returning", m.Returning(), true)
		expect(t, "hop pointer", m.HopPointer(), 0)
		for _, route := range []string{"\x01\x05", "\x01\x09", "\x01\x00", "\x01\x02\x01"} {
			if r.ask(directed(route, mad.Get, mad.AttrNodeInfo, 0)) != nil {
				t.Errorf("route %q was answered", route)
			}
		}

		r.route()
		mixed := directed("\x01", mad.Get, mad.AttrNodeInfo, 0)
		mixed.Peer.LID = lidOf(far)
		be.PutUint16(mixed.MAD[32:], lidOf(manager))
		expect(t, "GUID by a mixed route", (*mad.NodeInfo)(r.ask(mixed).Data()).GUID(), 0x500)
	})
}

func TestSendRefusesWhatLinuxDoes(t *testing.T) {
	withRig(t, sim.Options{}, func(t *testing.T, r *rig) {
		good := func() hw.Packet { return directed("\x01", mad.Get, mad.AttrNodeInfo, 0) }
		for what, spoil := range map[string]func(*hw.Packet){
			"another first port": func(p *hw.Packet) { p.MAD.SetRoute("\x02") },
			"a hop pointer":      func(p *hw.Packet) { p.MAD.SetHopPointer(1) },
			"64 hops":            func(p *hw.Packet) { p.MAD[7] = 64 },
			"QP 1":               func(p *hw.Packet) { p.Peer.QP = 1 },
			"a short SMP":        func(p *hw.Packet) { p.MAD = p.MAD[:100] },
			"a long MAD without RMPP": func(p *hw.Packet) {
				*p = byLID(1, mad.ClassSA, mad.GetTableResp, 0x11, 0)
				p.MAD = append(p.MAD, 0)
			},
		} {
			bad := good()
			spoil(&bad)
			if r.Send([]hw.Packet{bad, good()}) == nil {
				t.Errorf("%s was accepted", what)
			}
			expect(t, "responses after "+what, len(r.collect(0)), 1)
		}
		unwanted := good()
		unwanted.Timeout = 0
		expect(t, "answered without a timeout", r.ask(unwanted) != nil, false)
	})
}

func TestLIDRoutingFollowsTheTables(t *testing.T) {
	withRig(t, sim.Options{}, func(t *testing.T, r *rig) {
		reaches := func(class mad.Class, attr mad.Attr) bool {
			return r.ask(byLID(lidOf(remote), class, mad.Get, attr, 0)) != nil
		}
		expect(t, "an SMP when cold", reaches(mad.ClassLIDRouted, mad.AttrNodeInfo), false)
		r.route()
		expect(t, "an SMP in Init", reaches(mad.ClassLIDRouted, mad.AttrNodeInfo), true)
		expect(t, "a GMP in Init", reaches(mad.ClassPerformance, 1), false)
		r.bringUp()
		expect(t, "a GMP when Active", reaches(mad.ClassPerformance, 1), true)

		probe := sim.Probe{LID: lidOf(remote), PKey: 0xffff}
		want := sim.Delivery{Receivers: []end{at(remote, 1)}, Path: []end{at(near, 2), at(far, 3), at(remote, 1)}}
		expect(t, "trace", cmp.Diff(want, r.Trace(at(local, 1), probe)), "")

		looped := false
		r.OnTableWrite(func(int32, mad.Attr, uint32) { looped = r.Trace(at(local, 1), probe).Looped })
		r.mustSet(far, mad.AttrLFT, 0, block{0xff, 3, 3, 0, 3, 4})
		expect(t, "the hook saw a loop", looped, true)
		expect(t, "an SMP in a loop", reaches(mad.ClassLIDRouted, mad.AttrNodeInfo), false)
		r.route()
		r.editSwitch(far, func(s *mad.SwitchInfo) { s.SetLinearTop(4) })
		expect(t, "an SMP above the top", reaches(mad.ClassLIDRouted, mad.AttrNodeInfo), false)
		expect(t, "LFT", string(r.LFT(far)[:6]), "\xff\x03\x03\x00\x03\xff")
	})
}

func TestPartitionsAndLanesGovernTraffic(t *testing.T) {
	withRig(t, sim.Options{}, func(t *testing.T, r *rig) {
		r.bringUp()
		check := func(what string, key uint16, sl uint8, want bool) {
			t.Helper()
			d := r.Trace(at(local, 1), sim.Probe{LID: lidOf(remote), PKey: key, SL: sl})
			expect(t, what, len(d.Receivers) == 1, want)
		}
		r.mustSet(remote, mad.AttrPKeyTable, 0, words(0xffff, 0x0010))
		check("full to limited", 0x8010, 0, true)
		check("limited to limited", 0x0010, 0, false)
		check("another partition", 0x8020, 0, false)

		r.mustEditPort(at(near, 2), func(p *mad.PortInfo) { p.SetEnforcement(true, false) })
		check("inbound, not in the table", 0x8010, 0, false)
		r.mustSet(near, mad.AttrPKeyTable, 2<<16, words(0xffff, 0x0010))
		check("inbound, claiming full membership", 0x8010, 0, false)
		r.mustSet(near, mad.AttrPKeyTable, 2<<16, words(0xffff, 0x8010))
		check("inbound, in the table", 0x8010, 0, true)
		r.mustEditPort(at(far, 1), func(p *mad.PortInfo) { p.SetEnforcement(false, true) })
		check("outbound, not in the table", 0x8010, 0, false)

		r.mustSet(near, mad.AttrSLToVL, 2<<8|3, block{0x0f, 0x78})
		for sl, want := range []bool{true, false, true, false} {
			check("an SL mapped to VL 0, 15, 7 or 8", 0xffff, uint8(sl), want)
		}
		r.mustSet(near, mad.AttrSLToVL, 0x30000, block{})
		check("after a Set for all ports", 0xffff, 1, true)
	})
}

func TestMulticastFollowsTheTables(t *testing.T) {
	withRig(t, sim.Options{}, func(t *testing.T, r *rig) {
		r.bringUp()
		trace := func() sim.Delivery { return r.Trace(at(local, 1), sim.Probe{LID: 0xc001, PKey: 0xffff}) }
		r.mustSet(near, mad.AttrMFT, 0, words(0, 1<<1|1<<2|1<<3))
		r.mustSet(far, mad.AttrMFT, 0, words(0, 1<<1|1<<3))
		expect(t, "delivery", cmp.Diff(sim.Delivery{Receivers: []end{at(manager, 1), at(remote, 1)}}, trace()), "")
		r.editSwitch(far, func(s *mad.SwitchInfo) { s.SetMulticastTop(0xc000) })
		expect(t, "receivers above MulticastFDBTop", len(trace().Receivers), 1)
		r.editSwitch(far, func(s *mad.SwitchInfo) { s.SetMulticastTop(0xc001) })
		r.mustSet(far, mad.AttrMFT, 0, words(0, 1<<1|1<<3|1<<4))
		expect(t, "looped over parallel cables", trace().Looped, true)
	})
}

func TestRequestsReachTheManager(t *testing.T) {
	withRig(t, sim.Options{}, func(t *testing.T, r *rig) {
		r.bringUp()
		host, bystander := listen(t, r.Attach, remote), listen(t, r.Attach, manager)
		query := directed("\x01\x03\x01", mad.Get, mad.AttrSMInfo, 0)
		expect(t, "status with no manager", host.ask(query).Status(), mad.StatusUnsupportedAttr)
		must(t, r.SetIsSM(true))
		expect(t, "a second manager is refused", bystander.SetIsSM(true) != nil, true)
		r.collect(0)

		must(t, host.Send([]hw.Packet{query}))
		request := r.collect(0)[0]
		expect(t, "hop pointer", request.MAD.HopPointer(), 4)
		request.MAD.Respond(0)
		must(t, r.Send([]hw.Packet{request}))
		expect(t, "SMInfo responses", len(host.collect(0)), 1)

		r.mustSet(manager, mad.AttrPKeyTable, 0, words(0x8001, 0xffff))
		r.mustSet(remote, mad.AttrPKeyTable, 0, words(0x7fff))
		table := byLID(lidOf(manager), mad.ClassSA, mad.GetTable, 0x11, 0)
		table.Peer.SL, table.Peer.GRH.Present = 2, true
		must(t, host.Send([]hw.Packet{table}))
		request = r.collect(0)[0]
		gid := [16]byte{0xfe, 0x80, 14: 5, 15: 1}
		expect(t, "source", request.Peer, hw.Address{LID: 5, QP: 1, SL: 2, PKeyIndex: 1, GRH: hw.GRH{Present: true, GID: gid}})
		request.MAD.Respond(0)
		request.MAD[26] = 1
		request.MAD = append(request.MAD, bytes.Repeat([]byte{7}, 5000)...)
		must(t, r.Send([]hw.Packet{request}))
		expect(t, "the table arrives whole", bytes.Equal(host.collect(0)[0].MAD, request.MAD), true)
		request.Peer.PKeyIndex = 0
		must(t, r.Send([]hw.Packet{request}))
		expect(t, "replies in the wrong partition", len(host.collect(0)), 0)
		expect(t, "packets for the bystander", len(bystander.collect(0)), 0)
		expect(t, "queries counted", r.Counts()[sim.Kind{Method: mad.GetTable, Attr: 0x11}], 1)

		must(t, r.station.Close())
		expect(t, "IsSM after Close", r.PortInfo(at(manager, 1)).Has(mad.CapIsSM), false)
	})
}

func TestRawTransportKeepsTransactionIDs(t *testing.T) {
	withRig(t, sim.Options{}, func(t *testing.T, r *rig) {
		raw := listen(t, r.AttachRaw, local)
		p := directed("\x01", mad.Get, mad.AttrNodeInfo, 0)
		p.MAD.SetTID(0xabcd << 40)
		p.Timeout = 0
		expect(t, "TID", raw.ask(p).TID(), 0xabcd<<40)
		r.get(local, mad.AttrSMInfo, 0)
		expect(t, "requests without IsSM", len(raw.collect(0)), 1)
	})
}

func TestTrapsRepeatUntilRepressed(t *testing.T) {
	for number, cause := range map[uint16]func(*rig){
		mad.TrapLinkState:   func(r *rig) { r.Cut(at(remote, 1)) },
		mad.TrapLocalChange: func(r *rig) { r.SetDescription(far, "renamed") },
		mad.TrapBadMKey:     func(r *rig) { r.set(far, mad.AttrLFT, 0, block{}) },
	} {
		withRig(t, sim.Options{}, func(t *testing.T, r *rig) {
			must(t, r.SetIsSM(true))
			r.route()
			r.mustEditPort(at(far, 0), func(p *mad.PortInfo) { p.SetMKey(9) })
			cause(r)
			traps := r.collect(3 * time.Second)
			if len(traps) < 3 {
				t.Fatalf("trap %d came %d times in 3 s", number, len(traps))
			}
			trap := traps[0]
			expect(t, "number", (*mad.Notice)(trap.MAD.Data()).Number(), number)
			expect(t, "source", trap.Peer.LID, lidOf(far))
			trap.MAD.Respond(0)
			must(t, r.Send([]hw.Packet{trap}))
			expect(t, "traps after a repress without the key", len(r.collect(time.Second)), 1)
			trap.MAD.SetMKey(9)
			must(t, r.Send([]hw.Packet{trap}))
			expect(t, "traps after the repress", len(r.collect(time.Minute)), 0)
		})
	}
}

// burst sends numbered Gets at once, and returns the numbers of the responses in order.
func (r *rig) burst(node int32, count int) (answered []uint32) {
	var packets []hw.Packet
	for i := range count {
		packets = append(packets, directed(routes[node], mad.Get, mad.AttrNodeInfo, uint32(i)))
	}
	must(r.t, r.Send(packets))
	for _, p := range r.collect(time.Second) {
		answered = append(answered, p.MAD.Modifier())
	}
	return answered
}

func TestSmallQueuesDropBursts(t *testing.T) {
	withRig(t, sim.Options{}, func(t *testing.T, r *rig) {
		r.SetConditions(sim.Conditions{ServiceTime: 100 * time.Microsecond, QueueDepth: 2})
		expect(t, "answered by a slow switch", len(r.burst(far, 10)), 3)
		r.SetConditions(sim.Conditions{ForwardTime: 100 * time.Microsecond, QueueDepth: 4})
		expect(t, "answered behind a slow switch", len(r.burst(local, 10)) <= 5, true)
		expect(t, "answered one at a time", len(r.burst(remote, 1)), 1)
	})
}

func TestDelaysAddUp(t *testing.T) {
	options := sim.Options{
		Conditions: sim.Conditions{Latency: time.Millisecond, ServiceTime: 100, ForwardTime: 10},
		Device:     func(_ int32, d *sim.Device) { d.ExtraServiceTime = 1 },
	}
	withRig(t, options, func(t *testing.T, r *rig) {
		start := time.Now()
		must(t, r.Send([]hw.Packet{directed(routes[remote], mad.Get, mad.AttrNodeInfo, 0)}))
		<-r.inbox
		expect(t, "round trip", time.Since(start), 6*time.Millisecond+141)
	})
}

func TestBadLuckIsSeededAndKeepsOrder(t *testing.T) {
	run := func(seed uint64) (answered []uint32) {
		conditions := sim.Conditions{Jitter: time.Millisecond, Loss: 0.1, Duplication: 0.1}
		withRig(t, sim.Options{Seed: seed, Conditions: conditions}, func(_ *testing.T, r *rig) { answered = r.burst(remote, 1000) })
		return answered
	}
	answered := run(1)
	expect(t, "same seed, same fate", slices.Equal(answered, run(1)), true)
	expect(t, "other seed, same fate", slices.Equal(answered, run(2)), false)
	expect(t, "in order", slices.IsSorted(answered), true)
	total := len(answered)
	if distinct := len(slices.Compact(answered)); distinct < 760 || distinct > 880 || total-distinct < 100 {
		t.Errorf("of 1000 requests %d were answered, with %d duplicates", distinct, total-distinct)
	}
}

func TestFaults(t *testing.T) {
	withRig(t, sim.Options{}, func(t *testing.T, r *rig) {
		dropResponses := func(e end, m mad.MAD) bool { return e == at(far, 3) && m.Method() == mad.GetResp }
		for what, fault := range map[string][2]func(){
			"cut":       {func() { r.Cut(at(near, 3)) }, func() { r.Restore(at(far, 3)) }},
			"power":     {func() { r.PowerOff(far) }, func() { r.PowerOn(far) }},
			"silence":   {func() { r.SetSilent(far, true) }, func() { r.SetSilent(far, false) }},
			"loss":      {func() { r.SetLoss(at(near, 3), 1) }, func() { r.SetLoss(at(near, 3), 0) }},
			"filter":    {func() { r.Filter(dropResponses) }, func() { r.Filter(nil) }},
			"recabling": {func() { r.Connect(at(far, 3), at(near, 5)) }, func() { r.Connect(at(near, 3), at(far, 3)) }},
		} {
			fault[0]()
			expect(t, "answers during "+what, len(r.burst(far, 1)), 0)
			fault[1]()
			expect(t, "answers after "+what, len(r.burst(far, 1)), 1)
		}
		r.Filter(func(end, mad.MAD) bool { r.Cut(at(far, 3)); return false })
		expect(t, "answers when a hook cuts the way back", len(r.burst(remote, 1)), 0)
		expect(t, "the cut cable is in the topology", r.Topology().Port(at(near, 3)).Linked(), false)
	})
}

func TestLocalPortGoesAway(t *testing.T) {
	withRig(t, sim.Options{}, func(t *testing.T, r *rig) {
		r.PowerOff(manager)
		_, receiving := r.Receive(make([]hw.Packet, 1))
		_, attaching := r.Attach(at(manager, 1))
		for _, err := range []error{receiving, attaching, r.Send(nil), r.SetIsSM(true)} {
			expect(t, "gone", errors.Is(err, hw.ErrGone), true)
		}
		r.PowerOn(manager)
		r.station = listen(t, r.Attach, manager)
		expect(t, "answers", len(r.burst(far, 1)), 1)
		must(t, r.station.Close())
		expect(t, "closed", errors.Is(r.Send(nil), hw.ErrClosed), true)
	})
}

func TestCountersSaturateAndReset(t *testing.T) {
	withRig(t, sim.Options{}, func(t *testing.T, r *rig) {
		r.bringUp()
		counters := func(method mad.Method, attr mad.Attr, selected uint16) []byte {
			p := byLID(lidOf(far), mad.ClassPerformance, method, attr, 0)
			p.MAD[65] = 4
			be.PutUint16(p.MAD[66:], selected)
			return r.ask(p)[64:]
		}
		for name, n := range map[string]uint64{"SymbolErrorCounter": 1 << 20, "LocalLinkIntegrityErrors": 3, "PortXmitData": 1 << 40} {
			must(t, r.AddToCounter(at(far, 4), name, n))
		}
		r.Cut(at(near, 4))
		want := block{1: 4, 4: 0xff, 0xff, 7: 1, 19: 0x30, 24: 0xff, 0xff, 0xff, 0xff}
		expect(t, "PortCounters", block(counters(mad.Get, 0x12, 0)), want)
		counters(mad.Set, 0x12, 1|1<<12)
		expect(t, "after a reset of two", block(counters(mad.Get, 0x12, 0)), block{1: 4, 7: 1, 19: 0x30})
		expect(t, "extended PortXmitData", be.Uint64(counters(mad.Get, 0x1d, 0)[8:]), 1<<40)
		expect(t, "an unknown counter is refused", r.AddToCounter(at(far, 4), "Nonsense", 1) != nil, true)
	})
}
