package election

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/internal/madio/smp"
	"github.com/weft-sm/weft/internal/subnet"
)

// A discovery that loses SMPs can miss a master which this manager has never met. The ports still
// name its LID, so it is entered as a peer without a GUID, and waited for like any that is silent.

func (p *peer) isHidden() bool { return p.guid == 0 }

// seekHidden follows a discovery.
func (m *Machine) seekHidden(x smp.Exchange) {
	lid := m.unfoundSMLID()
	switch {
	case lid == 0 || m.leadsToADeadLink(x, lid):
		m.peers = slices.DeleteFunc(m.peers, (*peer).isHidden)
	case !slices.ContainsFunc(m.peers, (*peer).mayBeMaster):
		p := &peer{name: fmt.Sprintf("the manager at LID %d", lid), missing: true}
		p.missed(cutOff, time.Now())
		m.peers = append(m.peers, p)
	}
}

// unfoundSMLID returns the SM LID of the nearest port that has one, if that may lie behind a link in use that could not be read.
func (m *Machine) unfoundSMLID() uint16 {
	lid := m.net.Port(m.net.Local).Info.SMLID()
	for _, n := range m.net.Switches() {
		lid = cmp.Or(lid, n.Ports[0].Info.SMLID())
	}
	if len(m.net.Unread()) == 0 {
		return 0
	}
	for _, p := range m.net.EndPorts() {
		if p.Info.LID() == lid {
			return 0
		}
	}
	return lid
}

// leadsToADeadLink reports whether the switches send a LID to a port that is not Active.
func (m *Machine) leadsToADeadLink(x smp.Exchange, lid uint16) bool {
	at := m.net.Owner(m.net.Local)
	for range mad.MaxHops {
		n := m.net.Nodes[at]
		if !n.IsSwitch() || n.Adaptive || lid > n.Switch.LinearTop() {
			return false
		}
		op := x.One(m.target(subnet.End{Node: at}).Get(mad.AttrLFT, uint32(lid/mad.LFTBlockSize)))
		exit := int(op.Data[lid%mad.LFTBlockSize])
		if !op.OK() || exit == 0 || exit >= len(n.Ports) {
			return false
		}
		if !n.Ports[exit].Linked() {
			return n.Ports[exit].Info.State() != mad.Active
		}
		at = n.Ports[exit].Peer.Node
	}
	return false
}
