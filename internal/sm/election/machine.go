// Package election decides which subnet manager is master.
//
// A Machine is driven by two calls: Answer for each SMInfo request, and Look, which asks the other
// managers how they stand. Answer may be called while a Look waits in its exchange.
package election

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/weft-sm/weft/hw"
	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/internal/madio/smp"
	"github.com/weft-sm/weft/internal/policy/mkeys"
	"github.com/weft-sm/weft/internal/subnet"
)

// vacancyGrace is how long a better standby is given to notice that there is no master. OpenSM
// would take most of a minute, so after that this manager steps in, and then hands over to it.
const vacancyGrace = 3 * time.Second

// suspicionPause keeps a manager that cannot be discovered from causing discoveries without end.
const suspicionPause = 30 * time.Second

// A debut is a master's first minute. Until switches have its LID, their traps go elsewhere, and
// another manager that takes the fabric for its own can hide a change by clearing PortStateChange.
type debut struct {
	until time.Time
	// shared means that another manager has been met in that time.
	shared bool
}

// Settings may be replaced at any time.
type Settings struct {
	Priority uint8
	// Key is the SM_Key, and MKeys says which M_Keys a master gives to ports.
	Key   uint64
	MKeys mkeys.Scheme
	// Allowed, if not nil, lists the port GUIDs of the only other managers that count.
	Allowed []uint64
	// SilenceBudget is how long a manager that may be alive is waited for.
	SilenceBudget time.Duration
	// StayMaster keeps a better standby waiting, and IgnoreOthers every other manager.
	StayMaster, IgnoreOthers bool
	// Once marks a manager that leaves after one sweep, and so must never be handed the subnet.
	Once bool
}

// A Decision is what the sweeper must do after a change of role. The zero Decision asks for nothing.
type Decision struct {
	// Discover begins afresh with a discovery, Resweep reads all ports again, and StandBy stops all sweeping.
	Discover, Resweep, StandBy bool
	// TakeOver goes with Discover, for a manager that is handed the fabric before it has been a standby.
	TakeOver bool
	Cause    string
}

// An Occasion is why a Look is made.
type Occasion uint8

const (
	// Busy is a look while the master's sweep runs, which a handover would cut short.
	Busy Occasion = iota
	// Idle is a look between sweeps, or by a standby.
	Idle
	// Discovered is the look after a discovery, for whose Verdict the sweeper waits.
	Discovered
)

// A Machine is one manager's part in the election.
type Machine struct {
	Settings
	guid     uint64
	send     func(hw.Packet)
	state    mad.SMState
	activity uint32

	net *subnet.Subnet
	// flagged holds the nodes of net that have a port with IsSM.
	flagged map[int32]bool
	peers   []*peer
	witness witness
	// callers holds those who have asked for SMInfo since the last look.
	callers []caller
	// suspicion is why a master's knowledge of the fabric may be wrong. It is not heeded before nextSuspicion.
	suspicion     string
	nextSuspicion time.Time
	debut         debut
	// leader is whom this manager waits for, and reason says why. A master waits only for a rival to yield.
	leader *peer
	reason string
	// vacantSince is when a manager that is not master first found that no other is.
	vacantSince time.Time
	// isolated is set while the local port has no link, and until the look after it is back.
	isolated bool
	resigned bool
	// rekeyed means that the M_Keys may have changed since the discovery.
	rekeyed bool
	// overtaken is what wasConfigured last found.
	overtaken bool
	prompts   prompts
}

// New returns the machine for a port GUID, in a state. It sends traps through send.
func New(guid uint64, state mad.SMState, send func(hw.Packet)) *Machine {
	return &Machine{guid: guid, state: state, send: send}
}

// State is this manager's role.
func (m *Machine) State() mad.SMState { return m.state }

// info is what other managers are told.
func (m *Machine) info() mad.SMInfo {
	state := m.state
	switch {
	case m.Once && state != mad.SMMaster:
		state = mad.SMNotActive // OpenSM would hand over to a better manager that is only discovering
	case m.isolated && state == mad.SMMaster:
		state = mad.SMDiscovering // being master of nothing is no reason for another to yield
	}
	return mad.NewSMInfo(m.guid, m.Key, m.activity, m.Priority, state)
}

// Verdict returns nil if this manager may configure the fabric, and otherwise why not.
func (m *Machine) Verdict() error {
	switch {
	case m.state == mad.SMMaster && m.leader == nil:
		return nil
	case m.state == mad.SMNotActive:
		return errors.New("it is in the not-active state")
	case m.leader == nil:
		return errors.New("it has to discover the fabric again")
	}
	return errors.New(m.reason)
}

// Master returns the port GUID of the other manager that is known to be master, or 0.
func (m *Machine) Master() uint64 {
	if m.leader == nil || m.leader.info.State() != mad.SMMaster {
		return 0
	}
	return m.leader.guid
}

// HasPeers reports whether a Look could find anything new without a new subnet.
func (m *Machine) HasPeers() bool {
	return m.net != nil && (len(m.peers)+len(m.callers) > 0 || m.state == mad.SMStandby)
}

// Called reports whether a manager that this one does not know has asked for SMInfo. The sooner it is
// asked back, the less two masters can do.
func (m *Machine) Called() bool { return m.net != nil && len(m.callers) > 0 && m.state == mad.SMMaster }

// Disconnect forgets the fabric, because the local port has gone.
func (m *Machine) Disconnect() {
	if m.net, m.peers, m.callers = nil, nil, nil; m.state != mad.SMNotActive {
		m.become(mad.SMDiscovering)
	}
}

func (m *Machine) become(state mad.SMState) {
	if m.state, m.leader, m.suspicion = state, nil, ""; state == mad.SMMaster {
		m.vacantSince, m.debut = time.Time{}, debut{until: time.Now().Add(time.Minute)}
	}
}

func (m *Machine) waitFor(p *peer, reason string) { m.leader, m.reason = p, p.name+" "+reason }

// Follow takes a newer snapshot of the same cables, if no other manager is known and so nobody is to be asked.
// That frees the older one, of which a bring-up shares nothing.
func (m *Machine) Follow(net *subnet.Subnet) {
	if m.net != nil && m.state == mad.SMMaster && !m.HasPeers() {
		m.adopt(net)
	}
}

// Look asks the other managers for their state, and acts on it. Net is a newer subnet, or nil.
func (m *Machine) Look(x smp.Exchange, net *subnet.Subnet, occasion Occasion) Decision {
	m.activity++
	if net != nil {
		m.adopt(net)
	}
	if m.net == nil || m.state == mad.SMNotActive || m.state == mad.SMDiscovering && occasion != Discovered {
		return Decision{}
	}
	if m.IgnoreOthers {
		m.peers, m.callers = nil, nil
	}
	m.poll(x, occasion)
	if m.state == mad.SMMaster && !m.isolated {
		m.peers = slices.DeleteFunc(m.peers, (*peer).isHidden)
	} else if occasion == Discovered && !m.IgnoreOthers {
		m.seekHidden(x)
	}

	wasIsolated := m.isolated
	m.isolated = m.net.Isolated()
	switch {
	case m.state == mad.SMNotActive: // it was disabled during the poll
		return Decision{}
	case m.suspicion != "" && occasion == Idle && m.state == mad.SMMaster && !time.Now().Before(m.nextSuspicion):
		decision := Decision{Discover: true, Cause: m.suspicion}
		m.leader, m.suspicion, m.nextSuspicion = nil, "", time.Now().Add(suspicionPause)
		return decision
	case m.suspicion != "" && m.state != mad.SMMaster:
		decision := Decision{Discover: true, Cause: m.suspicion}
		m.become(mad.SMDiscovering)
		return decision
	case m.state == mad.SMMaster && (!wasIsolated || m.isolated):
		return m.rule(x, occasion)
	}
	return m.contend(x, occasion)
}

// contend is the decision of a manager that is not yet master of the fabric that it sees.
func (m *Machine) contend(x smp.Exchange, occasion Occasion) Decision {
	before, lastLeader := m.state, m.leader
	leader, reason := m.superior(time.Now())
	switch {
	case leader == nil && before == mad.SMStandby:
		m.become(mad.SMDiscovering)
		return Decision{Discover: true, Cause: lastLeader.departure()}
	case leader == nil && before == mad.SMDiscovering && occasion == Discovered && m.wasConfigured(x):
		return Decision{Discover: true, Cause: "another manager has configured the fabric during the discovery"}
	case leader == nil && (occasion == Discovered || before == mad.SMMaster):
		m.become(mad.SMMaster)
		return Decision{}
	case before == mad.SMDiscovering && occasion != Discovered:
		return Decision{}
	case leader.reach == cutOff && before == mad.SMStandby && occasion != Discovered:
		m.become(mad.SMDiscovering)
		return Decision{Discover: true, Cause: "the route to " + leader.name + " is broken"}
	}
	m.state = mad.SMStandby
	m.waitFor(leader, reason)
	decision := Decision{StandBy: before == mad.SMMaster && occasion != Discovered, Cause: m.reason}
	if !decision.StandBy && m.Master() != 0 && !m.outrankedBy(leader) {
		m.prompt(x, leader)
	}
	return decision
}

// wasConfigured reports whether a master that has gone again has set this manager's port since that
// was read. It never does so twice in a row, or any host could keep a manager whose port has no M_Key discovering.
func (m *Machine) wasConfigured(x smp.Exchange) bool {
	now, before := m.portInfo(x, m.net.Local), &m.net.Port(m.net.Local).Info
	m.overtaken = !m.overtaken && now != nil && now.SMLID() != 0 && now.SMLID() != before.SMLID()
	return m.overtaken
}

// superior returns the manager, if any, because of which this one may not become master.
func (m *Machine) superior(now time.Time) (*peer, string) {
	for _, p := range m.peers {
		if p.reach == answering && p.info.State() == mad.SMMaster && !m.isImpostor(p, now) {
			m.vacantSince = time.Time{}
			return p, "is master"
		}
	}
	for _, p := range m.peers {
		if p.reach != answering && p.mayBeMaster() && !m.isGivenUp(p, now) && !m.isImpostor(p, now) {
			return p, "may be master, but does not answer"
		}
	}
	if m.vacantSince.IsZero() {
		m.vacantSince = now
	}
	for _, p := range m.peers {
		state := p.info.State()
		if m.trusts(p) && m.outrankedBy(p) && !m.isGivenUp(p, now) &&
			(state == mad.SMDiscovering || state == mad.SMStandby && now.Sub(m.vacantSince) < vacancyGrace) {
			return p, "ranks higher, and should become master"
		}
	}
	return nil, ""
}

// rule is the decision of a master.
func (m *Machine) rule(x smp.Exchange, occasion Occasion) Decision {
	waited, now := m.leader, time.Now()
	for _, p := range m.peers {
		if p.info.State() != mad.SMMaster || !m.trusts(p) {
			continue
		}
		if p.reach == answering && m.outrankedBy(p) {
			// The better master waits for this. Whether or not it arrives, there must not be two.
			mine := m.info()
			m.state = mad.SMStandby
			m.waitFor(p, "is also master, and ranks higher")
			decision := Decision{StandBy: true, Cause: m.reason}
			m.handOver(x, p, mine)
			if m.state != mad.SMStandby {
				return Decision{}
			}
			return decision
		}
		if p.reach == answering || p == waited && p.reach == silent && !m.isGivenUp(p, now) {
			m.waitFor(p, "is also master, and has yet to hand over")
			if waited == nil {
				return Decision{StandBy: true, Cause: m.reason}
			}
			m.prompt(x, p)
			return Decision{}
		}
	}
	if waited != nil {
		m.leader = nil
		return Decision{Discover: true, Cause: waited.departure()}
	}
	if occasion != Idle {
		return Decision{}
	}
	// One that is still discovering would take the handover, and yet not be master.
	for _, p := range m.peers {
		if !m.StayMaster && p.reach == answering && p.info.State() == mad.SMStandby && m.trusts(p) &&
			m.outrankedBy(p) && m.handOver(x, p, m.info()) {
			m.state = mad.SMStandby
			m.waitFor(p, "ranks higher, and has taken over")
			return Decision{StandBy: true, Cause: m.reason}
		}
	}
	if !m.debut.shared {
		return Decision{}
	}
	m.debut = debut{}
	return Decision{Resweep: true, Cause: "another manager may have hidden a change"}
}

// Resign leaves the election for good. A master first hands over to the best manager that accepts,
// and returns its name.
func (m *Machine) Resign(x smp.Exchange) (successor string) {
	// The successor must not find this manager still in the running, or it would hand back.
	mine := m.info()
	m.resigned = true
	m.become(mad.SMNotActive)
	if mine.State() != mad.SMMaster {
		return ""
	}
	for _, p := range m.peers {
		if p.reach == answering && p.info.State() != mad.SMNotActive && m.trusts(p) && m.handOver(x, p, mine) {
			return p.name
		}
	}
	return ""
}

func (m *Machine) handOver(x smp.Exchange, to *peer, mine mad.SMInfo) bool {
	ops := []smp.Op{m.target(to.end).Set(mad.AttrSMInfo, mad.SMHandover, mine)}
	ops[0].Patient = true // each would start another discovery
	x.Proven(ops, func([]smp.Op) error { return smp.Identify(m.net, to.end, x.One(ops[0].Get(mad.AttrNodeInfo, 0))) })
	if !ops[0].OK() {
		return false
	}
	to.info = mad.NewSMInfo(to.guid, to.info.Key(), to.info.Activity(), to.info.Priority(), mad.SMMaster)
	return true
}

func (m *Machine) outrankedBy(p *peer) bool {
	return compareRank(p.info.Priority(), p.guid, m.Priority, m.guid) < 0
}

func (m *Machine) isGivenUp(p *peer, now time.Time) bool {
	return p.reach != answering && now.Sub(p.silentSince) >= m.SilenceBudget
}

// Managers lists this manager and the others that answer, without their keys.
func (m *Machine) Managers() []mad.SMInfo {
	list := []mad.SMInfo{mad.NewSMInfo(m.guid, 0, m.activity, m.Priority, m.state)}
	for _, p := range m.peers {
		if p.heard {
			list = append(list, mad.NewSMInfo(p.guid, 0, p.info.Activity(), p.info.Priority(), p.info.State()))
		}
	}
	return list
}

// Faults lists what is wrong with the other managers.
func (m *Machine) Faults() (faults []subnet.Fault) {
	for _, p := range m.peers {
		add := func(kind, what string) {
			faults = append(faults, subnet.Fault{Kind: kind, GUID: p.guid, Message: fmt.Sprintf("%s %s", p.name, what)})
		}
		switch {
		case p.reach != answering && p.misses > 1:
			add("manager_silent", "does not answer")
		case !m.allows(p.guid) && !p.isHidden():
			add("sm_not_allowed", "is not in allowed_sm_guids, and is ignored")
		case p.heard && m.MKeys.Key != 0 && !p.keyed && time.Since(p.met) > keyGrace && p.info.State() != mad.SMNotActive:
			add("m_key", "has not shown that it knows the M_Key, so neither can hand over to the other; "+m.keyAdvice())
		case p.heard && !p.missing && !m.sharesSMKey(&p.info) && p.info.Key() == 0 && m.net.Port(p.end).Info.MKeyProtection() > 0:
			add("m_key", "hides its SM_Key from this one, so neither can hand over to the other; give both the same m_key")
		case p.heard && !m.sharesSMKey(&p.info):
			add("sm_key", "has another SM_Key, so neither can hand over to the other; give both the same sm_key")
		case m.state == mad.SMMaster && p == m.leader:
			add("two_masters", "is also master; nothing is configured until it hands over")
		}
	}
	return faults
}
