package simulation

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/weft-sm/weft/hw"
	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/internal/process"
	"github.com/weft-sm/weft/internal/state/statedir"
)

const (
	storms         = 2
	faultsInAStorm = 12
	// recabling is the least time for which a link is down when people move its cable.
	recabling = 2 * time.Second
)

// A fault does some harm. It returns how to undo that, or nil if there is nothing to undo.
type fault func(*world) (repair func())

var faults = []fault{
	cut, cut, cut, swapCables, swapCables, rebootSwitch, rebootSwitch, rebootHost, powerOff, silence, hangAgent, weather, weather, lossyCable,
	writeBehindItsBack, reload, reload, tearPolicy, staleManager, panicActor, panicActor, killManager, stopManager, operate,
	rekey,
	troubleEtcd, troubleEtcd, troubleEtcd, restoreEtcd,
	retrain, drain, changeEngine,
	disablePort, disablePort,
	runJob, runJob, runJob,
}

// pauses end within a sweep, between its retries, or after it.
var pauses = []time.Duration{time.Millisecond, 10 * time.Millisecond, 10 * time.Millisecond, 100 * time.Millisecond, time.Second, 5 * time.Second}

// cause waits a little, may undo an earlier fault, and causes the one with a number.
func (w *world) cause(number int) {
	if w.Err != nil || w.Only != nil && !slices.Contains(w.Only, number) {
		return
	}
	w.random, w.Faults = rand.New(rand.NewPCG(w.Seed, uint64(1+number))), append(w.Faults, number)
	pause := func() time.Duration { return time.Duration(w.random.Int64N(int64(pick(w, pauses)))) }
	first, second, undone := pause(), pause(), w.random.IntN(5)
	w.callTenants(number)
	w.stirGuests(number)
	w.pass(first)
	if undone < len(w.repairs) && w.Err == nil {
		repair := w.repairs[undone]
		w.repairs = slices.Delete(w.repairs, undone, undone+1)
		repair()
		w.pass(second)
	}
	if w.Err != nil {
		return
	}
	if repair := pick(w, faults)(w); repair != nil {
		w.repairs = append(w.repairs, repair)
	}
}

// change makes a change that no manager can know of at once.
func (w *world) change(do func(), format string, args ...any) {
	w.note(format, args...)
	w.disturb()
	do()
}

// undoable makes a change now, and returns its repair.
func (w *world) undoable(set func(broken bool), what, undo string) func() {
	w.change(func() { set(true) }, "%s", what)
	return func() { w.change(func() { set(false) }, "%s", undo) }
}

func cut(w *world) func() {
	cable := pick(w, w.cables)
	if w.moved[cable] {
		return nil
	}
	return w.undoable(func(broken bool) {
		if w.moved[cable] = broken; broken {
			w.Cut(cable)
		} else {
			w.Restore(cable)
		}
	}, "cut "+w.name(cable), "restore "+w.name(cable))
}

// swapCables exchanges the far ends of two cables of a kind, mostly at the pace of people. At once,
// it can misdirect a Set that was already on its way, which the manager must then find and undo.
func swapCables(w *world) func() {
	a := pick(w, w.cables)
	kinds := func(e end) [2]mad.NodeType {
		return [2]mad.NodeType{w.design.Nodes[e.Node].Type, w.design.Nodes[w.design.Port(e).Peer.Node].Type}
	}
	b, atOnce := pick(w, slices.DeleteFunc(slices.Clone(w.cables), func(e end) bool { return e == a || kinds(e) != kinds(a) })), w.random.IntN(2) == 0
	if w.moved[a] || w.moved[b] {
		return nil
	}
	lay := func(farOfA, farOfB end, atOnce bool) {
		if !atOnce {
			w.change(func() { w.Cut(a); w.Cut(b) }, "unplug %s and %s", w.name(a), w.name(b))
			w.pass(recabling)
		}
		if atOnce {
			w.routesSpoiled, w.misdirectsUntil = true, w.scheduler.now+recabling
		}
		w.change(func() { w.Connect(a, farOfA); w.Connect(b, farOfB) },
			"cable %s to %s and %s to %s", w.name(a), w.name(farOfA), w.name(b), w.name(farOfB))
	}
	w.moved[a], w.moved[b] = true, true
	lay(w.design.Port(b).Peer, w.design.Port(a).Peer, atOnce)
	return func() {
		lay(w.design.Port(a).Peer, w.design.Port(b).Peer, false)
		w.moved[a], w.moved[b] = false, false
	}
}

func rebootSwitch(w *world) func() {
	node := pick(w, w.switches)
	w.change(func() { w.Reboot(node) }, "reboot %s", w.name(end{Node: node}))
	return nil
}

// rebootHost leaves a manager at that host running, as when only its adapter is reset.
func rebootHost(w *world) func() {
	host := pick(w, w.hosts)
	w.change(func() { w.Reboot(host.Node) }, "reboot %s", w.name(host))
	for _, m := range w.managers {
		if m.at == host && m.daemon != nil {
			m.port.fail(hw.ErrGone)
		}
	}
	return nil
}

func powerOff(w *world) func() {
	e := end{Node: pick(w, w.switches)}
	return w.undoable(func(off bool) {
		if off {
			w.PowerOff(e.Node)
		} else {
			w.PowerOn(e.Node)
		}
	}, "power off "+w.name(e), "power on "+w.name(e))
}

func silence(w *world) func() {
	e := end{Node: int32(w.random.IntN(len(w.design.Nodes)))}
	w.treeMayLag = w.treeMayLag || slices.Contains(w.switches, e.Node)
	return w.undoable(func(silent bool) { w.SetSilent(e.Node, silent) }, "silence "+w.name(e), "wake "+w.name(e))
}

// hangAgent makes a node ignore the Sets of one attribute.
func hangAgent(w *world) func() {
	e, attr := end{Node: pick(w, w.switches)}, pick(w, []mad.Attr{mad.AttrLFT, mad.AttrLFT, mad.AttrMFT, mad.AttrPKeyTable, mad.AttrPortInfo})
	if attr == mad.AttrPKeyTable && w.random.IntN(2) == 0 {
		e = pick(w, w.hosts)
	}
	w.treeMayLag = w.treeMayLag || attr == mad.AttrMFT
	return w.undoable(func(hung bool) {
		if w.deaf[e.Node] = 0; hung {
			w.deaf[e.Node] = attr
		}
	}, fmt.Sprintf("%s ignores Sets of %s", w.name(e), attr), w.name(e)+" takes Sets again")
}

func weather(w *world) func() {
	c := fairWeather
	c.Loss, c.Duplication = pick(w, []float64{0, 0.02, 0.1, 0.3}), pick(w, []float64{0, 0.2})
	c.Jitter = pick(w, []time.Duration{0, time.Millisecond, 30 * time.Millisecond})
	c.ServiceTime, c.QueueDepth = pick(w, []time.Duration{c.ServiceTime, 2 * time.Millisecond}), w.random.IntN(3)
	w.treeMayLag = w.treeMayLag || c.Loss > 0 || c.QueueDepth > 0
	return w.undoable(func(foul bool) {
		if w.SetConditions(fairWeather); foul {
			w.SetConditions(c)
		}
	}, fmt.Sprintf("conditions %+v", c), "fair weather")
}

func lossyCable(w *world) func() {
	cable := pick(w, w.cables)
	w.treeMayLag = true
	return w.undoable(func(lossy bool) {
		if w.SetLoss(cable, 0); lossy {
			w.SetLoss(cable, 0.5)
		}
	}, "lose half at "+w.name(cable), "lose nothing at "+w.name(cable))
}

// writeBehindItsBack changes a few entries of a table, as a careless tool would.
func writeBehindItsBack(w *world) func() {
	e, attr := end{Node: pick(w, w.switches)}, pick(w, []mad.Attr{mad.AttrLFT, mad.AttrLFT, mad.AttrMFT, mad.AttrPKeyTable})
	if attr == mad.AttrPKeyTable {
		e = pick(w, w.hosts)
	}
	data := *w.Read(e, attr, 0)
	for range 4 {
		switch value := byte(w.random.IntN(len(w.design.Nodes[e.Node].Ports))); attr {
		case mad.AttrLFT:
			data[1+w.random.IntN(16)] = value
		case mad.AttrMFT:
			data[1+2*w.random.IntN(4)] ^= 1 << (value % 8)
		default:
			data[62], data[63] = 0x80, 0x10
		}
	}
	w.foreignWrite = true
	w.routesSpoiled, w.keysSpoiled = w.routesSpoiled || attr != mad.AttrPKeyTable, w.keysSpoiled || attr == mad.AttrPKeyTable
	w.change(func() { w.Write(e, attr, 0, data) }, "write the %s of %s", attr, w.name(e))
	return nil
}

func reload(w *world) func() {
	w.note("reload new partitions")
	w.distribute(w.newPolicy())
	return nil
}

func (w *world) distribute(p *partitions) {
	w.allow(p)
	for _, m := range w.managers {
		w.save(m, p)
		w.reload(m)
	}
}

// tearPolicy has a manager read a new file that is only partly written.
func tearPolicy(w *world) func() {
	m, whole := pick(w, w.managers), w.newPolicy()
	length := w.random.IntN(len(whole.text))
	w.note("the manager at %s reads a file that ends in %q", w.name(m.at), whole.text[max(length-30, 0):length])
	w.save(m, &partitions{text: whole.text[:length], keys: whole.keys, torn: true})
	w.reload(m)
	return func() {
		w.note("reload the whole file")
		w.distribute(w.policies[len(w.policies)-1])
		w.start(m)
	}
}

// staleManager restarts a manager with an older partition file, or on a new host with none.
func staleManager(w *world) func() {
	m, old := pick(w, w.managers), pick(w, w.policies)
	w.kill(m)
	if w.everUp && w.random.IntN(2) == 0 {
		w.loseTenants()
		old, m.state = nil, withMKeysOf(m.state, statedir.Memory())
	}
	w.note("the manager at %s has an old partition file, or none: %t", w.name(m.at), old == nil)
	w.save(m, old)
	w.start(m)
	return nil
}

func operate(w *world) func() {
	m, command := pick(w, w.managers), pick(w, []string{"reroute", "resweep", "rebalance"})
	w.note("%s at %s", command, w.name(m.at))
	w.command(m, func(d process.Manager, ctx context.Context) error {
		switch command {
		case "reroute":
			return d.Reroute(ctx)
		case "rebalance":
			return d.Rebalance(ctx)
		}
		return d.Resweep(ctx, false)
	})
	return nil
}

func panicActor(w *world) func() {
	m, node := pick(w, w.managers), &w.design.Nodes[pick(w, w.switches)]
	kind := pick(w, []string{"sweeper", "switch", "switch", "madio", "election", "sa", "multicast", "followup"})
	if m.daemon != nil {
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
	w.note("stop the manager at %s", w.name(m.at))
	w.command(m, process.Manager.Resign)
	w.pass(pick(w, []time.Duration{time.Millisecond, 100 * time.Millisecond}))
	w.kill(m)
	return func() { w.start(m) }
}
