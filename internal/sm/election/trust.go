package election

import (
	"slices"
	"time"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/internal/madio/smp"
	"github.com/weft-sm/weft/internal/subnet"
)

// keyGrace is how long a manager has to show the M_Key. One that has it does so in its first request.
const keyGrace = 15 * time.Second

// keyTries is for how many round trips a look waits for that.
const keyTries = 32

// sharesSMKey reports whether a manager has this one's SM_Key. As in OpenSM, key 0 matches any.
func (m *Machine) sharesSMKey(other *mad.SMInfo) bool { return m.Key == 0 || other.Key() == m.Key }

func (m *Machine) allows(guid uint64) bool {
	return m.Allowed == nil || slices.Contains(m.Allowed, guid)
}

// trusts reports whether a manager may be given the fabric. Any host knows the default SM_Key, so
// where there is an M_Key it must have shown that too.
func (m *Machine) trusts(p *peer) bool {
	return m.allows(p.guid) && m.sharesSMKey(&p.info) && (m.MKeys.Key == 0 || p.keyed)
}

// showsMKey reports whether a request has the M_Key that is meant for this manager's port, or the one
// that it still has. Where each port has its own, no other host has seen those.
func (m *Machine) showsMKey(request mad.MAD) bool {
	given := request.MKey()
	return given != 0 && (given == m.MKeys.For(m.guid) || m.net != nil && given == m.net.Port(m.net.Local).Info.MKey())
}

// credit notes that the manager at a port, if there is one, has called with the M_Key.
func (m *Machine) credit(e subnet.End, c caller) {
	if p := m.peerAt(m.net.Port(e).GUID); p != nil && c.key != 0 {
		p.keyed, p.shown = true, c.key
	}
}

// isWaiting reports whether the ports are another manager's to set: a master too waits for one that has yet to hand over.
func (m *Machine) isWaiting() bool {
	return m.state == mad.SMStandby || m.state == mad.SMMaster && m.leader != nil
}

// noteRekeying sees from a request that the master may have given the ports the keys that are now
// configured. It asks with them only once its sweep has ended.
func (m *Machine) noteRekeying(request mad.MAD) {
	if want := m.MKeys.For(m.guid); m.net != nil && m.isWaiting() && request.MKey() == want {
		own := m.net.Port(m.net.Local)
		m.rekeyed = m.rekeyed || own.MKey != want || own.Info.HidesMKey()
	}
}

// checkRekeying then has the manager read the fabric again, since the keys that it found no longer work.
func (m *Machine) checkRekeying(x smp.Exchange) {
	if !m.rekeyed {
		return
	}
	op := x.One(smp.Target{MKey: m.MKeys.For(m.guid)}.Get(mad.AttrPortInfo, m.net.PortInfoModifier(m.net.Local)))
	info := (*mad.PortInfo)(&op.Data)
	if m.rekeyed = false; m.isWaiting() && op.OK() && !info.HidesMKey() && m.holdsKey(m.guid, info) {
		m.suspicion = "the master has changed the M_Keys"
	}
}

// noteOwnKey has every manager show the key again when that of this manager's port has been replaced.
func (m *Machine) noteOwnKey(before, now uint64) {
	if before != now && before != 0 && now != 0 {
		for _, p := range m.peers {
			if p.shown != now {
				p.keyed, p.met = false, time.Now()
			}
		}
	}
}

func (m *Machine) keyAdvice() string {
	if m.MKeys.PerPort {
		return "give both the same m_key and m_key_per_port, or give OpenSM a copy of guid2mkey"
	}
	return "give both the same m_key"
}

// isImpostor reports whether a manager's claim to be master can be ignored. One that runs the fabric
// is waited for even if it is not trusted, since two masters would do more harm.
func (m *Machine) isImpostor(p *peer, now time.Time) bool {
	if !m.allows(p.guid) && !p.isHidden() {
		return true
	}
	if m.MKeys.Key == 0 || p.keyed || p.missing || now.Sub(p.met) < keyGrace {
		return false
	}
	return m.holdsKey(m.witness.guid, &m.witness.info) && !m.witness.follows(p)
}

// A witness is a port that holds the M_Key. Only a manager with the key can have made it turn to that manager.
type witness struct {
	subnet.End
	guid uint64
	info mad.PortInfo
}

func (w *witness) follows(p *peer) bool { return p.lid != 0 && w.info.SMLID() == p.lid }

// findWitness returns the manager's own port unless that lacks the key, as after a reboot, and a switch has it.
func (m *Machine) findWitness(net *subnet.Subnet) witness {
	own := witness{net.Local, m.guid, net.Port(net.Local).Info}
	if m.MKeys.Key == 0 || m.holdsKey(own.guid, &own.info) {
		return own
	}
	for sw, n := range net.Switches() {
		if p := &n.Ports[0]; m.holdsKey(p.GUID, &p.Info) {
			return witness{subnet.End{Node: sw}, p.GUID, p.Info}
		}
	}
	return own
}

func (m *Machine) holdsKey(guid uint64, info *mad.PortInfo) bool {
	return info.MKey() == m.MKeys.For(guid)
}

func (m *Machine) protectedLID(guid uint64, info *mad.PortInfo) uint16 {
	if !m.holdsKey(guid, info) {
		return 0
	}
	return info.LID()
}

// isRoutedTo asks a manager's switch whether its LID is really its own. A host that has taken the key
// of its own port can give that any LID, such as a master's that has gone.
func (m *Machine) isRoutedTo(x smp.Exchange, p *peer) bool {
	port := m.net.Port(p.end)
	if !port.Linked() || !m.net.Nodes[port.Peer.Node].IsSwitch() {
		return true
	}
	op := x.One(m.target(port.Peer).Get(mad.AttrLFT, uint32(p.lid/mad.LFTBlockSize)))
	return op.OK() && op.Data[p.lid%mad.LFTBlockSize] == port.Peer.Port
}
