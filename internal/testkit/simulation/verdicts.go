package simulation

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/internal/policy/partition"
	"github.com/weft-sm/weft/internal/telemetry/status"
	"github.com/weft-sm/weft/internal/testkit/judge"
)

const (
	// patience is how long a fabric may take to converge: two budgets for a silent manager, the
	// background check of all tables, and some sweeps.
	patience = 4 * time.Minute
	// mlids is how many a switch holds.
	mlids = 64
)

// someMLIDs are those that the hosts' groups use, and one that none does.
var someMLIDs = []uint16{mad.FirstMulticastLID, mad.FirstMulticastLID + 1, mad.FirstMulticastLID + 3, mad.FirstMulticastLID + mlids - 1}

// verdicts is what the judge has to remember.
type verdicts struct {
	// sets holds the transaction IDs of those that are unanswered.
	sets map[uint64]bool
	// written holds the switches that may forward otherwise since the last check.
	written map[int32]bool
	// The others say which kinds of table were written since then.
	unicastWritten, multicastWritten, keysWritten bool
	// disturbed is the last change that a manager has to find by polling.
	disturbed time.Time
	// foreignWrite means that there has been one since the last calm that only reading the tables shows.
	foreignWrite bool
	// A fault has itself broken what is spoiled, until the next calm.
	routesSpoiled, keysSpoiled bool
	// identified holds the node that last answered NodeInfo by each manager's directed routes. After a swap
	// of cables in no time, a Set that was checked before it may reach another until misdirectsUntil.
	identified      map[directedRoute]int32
	misdirectsUntil time.Duration
	// misaddressed holds the ports at which such a PortInfo has arrived.
	misaddressed []end
	// treeMayLag means that since then a switch may have missed its writes, or had them from two masters, and so hold another multicast tree.
	treeMayLag bool
	// allowed holds the policies that an operator has put in force since the last calm, and nil for none.
	allowed []*partitions
	// mixed means that ports may rightly have the keys of different policies: two managers have each
	// applied their own, or one has kept what it found in a fabric that was in pieces.
	mixed bool
	// sls holds the SL that each host would last have been given for each other.
	sls []uint8
	// everUp means that the fabric has had a policy.
	everUp bool
}

type directedRoute struct {
	sender uint32
	ports  string
}

func routeOf(m mad.MAD) directedRoute {
	return directedRoute{uint32(m.TID() >> 32), string(m.InitialPath())}
}

func (w *world) disturb() { w.disturbed = w.began.Add(w.scheduler.now) }

func (w *world) allow(p *partitions) {
	if !slices.Contains(w.allowed, p) {
		w.allowed = append(w.allowed, p)
	}
}

func (w *world) fail(err error) {
	if w.Err == nil && err != nil {
		w.note("WRONG: %v", err)
		w.Err = err
	}
}

// intercept drops the Sets that a node ignores.
func (w *world) intercept(at end, m mad.MAD) (drop bool) {
	return m.Class().IsSMP() && m.Method() == mad.Set && w.deaf[at.Node] == m.Attr()
}

// observe notes what a Set has changed, when the device answers it.
func (w *world) observe(from end, m mad.MAD) {
	if !m.Class().IsSMP() {
		return
	}
	if m.Method() == mad.Set {
		w.sets[m.TID()] = true
	}
	if m.Method() == mad.GetResp && m.Attr() > mad.AttrVirtualizationInfo {
		w.observeGuests(from, m, w.sets[m.TID()])
	}
	if m.Method() == mad.GetResp && m.Attr() == mad.AttrNodeInfo && m.Class() == mad.ClassDirected {
		w.identified[routeOf(m)] = from.Node
	}
	if m.Method() != mad.GetResp || !w.sets[m.TID()] {
		return
	}
	delete(w.sets, m.TID())
	if w.TraceSets {
		w.log("   ", fmt.Sprintf("Set %s(%#x) at %s from %d: %x", m.Attr(), m.Modifier(), w.name(from), m.TID()>>32, m.Data()[:44]))
	}
	active := m.Attr() == mad.AttrPortInfo && (*mad.PortInfo)(m.Data()).State() == mad.Active
	if w.design.Nodes[from.Node].Type == mad.Switch && (active || m.Attr() == mad.AttrLFT || m.Attr() == mad.AttrSwitchInfo || m.Attr() == mad.AttrSLToVL) {
		w.written[from.Node], w.unicastWritten = true, true
	}
	active = active || m.Attr() == mad.AttrVPortInfo
	w.multicastWritten = w.multicastWritten || active || m.Attr() == mad.AttrMFT || m.Attr() == mad.AttrSwitchInfo
	keys := m.Attr() == mad.AttrPKeyTable || m.Attr() == mad.AttrVPortPKeyTable
	w.keysWritten = w.keysWritten || active || keys || m.Attr() == mad.AttrLFT
	if w.scheduler.now < w.misdirectsUntil {
		meant, checked := w.identified[routeOf(m)]
		misdirected := checked && meant != from.Node
		w.keysSpoiled = w.keysSpoiled || misdirected && keys
		if misdirected && m.Attr() == mad.AttrPortInfo {
			w.misaddressed = append(w.misaddressed, from)
		}
	}
}

// watch is called after every piece of work, and reports whether all is still well.
func (w *world) watch() bool {
	w.learnSLs()
	w.watchCalls()
	if w.unicastWritten || w.multicastWritten || w.keysWritten {
		w.watchWrites()
	}
	for _, m := range w.managers {
		if m.daemon != nil {
			w.watchManager(m)
		}
	}
	return w.Err == nil
}

// watchWrites checks what must hold after every write.
func (w *world) watchWrites() {
	s := judge.Read(w.Fabric)
	if w.unicastWritten && !w.routesSpoiled {
		for _, node := range slices.Sorted(maps.Keys(w.written)) {
			w.fail(s.ForwardingLoop(node))
		}
	}
	switch {
	case w.routesSpoiled:
	case !w.treeMayLag && (w.unicastWritten || w.multicastWritten):
		w.fail(s.CreditLoop(nil, w.slOf(), someMLIDs))
	case w.unicastWritten:
		w.fail(s.CreditLoop(nil, w.slOf(), nil))
	}
	if w.multicastWritten && !w.routesSpoiled {
		w.fail(s.MulticastLoop(someMLIDs))
	}
	if w.keysWritten && !w.keysSpoiled {
		w.fail(s.Isolation(w.mayTalk))
		w.fail(w.judgeGuestIsolation(s))
	}
	clear(w.written)
	w.unicastWritten, w.multicastWritten, w.keysWritten = false, false, false
}

// keysOf returns a host's keys under a policy. The port of a manager that is master is a full default member.
func (w *world) keysOf(p *partitions, host end, master bool) []uint16 {
	if master {
		return append([]uint16{0xffff}, p.keys[host.Node][1:]...)
	}
	return p.keys[host.Node]
}

func (w *world) mayTalk(a, b end, key uint16) bool {
	isManager := func(host end) bool {
		return slices.ContainsFunc(w.managers, func(m *manager) bool { return m.at == host })
	}
	if key == partition.DefaultKey {
		return !w.closed || isManager(a) || isManager(b) || slices.Contains(w.allowed, nil)
	}
	if slices.Contains(tenantKeys, key) {
		return w.admitted[seat{a, key}] && w.admitted[seat{b, key}]
	}
	for _, p := range w.allowed {
		for _, q := range w.allowed {
			full := key | partition.Full
			if (p == q || w.mixed) && (p.gives(a, full) && (q.gives(b, key) || q.gives(b, full)) || p.gives(a, key) && q.gives(b, full)) {
				return true
			}
		}
	}
	return false
}

func (w *world) watchManager(m *manager) {
	select {
	case cause := <-m.Ended():
		w.fail(fmt.Errorf("the manager at %s gave up: %w", w.name(m.at), cause))
	default:
	}
	w.followFile(m)
	state := m.status.State()
	if state.SM != m.role {
		w.disturb()
		m.role, m.stoodBy = state.SM, m.stoodBy || state.SM == mad.SMStandby
		m.tookOver = state.Swept
		w.mixed = w.mixed || state.SM == mad.SMMaster && w.piecesLookAlike(m)
	}
	w.watchStaleMaster(m)
	// One that takes over a whole fabric sees how its policy differs. Any other may not.
	if state.SM == mad.SMMaster && state.Swept <= m.tookOver+1 && !slices.Contains(w.allowed, m.applies) &&
		(!m.stoodBy && m.applies != nil || len(w.repairs) > 0 || !w.allActive()) {
		w.allow(m.applies)
	}
	others := slices.ContainsFunc(w.managers, func(o *manager) bool { return o != m && o.daemon != nil && o.role == mad.SMMaster })
	w.foreignWrite = w.foreignWrite || others && state.SM == mad.SMMaster
	w.treeMayLag = w.treeMayLag || state.SM == mad.SMMaster && (others || m.missesASwitch())
	w.mixed = w.mixed || state.SM == mad.SMMaster && slices.ContainsFunc(w.managers, func(o *manager) bool {
		return o.daemon != nil && o.role == mad.SMMaster && (o.applies != m.applies || o != m && o.stoodBy)
	})
	if !state.Up || state.Phase != "" || state.Swept == m.judged {
		return
	}
	m.judged, w.everUp = state.Swept, true
	sweeps := m.status.Sweeps()
	last := sweeps[len(sweeps)-1]
	polled := last.Kind == "full" || strings.Contains(last.Cause, "sweep interval")
	readBack := strings.Contains(last.Cause, "asked for a sweep") || last.Cause == "start"
	if polled && !others && last.Start.After(w.disturbed) && (readBack || !w.foreignWrite) {
		if err := w.judgeUp(m); err != nil {
			w.fail(fmt.Errorf("the manager at %s reports the subnet up, but %w", w.name(m.at), err))
		}
	}
}

// piecesLookAlike reports whether the fabric is in pieces, and a manager's policy does not tell which of them is up to date.
func (w *world) piecesLookAlike(m *manager) bool {
	inFile := func(keys []uint16) []uint16 {
		return slices.Sorted(slices.Values(slices.DeleteFunc(slices.Clone(keys), func(key uint16) bool { return !slices.Contains(fileKeys, key&^partition.Full) })))
	}
	differs := func(host end) bool {
		return m.applies == nil || m.applies.torn || !slices.Equal(inFile(w.PKeys(host)), inFile(m.applies.keys[host.Node]))
	}
	pieces := judge.Read(w.Fabric).Pieces()
	return len(pieces) > 1 && !slices.ContainsFunc(pieces, func(hosts []end) bool { return !slices.ContainsFunc(hosts, differs) })
}

// missesASwitch reports whether one is silent in a snapshot that the judge has not seen yet.
func (m *manager) missesASwitch() bool {
	net := m.status.Subnet()
	if net == nil || net == m.searched {
		return false
	}
	m.searched = net
	for _, n := range net.Switches() {
		if n.Ports[0].Silent {
			return true
		}
	}
	return false
}

func (w *world) allActive() bool {
	return !slices.ContainsFunc(w.hosts, func(host end) bool { return w.PortInfo(host).State() != mad.Active })
}

// judgeUp returns why a master's subnet is not up.
func (w *world) judgeUp(m *manager) error {
	s := judge.Read(w.Fabric)
	ports := s.Subnet(m.at)
	if err := cmp.Or(s.Up(m.at), w.judgeDisabled(m, ports)); err != nil {
		return err
	}
	if err := s.CreditLoop(ports, w.slOf(), nil); err != nil || !m.appliesItsPolicy() {
		return err
	}
	for _, host := range ports {
		if host.Port != 0 {
			if err := s.Keys(host, w.withTenants(w.keysOf(m.applies, host, host == m.at), m, host), w.guestKeys()...); err != nil {
				return err
			}
		}
	}
	return nil
}

// appliesItsPolicy is false for a manager that has no whole policy, or says that it keeps other keys.
func (m *manager) appliesItsPolicy() bool {
	return m.applies != nil && !m.applies.torn && !slices.ContainsFunc(m.status.Faults(), func(f status.Fault) bool { return f.Kind == "pkey_kept" })
}

// calm undoes every fault, and fails the run unless the fabric converges and stays so.
func (w *world) calm() {
	if w.Err != nil {
		return
	}
	w.note("calm")
	for len(w.repairs) > 0 {
		repair := w.repairs[0]
		repair()
		w.repairs = w.repairs[1:]
	}
	latest, began := w.policies[len(w.policies)-1], time.Now()
	for good := 0; good < 2 && w.Err == nil; good++ {
		w.pass(3 * time.Second)
		w.clearStrayMKeys()
		if slices.ContainsFunc(w.managers, func(m *manager) bool {
			return m.daemon == nil || m.loaded != latest || m.applies != latest || !m.appliesItsPolicy() || !w.hasMKeys(m)
		}) {
			_ = w.enableAll() // a manager that is cut off cannot tell that etcd's records are its subnet's
			w.note("reload the latest partitions")
			w.distribute(latest)
			for _, m := range w.managers {
				w.start(m)
			}
			good = -1
		} else if err := cmp.Or(w.enableAll(), w.judgeCalm()); err != nil {
			if good = -1; time.Since(began) > patience {
				w.fail(fmt.Errorf("the fabric did not converge: %w", err))
			}
		}
		if time.Since(began) > 2*patience {
			w.fail(errors.New("no reload puts the policy in force"))
		}
	}
	w.rekeying, w.treeMayLag = false, false
	w.settleTenants()
	w.allowed, w.foreignWrite, w.routesSpoiled, w.keysSpoiled, w.mixed = []*partitions{latest}, false, false, false, false
}

func (w *world) judgeCalm() error {
	var master *manager
	for _, m := range w.managers {
		if m.role == mad.SMMaster && master == nil {
			master = m
		} else if m.role != mad.SMStandby {
			return fmt.Errorf("the manager at %s should be standby, but is %v", w.name(m.at), m.role)
		}
	}
	switch {
	case master == nil:
		return errors.New("there is no master")
	case !master.status.State().Up:
		return fmt.Errorf("the master does not report the subnet up: %v", master.status.Faults())
	}
	s := judge.Read(w.Fabric)
	members, err := w.fleet.Members()
	err = cmp.Or(w.judgeUp(master), err, s.MulticastLoop(someMLIDs), w.judgeTables(master), w.judgeFollowUp(), w.judgeMKeys(), w.judgeTenants(master), w.judgeGuests(s, master))
	for _, mlid := range slices.Sorted(maps.Keys(members)) {
		err = cmp.Or(err, s.Multicast(mlid, members[mlid]))
	}
	for _, node := range w.switches {
		err = cmp.Or(err, s.ForwardingLoop(node))
	}
	err = cmp.Or(err, judgeJobs(master))
	if err == nil {
		return s.CreditLoop(nil, w.slOf(), slices.Sorted(maps.Keys(members)))
	}
	return err
}

// judgeTables returns how a switch's LFT differs from what its master believes.
func (w *world) judgeTables(m *manager) error {
	net := m.status.Subnet()
	for _, node := range w.switches {
		e, _ := net.ByGUID(w.design.Nodes[node].Ports[0].GUID)
		for lid, port := range w.LFT(node) {
			if believed := net.Exit(e.Node, uint16(lid)); lid > 0 && port != believed {
				return fmt.Errorf("%s sends LID %d to port %d, and not to %d", w.name(end{Node: node}), lid, port, believed)
			}
		}
	}
	return nil
}
