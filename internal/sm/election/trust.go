package election

import (
	"slices"
	"time"

	"github.com/weft-sm/weft/hw/mad"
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
	return m.allows(p.guid) && m.sharesSMKey(&p.info) && (m.MKey == 0 || p.keyed)
}

// showsMKey reports whether a request has the configured M_Key, or the one that the port still has.
func (m *Machine) showsMKey(request mad.MAD) bool {
	given := request.MKey()
	return given != 0 && (given == m.MKey || m.net != nil && given == m.net.Port(m.net.Local).Info.MKey())
}

// isImpostor reports whether a manager's claim to be master can be ignored. One that runs the fabric
// is waited for even if it is not trusted, since two masters would do more harm.
func (m *Machine) isImpostor(p *peer, now time.Time) bool {
	if !m.allows(p.guid) && !p.isHidden() {
		return true
	}
	if m.MKey == 0 || p.keyed || p.missing || now.Sub(p.met) < keyGrace {
		return false
	}
	return m.witness.info.MKey() == m.MKey && !m.witness.follows(p)
}

// A witness is a port that holds the M_Key. Only a manager with the key can have made it turn to that manager.
type witness struct {
	subnet.End
	info mad.PortInfo
}

func (w *witness) follows(p *peer) bool { return p.lid != 0 && w.info.SMLID() == p.lid }

// findWitness returns the manager's own port unless that lacks the key, as after a reboot, and a switch has it.
func (m *Machine) findWitness(net *subnet.Subnet) witness {
	own := witness{net.Local, net.Port(net.Local).Info}
	if m.MKey == 0 || own.info.MKey() == m.MKey {
		return own
	}
	for sw, n := range net.Switches() {
		if info := n.Ports[0].Info; info.MKey() == m.MKey {
			return witness{subnet.End{Node: sw}, info}
		}
	}
	return own
}

func (m *Machine) protectedLID(info *mad.PortInfo) uint16 {
	if info.MKey() != m.MKey {
		return 0
	}
	return info.LID()
}
