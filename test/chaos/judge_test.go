package chaos_test

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/hw/sim"
	"github.com/weft-sm/weft/hw/topology"
	"github.com/weft-sm/weft/routing"
	"github.com/weft-sm/weft/routing/lft"
)

// patience is how long a fabric may take to converge: two budgets for a silent manager, and some sweeps.
const patience = 2 * time.Minute

// highestLID and highestMLID bound what these small fabrics use.
const highestLID, highestMLID = 127, mad.FirstMulticastLID + 7

// checkForLoops fails the test if traffic can now circle through a switch that was just written.
func (w *world) checkForLoops(node int32, attr mad.Attr, modifier uint32) {
	if w.t.Failed() {
		return
	}
	written := topology.End{Node: node}
	fail := func(lid uint16, path []topology.End) {
		var names []string
		for _, e := range path {
			names = append(names, w.name(e))
		}
		w.note("LOOP")
		w.t.Errorf("after a Set of %s(%#x) on %s, LID %#x loops %v", attr, modifier, w.name(written), lid, names)
	}
	for lid := uint16(1); lid <= highestLID && attr != mad.AttrMFT; lid++ {
		if d := w.Trace(written, sim.Probe{LID: lid, Management: true}); d.Looped {
			// A link that is not yet Active carries no traffic, and its switches' tables may be anything.
			back := slices.IndexFunc(d.Path, func(e topology.End) bool { return e.Node == node })
			if cycle := d.Path[:back+1]; back >= 0 && !slices.ContainsFunc(cycle, w.isIdle) {
				fail(lid, cycle)
				return
			}
		}
	}
	if attr == mad.AttrLFT || !w.converged.Load() {
		return // until groups exist, the MFTs hold what they held at power-on
	}
	for mlid := uint16(mad.FirstMulticastLID); mlid <= highestMLID; mlid++ {
		for _, host := range w.hosts {
			if w.Trace(host, sim.Probe{LID: mlid, PKey: 0xffff}).Looped {
				fail(mlid, []topology.End{host})
				w.noteMulticast(mlid)
				return
			}
		}
	}
}

func (w *world) noteMulticast(mlid uint16) {
	for _, node := range w.switches {
		at := topology.End{Node: node}
		top := (*mad.SwitchInfo)(w.Read(at, mad.AttrSwitchInfo, 0)).MulticastTop()
		w.note("%s has MulticastFDBTop %#x and ports %016b", w.name(at), top, binary.BigEndian.Uint16(w.Read(at, mad.AttrMFT, 0)[mlid%32*2:]))
	}
}

// isIdle reports whether the link into a port carries no traffic.
func (w *world) isIdle(e topology.End) bool {
	return w.PortInfo(w.Design.Port(e).Peer).State() != mad.Active || w.PortInfo(e).State() < mad.Armed
}

// calm undoes every fault, and fails the test unless the fabric converges and stays so.
func (w *world) calm() {
	w.note("calm")
	for _, repair := range w.repairs {
		repair()
	}
	w.repairs = nil
	began := time.Now()
	for good := 0; good < 3 && !w.t.Failed(); {
		time.Sleep(4 * time.Second)
		if err := w.judge(); err == nil {
			good++
		} else if good = 0; time.Since(began) > patience {
			w.t.Errorf("the fabric did not converge: %v", err)
		}
	}
	if w.t.Failed() {
		w.t.FailNow()
	}
	w.converged.Store(true)
}

func (w *world) judge() error {
	master, err := w.soleMaster()
	if err != nil {
		return err
	}
	if err := w.Audit(master.at); err != nil {
		return err
	}
	if !master.Status.State().Up {
		return fmt.Errorf("the master does not report the subnet up: %v", master.Status.Faults())
	}
	return errors.Join(w.judgeRoutes(master), w.judgeKeys(), w.fleet.Audit(nil))
}

func (w *world) soleMaster() (master *manager, err error) {
	for _, m := range w.managers {
		select {
		case cause := <-m.Ended():
			w.t.Errorf("the manager at %s gave up: %v", w.name(m.at), cause)
		default:
		}
		switch state := m.Status.State().SM; {
		case state == mad.SMMaster && master == nil:
			master = m
		case state != mad.SMStandby:
			return nil, fmt.Errorf("the manager at %s should be standby, but is %v", w.name(m.at), state)
		}
	}
	if master == nil {
		return nil, errors.New("there is no master")
	}
	return master, nil
}

// judgeRoutes verifies the tables that the switches really hold.
func (w *world) judgeRoutes(master *manager) error {
	now := w.Topology()
	now.Origin = master.at
	tables := make(routing.Tables, len(now.Nodes))
	for _, node := range w.switches {
		tables[node] = lft.New(w.LFT(node))
	}
	router, err := routing.NewRouter(routing.Options{Engines: []string{"minhop"}})
	if err != nil {
		return err
	}
	plan, err := router.Plan(now)
	if err != nil {
		return err
	}
	// This plan knows no SLs, so it cannot judge credit loops where the master's uses several lanes.
	oneLane := master.Status.Subnet().Plan.VLs() <= 1
	if v := plan.Verify(tables); v.BrokenHostRoutes+v.BrokenSMRoutes+v.ForwardingLoops > 0 || oneLane && v.CreditLoop {
		return fmt.Errorf("the installed routes fail: %+v", v)
	}
	return nil
}

func (w *world) judgeKeys() error {
	for _, host := range w.hosts {
		got := slices.DeleteFunc(w.PKeys(host), func(key uint16) bool { return key&0x7fff == 0 })
		want := append([]uint16{0xffff}, w.keys[host]...)
		slices.Sort(got)
		if slices.Sort(want); !slices.Equal(got, want) {
			return fmt.Errorf("%s has P_Keys %#x, and should have %#x", w.name(host), got, want)
		}
		// Switches enforce them too.
		for _, key := range w.keys[host] {
			for _, to := range w.hosts {
				if slices.Contains(w.keys[to], key|0x8000) && len(w.Trace(host, sim.Probe{LID: w.PortInfo(to).LID(), PKey: key}).Receivers) != 1 {
					return fmt.Errorf("%s does not reach %s with P_Key %#x; their switch ports have %#x and %#x", w.name(host), w.name(to), key,
						w.PKeys(w.Design.Port(host).Peer), w.PKeys(w.Design.Port(to).Peer))
				}
			}
		}
	}
	return nil
}
