package election

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/internal/madio/smp"
	"github.com/weft-sm/weft/internal/subnet"
)

// A reach is what became of the last question to a manager.
type reach uint8

const (
	answering reach = iota
	// silent is no answer, and no evidence of why.
	silent
	// cutOff means that only a discovery can tell whether there is still a way to it.
	cutOff
	// gone means that its port has lost IsSM.
	gone
)

// A peer is another manager.
type peer struct {
	guid uint64
	name string
	// end is its place in the machine's subnet, unless it is missing from that.
	end     subnet.End
	missing bool
	// uplinkNode and uplinkPort are the port GUID and the port number at the other end of its cable.
	uplinkNode uint64
	uplinkPort uint8

	// info is its last answer, if it has been heard.
	info        mad.SMInfo
	heard       bool
	reach       reach
	misses      int
	silentSince time.Time
	// keyed means that it has shown the M_Key since met, when it was found.
	keyed bool
	met   time.Time
	// shown is the key in its last request that had a right one.
	shown uint64
	// lid is its port's if that has the M_Key, and otherwise 0, since anyone may have set it.
	lid uint16
	// vetted means that it is known not to have been master while it was out of sight.
	vetted bool
}

// compareRank puts the better manager first: higher priority, then lower GUID.
func compareRank(priorityA uint8, guidA uint64, priorityB uint8, guidB uint64) int {
	return cmp.Or(cmp.Compare(priorityB, priorityA), cmp.Compare(guidA, guidB))
}

func (p *peer) mayBeMaster() bool { return !p.heard || p.info.State() == mad.SMMaster }

// departure says why a manager is no longer waited for. It accepts nil.
func (p *peer) departure() string {
	switch {
	case p == nil:
		return "no manager is master"
	case p.reach == gone:
		return p.name + " has stopped"
	case p.reach != answering:
		return p.name + " has been silent for too long"
	case p.info.State() == mad.SMMaster:
		return p.name + " has no right to be master"
	}
	return p.name + " is not master"
}

func (p *peer) missed(r reach, now time.Time) {
	if p.misses == 0 {
		p.silentSince = now
	}
	p.reach, p.misses, p.vetted = r, p.misses+1, false
}

// adopt finds the managers in a new subnet.
func (m *Machine) adopt(net *subnet.Subnet) {
	if m.net == nil {
		m.flagged = map[int32]bool{}
	}
	for i, pair := range net.ChangedSince(m.net) {
		delete(m.flagged, i)
		if n := pair[1]; n != nil && slices.ContainsFunc(n.Ports, func(p subnet.Port) bool { return p.Info.Has(mad.CapIsSM) }) {
			m.flagged[i] = true
		}
	}
	if m.net != nil {
		m.noteOwnKey(m.net.Port(m.net.Local).Info.MKey(), net.Port(net.Local).Info.MKey())
	}
	m.net, m.witness, m.rekeyed = net, m.findWitness(net), false
	m.peers = slices.DeleteFunc(m.peers, func(p *peer) bool {
		e, found := net.ByGUID(p.guid)
		if p.missing = !found; found {
			m.enter(e)
		}
		return !found && (!p.mayBeMaster() || isProvenAbsent(net, p))
	})
	for _, node := range slices.Sorted(maps.Keys(m.flagged)) {
		for number, port := range net.Nodes[node].Ports {
			e := subnet.End{Node: node, Port: uint8(number)}
			if port.Info.Has(mad.CapIsSM) && e != net.Local && net.EndPort(e) == e && (number == 0 || port.Linked()) {
				m.enter(e)
			}
		}
	}
}

// enter records where a manager is.
func (m *Machine) enter(e subnet.End) {
	port := m.net.Port(e)
	p := m.peerAt(port.GUID)
	if p == nil {
		p = &peer{guid: port.GUID, met: time.Now()}
		m.peers = append(m.peers, p)
	}
	p.lid = m.protectedLID(port.GUID, &port.Info)
	p.end, p.name, p.uplinkNode = e, fmt.Sprintf("the manager at %s", m.net.PortName(e)), 0
	if port.Linked() {
		p.uplinkNode, p.uplinkPort = m.net.Port(m.net.EndPort(port.Peer)).GUID, port.Peer.Port
	}
}

func (m *Machine) peerAt(guid uint64) *peer {
	if i := slices.IndexFunc(m.peers, func(p *peer) bool { return p.guid == guid }); i >= 0 {
		return m.peers[i]
	}
	return nil
}

// isProvenAbsent tells a manager that has left from one that a discovery missed through loss:
// its cable is down, or no link that could lead to it was left unexplored.
func isProvenAbsent(net *subnet.Subnet, p *peer) bool {
	unexplored := func(port subnet.Port) bool { return !port.Linked() && port.Info.State() != mad.Down }
	if uplink, found := net.ByGUID(p.uplinkNode); found && int(p.uplinkPort) < len(net.Nodes[uplink.Node].Ports) {
		return !unexplored(net.Nodes[uplink.Node].Ports[p.uplinkPort])
	}
	for _, n := range net.Switches() {
		if slices.ContainsFunc(n.Ports[1:], unexplored) {
			return false
		}
	}
	return net.Local.Port == 0 || !unexplored(*net.Port(net.Local))
}

// target addresses a port. One that had no M_Key when it was discovered may have been given it since.
func (m *Machine) target(e subnet.End) smp.Target {
	t := smp.To(m.net, e)
	t.MKey = cmp.Or(t.MKey, m.MKeys.For(m.net.Port(m.net.EndPort(e)).GUID))
	return t
}

// portInfo reads a port, or returns nil.
func (m *Machine) portInfo(x smp.Exchange, e subnet.End) *mad.PortInfo {
	if op := x.One(m.target(e).Get(mad.AttrPortInfo, m.net.PortInfoModifier(e))); op.OK() {
		return (*mad.PortInfo)(&op.Data)
	}
	return nil
}

// poll asks every manager for its SMInfo, and leaves them in order of rank.
//
// A manager that started after this one's discovery is not in the subnet, but it too asks before it
// decides. Asking back whoever has called therefore lets at most one of the two become master.
func (m *Machine) poll(x smp.Exchange, occasion Occasion) {
	m.checkRekeying(x)
	m.admitCallers(x)
	m.ask(x, m.peers)
	m.watchUnkeyed(x)
	// The bound is against a host that never stops calling.
	for range 3 {
		known := len(m.peers)
		m.admitCallers(x)
		m.ask(x, m.peers[known:])
	}
	// A master that has just been met shows the M_Key when it asks back.
	for range keyTries {
		m.ask(x, slices.DeleteFunc(slices.Clone(m.peers), func(p *peer) bool {
			return m.MKeys.Key == 0 || p.keyed || p.reach != answering || p.info.State() != mad.SMMaster || time.Since(p.met) > time.Second
		}))
	}
	if occasion == Idle && m.Verdict() == nil {
		m.vet(x)
	}
	m.peers = slices.DeleteFunc(m.peers, func(p *peer) bool { return p.reach == gone })
	slices.SortFunc(m.peers, func(a, b *peer) int { return compareRank(a.info.Priority(), a.guid, b.info.Priority(), b.guid) })
}

// watchUnkeyed reads what isImpostor goes by, if a manager that has not shown the M_Key claims to be master.
func (m *Machine) watchUnkeyed(x smp.Exchange) {
	for _, p := range m.peers {
		if m.MKeys.Key == 0 || p.keyed || m.state == mad.SMMaster || p.reach != answering || !p.mayBeMaster() {
			continue
		}
		held, theirs := m.portInfo(x, m.witness.End), m.portInfo(x, p.end)
		if held != nil && theirs != nil {
			m.witness.info, p.lid = *held, m.protectedLID(p.guid, theirs)
			if p.lid != 0 && m.MKeys.PerPort && !m.isRoutedTo(x, p) {
				p.lid = 0
			}
			p.keyed = m.holdsKey(m.witness.guid, held) && m.witness.follows(p)
		}
	}
}

// vet looks at the managers that a master has just met, or met again. One that was master meanwhile
// has left its own port naming another SM, and may have changed anything.
func (m *Machine) vet(x smp.Exchange) {
	for _, p := range m.peers {
		if p.vetted || p.reach != gone && (p.reach != answering || p.info.State() != mad.SMStandby) {
			continue
		}
		if info := m.portInfo(x, p.end); info != nil {
			p.vetted = true
			m.debut.shared = m.debut.shared || p.reach == answering && time.Now().Before(m.debut.until)
			if info.SMLID() != 0 && info.SMLID() != m.net.Port(m.net.Local).LID {
				m.suspicion = p.name + " has followed another master"
			}
		}
	}
}

func (m *Machine) admitCallers(x smp.Exchange) {
	callers := m.callers
	m.callers = nil
	for _, c := range callers {
		e, charted := m.net.EndOf(c.route)
		if !charted {
			m.askOutsider(x, c)
			continue
		}
		if !m.isKnown(e) {
			info := m.portInfo(x, e)
			if info != nil && info.Has(mad.CapIsSM) {
				m.enter(e)
			}
		}
		m.credit(e, c)
	}
}

// askOutsider notes a manager in a part of the fabric that this one has not discovered. That happens
// when two discover at once, and one takes the traps and clears the flags that the other relies on,
// or when a link comes up that this one has seen down.
func (m *Machine) askOutsider(x smp.Exchange, c caller) {
	if m.MKeys.Key != 0 && c.key == 0 {
		return
	}
	target := smp.Target{Route: c.route, MKey: m.MKeys.Shared()}
	if m.MKeys.PerPort {
		who := x.One(target.Get(mad.AttrNodeInfo, 0))
		if !who.OK() {
			return
		}
		target.MKey = m.MKeys.For((*mad.NodeInfo)(&who.Data).PortGUID())
	}
	op := x.One(target.Get(mad.AttrSMInfo, 0))
	info := (*mad.SMInfo)(&op.Data)
	matters := info.State() == mad.SMMaster || m.state == mad.SMMaster && info.State() != mad.SMNotActive
	if _, charted := m.net.ByGUID(info.GUID()); op.OK() && !charted && m.allows(info.GUID()) && m.sharesSMKey(info) && matters {
		m.suspicion = fmt.Sprintf("the manager at port %#016x is in a part that has not been discovered", info.GUID())
	}
}

func (m *Machine) isKnown(e subnet.End) bool {
	return e == m.net.Local || m.peerAt(m.net.Port(e).GUID) != nil
}

func (m *Machine) ask(x smp.Exchange, peers []*peer) {
	var ops []smp.Op
	began := time.Now()
	for i, p := range peers {
		if p.missing {
			p.missed(cutOff, began)
			continue
		}
		op := m.target(p.end).Get(mad.AttrSMInfo, 0)
		if m.MKeys.Key == 0 && m.state != mad.SMMaster {
			op.MKey = 0 // a key that was merely read from a port is not this manager's to show
		}
		op.Tag = int32(i)
		ops = append(ops, op)
	}
	x(ops)
	for _, op := range ops {
		switch p, info := peers[op.Tag], mad.SMInfo(op.Data); {
		case !op.OK():
			p.missed(m.diagnose(x, p), began)
		case info.GUID() != p.guid:
			p.missed(cutOff, began)
		default:
			p.info, p.heard, p.reach, p.misses = info, true, answering, 0
		}
	}
}

// diagnose looks for evidence of why a manager gave no SMInfo. Its port is read only afterwards,
// because ibsim clears the IsSM of a dead client when it first fails to deliver to it.
func (m *Machine) diagnose(x smp.Exchange, p *peer) reach {
	// From the near end outwards, so that no question waits in vain behind a dead link.
	exits, _ := m.net.Exits(smp.To(m.net, p.end).Route)
	for _, e := range exits {
		switch info := m.portInfo(x, e); {
		case info == nil:
			return silent
		case info.State() == mad.Down:
			return cutOff
		}
	}
	if info := m.portInfo(x, p.end); info != nil && !info.Has(mad.CapIsSM) {
		return gone
	}
	return silent
}
