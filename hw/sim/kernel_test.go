package sim_test

import (
	"testing"
	"time"

	"github.com/weft-sm/weft/hw"
	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/hw/sim"
)

var newKernel = sim.Options{KernelWindow: true}

// sendMany sends copies of a request, each with its own transaction ID.
func (s *station) sendMany(count int, request func() hw.Packet) {
	for tid := range uint64(count) {
		p := request()
		p.MAD.SetTID(1000 + tid)
		must(s.t, s.Send([]hw.Packet{p}))
	}
}

func nodeInfoOf(node int32) func() hw.Packet {
	return func() hw.Packet { return directed(routes[node], mad.Get, mad.AttrNodeInfo, 0) }
}

func TestTheKernelHoldsRequestsBackPastItsWindow(t *testing.T) {
	for name, c := range map[string]struct {
		options    sim.Options
		unanswered int
		next       func() hw.Packet
		held       bool
	}{
		"with room":          {newKernel, 127, nodeInfoOf(near), false},
		"without":            {newKernel, 128, nodeInfoOf(near), true},
		"on an older kernel": {sim.Options{}, 500, nodeInfoOf(near), false},
		"of another class":   {newKernel, 128, func() hw.Packet { return byLID(lidOf(near), mad.ClassLIDRouted, mad.Get, mad.AttrNodeInfo, 0) }, false},
	} {
		t.Run(name, func(t *testing.T) {
			withRig(t, c.options, func(t *testing.T, r *rig) {
				r.route()
				r.SetSilent(remote, true)
				r.sendMany(c.unanswered, nodeInfoOf(remote))
				expect(t, "held back", r.ask(c.next()) == nil, c.held)
				// Its own timeout begins only once it is sent.
				expect(t, "answered once the others have timed out", len(r.collect(time.Second)) == 1, c.held)
			})
		})
	}
}

func TestAnAnswerMakesRoomInTheKernelsWindow(t *testing.T) {
	withRig(t, sim.Options{KernelWindow: true, Conditions: sim.Conditions{Latency: time.Millisecond}}, func(t *testing.T, r *rig) {
		r.sendMany(300, nodeInfoOf(near))
		for _, want := range []int{128, 128, 44} {
			expect(t, "answers in one round trip", len(r.collect(2*time.Millisecond)), want)
		}
	})
}

func TestASendWithoutATimeoutOvertakesThoseHeldBack(t *testing.T) {
	withRig(t, newKernel, func(t *testing.T, r *rig) {
		r.SetSilent(remote, true)
		r.sendMany(200, nodeInfoOf(remote))
		set := directed(routes[local], mad.Set, mad.AttrPKeyTable, 0)
		*set.MAD.Data(), set.Timeout = words(0x8010), 0
		r.ask(set)
		expect(t, "the key", r.PKeys(endPort(local))[0], 0x8010)
	})
}

func TestTheKernelDropsLateAnswers(t *testing.T) {
	withRig(t, sim.Options{KernelWindow: true, Conditions: sim.Conditions{Latency: 300 * time.Millisecond}}, func(t *testing.T, r *rig) {
		r.sendMany(1, nodeInfoOf(far))
		expect(t, "answers after the timeout", len(r.collect(2*time.Second)), 0)
		// The timeout of an answered request does not end a later one with the same ID.
		for range 2 {
			r.sendMany(1, nodeInfoOf(near))
			expect(t, "answers in time", len(r.collect(700*time.Millisecond)), 1)
		}
	})
}

func TestTheSAsWindowIsSmallerAndLeavesOutRMPP(t *testing.T) {
	withRig(t, newKernel, func(t *testing.T, r *rig) {
		r.bringUp()
		must(t, r.SetIsSM(true))
		r.collect(0)
		host := listen(t, r.Attach, remote)
		query := func() hw.Packet { return byLID(lidOf(manager), mad.ClassSA, mad.Get, 0x35, 0) }
		host.sendMany(20, query)
		long := query()
		long.MAD[26] = 0x01 // RMPP Active
		must(t, host.Send([]hw.Packet{long}))
		arrived := r.collect(0)
		expect(t, "queries", len(arrived), 16+1)
		arrived[16].MAD.Respond(0)
		must(t, r.Send(arrived[16:]))
		expect(t, "answers to the long one", len(host.collect(0)), 1)
	})
}
