package chaos_test

import (
	"context"
	"slices"
	"time"

	"github.com/weft-sm/weft/hw/sim"
	"github.com/weft-sm/weft/internal/testkit/daemontest"
)

// fairWeather makes sweeps last long enough for the next fault to strike in the middle of one.
var fairWeather = sim.Conditions{Latency: 20 * time.Microsecond, ServiceTime: 50 * time.Microsecond}

// A fault does some harm. It returns how to undo that, or nil if there is nothing to undo.
type fault func(*world) (repair func())

var (
	// wear holds the faults that restart nothing in a manager.
	wear   = []fault{cut, cut, cut, rebootSwitch, rebootHost, reload}
	faults = append([]fault{powerOff, silence, weather, weather, lossyCable, panicActor, panicActor, killManager, stopManager, operate}, wear...)
)

// pauses end within a sweep, between its retries, or after it.
var pauses = []time.Duration{time.Millisecond, 10 * time.Millisecond, 100 * time.Millisecond, time.Second, 5 * time.Second}

// storm causes a number of faults, and undoes some of them in between.
func (w *world) storm(count int, kinds []fault) {
	for range count {
		time.Sleep(time.Duration(w.random.Int64N(int64(pick(w, pauses)))))
		if i := w.random.IntN(5); i < len(w.repairs) {
			w.repairs[i]()
			w.repairs = slices.Delete(w.repairs, i, i+1)
			time.Sleep(time.Duration(w.random.Int64N(int64(pick(w, pauses)))))
		}
		if repair := pick(w, kinds)(w); repair != nil {
			w.repairs = append(w.repairs, repair)
		}
	}
}

func cut(w *world) func() {
	cable := pick(w, w.cables)
	w.note("cut %s", w.name(cable))
	w.Cut(cable)
	return func() {
		w.note("restore %s", w.name(cable))
		w.Restore(cable)
	}
}

func (w *world) reboot(node int32) func() {
	w.note("reboot %s", w.Design.Nodes[node].Description)
	w.Reboot(node)
	return nil
}

func rebootSwitch(w *world) func() { return w.reboot(pick(w, w.switches)) }

// rebootHost leaves a manager at that host running, as when only its adapter is reset.
func rebootHost(w *world) func() { return w.reboot(pick(w, w.hosts).Node) }

func powerOff(w *world) func() {
	node := pick(w, w.switches)
	w.note("power off %s", w.Design.Nodes[node].Description)
	w.PowerOff(node)
	return func() {
		w.note("power on %s", w.Design.Nodes[node].Description)
		w.PowerOn(node)
	}
}

func silence(w *world) func() {
	node := int32(w.random.IntN(len(w.Design.Nodes)))
	w.note("silence %s", w.Design.Nodes[node].Description)
	w.SetSilent(node, true)
	return func() {
		w.note("wake %s", w.Design.Nodes[node].Description)
		w.SetSilent(node, false)
	}
}

func weather(w *world) func() {
	c := fairWeather
	c.Loss, c.Duplication = pick(w, []float64{0, 0.02, 0.1, 0.3}), pick(w, []float64{0, 0.2})
	c.Jitter = pick(w, []time.Duration{0, time.Millisecond, 30 * time.Millisecond})
	c.ServiceTime, c.QueueDepth = pick(w, []time.Duration{c.ServiceTime, 2 * time.Millisecond}), w.random.IntN(3)
	w.note("conditions %+v", c)
	w.SetConditions(c)
	return func() {
		w.note("fair weather")
		w.SetConditions(fairWeather)
	}
}

func lossyCable(w *world) func() {
	cable := pick(w, w.cables)
	w.note("lose half at %s", w.name(cable))
	w.SetLoss(cable, 0.5)
	return func() {
		w.note("lose nothing at %s", w.name(cable))
		w.SetLoss(cable, 0)
	}
}

func reload(w *world) func() {
	w.note("reload new partitions")
	w.writePartitions()
	for _, m := range w.managers {
		w.command(m, (*daemontest.Daemon).Reload)
	}
	return nil
}

func operate(w *world) func() {
	m := pick(w, w.managers)
	if w.random.IntN(2) == 0 {
		w.note("reroute at %s", w.name(m.at))
		w.command(m, (*daemontest.Daemon).Reroute)
	} else {
		w.note("resweep at %s", w.name(m.at))
		w.command(m, func(d *daemontest.Daemon, ctx context.Context) error { return d.Resweep(ctx, false) })
	}
	return nil
}

func panicActor(w *world) func() {
	m, node := pick(w, w.managers), &w.Design.Nodes[pick(w, w.switches)]
	kind := pick(w, []string{"sweeper", "switch", "switch", "madio", "election", "sa", "multicast"})
	if m.running() {
		w.note("panic the %s actor at %s (a switch's is that of %s)", kind, w.name(m.at), node.Description)
		m.Crash(kind, node.GUID)
	}
	return nil
}

func killManager(w *world) func() {
	m := pick(w, w.managers)
	w.note("kill the manager at %s", w.name(m.at))
	w.kill(m)
	return func() { w.start(m) }
}

func stopManager(w *world) func() {
	m := pick(w, w.managers)
	if m.running() {
		w.note("stop the manager at %s", w.name(m.at))
		ctx, cancel := context.WithTimeout(m.alive, 5*time.Second)
		defer cancel()
		if err := m.Resign(ctx); err != nil {
			w.t.Error(err)
		}
		w.kill(m)
	}
	return func() { w.start(m) }
}
