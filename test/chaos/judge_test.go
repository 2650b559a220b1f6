package chaos_test

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/hw/topology"
	"github.com/weft-sm/weft/internal/telemetry/status"
	"github.com/weft-sm/weft/internal/testkit/daemontest"
	"github.com/weft-sm/weft/internal/testkit/judge"
)

// patience is how long a fabric may take to converge: two budgets for a silent manager, and some sweeps.
const patience = 2 * time.Minute

// checkForLoops fails the test if traffic can now circle through a switch that was just written.
func (w *world) checkForLoops(node int32, attr mad.Attr, modifier uint32) {
	s := judge.Read(w.Fabric.Fabric)
	if err := cmp.Or(s.ForwardingLoop(node), s.MulticastLoop([]uint16{mad.FirstMulticastLID, mad.FirstMulticastLID + 1})); err != nil && !w.t.Failed() {
		w.note("LOOP")
		w.t.Errorf("after a Set of %s(%#x) on %s, %v", attr, modifier, w.name(topology.End{Node: node}), err)
	}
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
}

func (w *world) judge() error {
	master, err := w.soleMaster()
	if err != nil {
		return err
	}
	if slices.ContainsFunc(master.Status.Faults(), func(f status.Fault) bool { return f.Kind == "pkey_kept" }) {
		w.command(master, (*daemontest.Daemon).Reload) // it took over before the last one had applied the file
	}
	if !master.Status.State().Up {
		return fmt.Errorf("the master does not report the subnet up: %v", master.Status.Faults())
	}
	s := judge.Read(w.Fabric.Fabric)
	err = cmp.Or(s.Up(master.at), s.CreditLoop(nil, nil, nil), w.fleet.Audit(nil))
	for _, host := range w.hosts {
		err = cmp.Or(err, s.Keys(host, append([]uint16{0xffff}, w.keys[host]...)))
	}
	return err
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
