package election

import (
	"encoding/binary"
	"fmt"
	"slices"
	"time"

	"github.com/weft-sm/weft/hw"
	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/internal/madio/smp"
	"github.com/weft-sm/weft/internal/subnet"
)

// maxCallers bounds the routes that are remembered between looks.
const maxCallers = 16

// A caller is whoever has asked for SMInfo: the route back to it, and whether it showed the M_Key.
type caller struct {
	route subnet.Route
	// key is the M_Key that it has shown, or 0.
	key uint64
}

// Answer turns a Get or Set of SMInfo into its response, unless it has to go unanswered.
func (m *Machine) Answer(request mad.MAD) (answered bool, decision Decision) {
	m.noteRekeying(request)
	allowed, showKey := m.checkMKey(request)
	if !allowed {
		return false, decision
	}
	m.activity++
	m.noteCaller(request)
	var status mad.Status
	if request.Method() == mad.Set {
		status, decision = m.obey(request)
	}
	// The key goes to whoever asks, since OpenSM asks without it and ignores a manager that hides it.
	info := m.info()
	if !showKey {
		info = mad.NewSMInfo(m.guid, 0, m.activity, m.Priority, info.State())
	}
	*request.Data() = info
	request.Respond(status)
	return true, decision
}

// checkMKey does what the port's agent does for other attributes, since SMInfo passes it by.
func (m *Machine) checkMKey(request mad.MAD) (allowed, showKey bool) {
	if m.net == nil {
		return true, true
	}
	port, given := m.net.Port(m.net.Local), request.MKey()
	if port.MKey == 0 || given == port.MKey || given == m.MKeys.For(m.guid) && given != 0 {
		return true, true
	}
	level := port.Info.MKeyProtection()
	return request.Method() == mad.Get && level < mad.MKeyProtectsReads, level == 0
}

func (m *Machine) noteCaller(request mad.MAD) {
	if request.Class() != mad.ClassDirected || request.DrSLID() != mad.PermissiveLID || len(m.callers) == maxCallers {
		return
	}
	ports := slices.Clone(request.ReturnPath())
	slices.Reverse(ports)
	c := caller{route: subnet.Route(ports)}
	if m.showsMKey(request) {
		c.key = request.MKey()
	}
	if m.net != nil && m.state != mad.SMDiscovering {
		if e, charted := m.net.EndOf(c.route); charted && m.isKnown(e) {
			m.credit(e, c)
			return
		}
	}
	if !slices.Contains(m.callers, c) {
		m.callers = append(m.callers, c)
	}
}

// obey carries out a Set, which only a trusted master may send.
func (m *Machine) obey(request mad.MAD) (mad.Status, Decision) {
	command, sender := request.Modifier(), (*mad.SMInfo)(request.Data())
	cause := func(what string) string { return fmt.Sprintf("the manager at port %#016x %s", sender.GUID(), what) }
	switch standby := m.state == mad.SMStandby; {
	case !m.trusts(&peer{guid: sender.GUID(), info: *sender, keyed: m.showsMKey(request)}) || m.Once || m.IgnoreOthers:
	case command == mad.SMAcknowledge && standby:
		return 0, Decision{}
	case sender.State() != mad.SMMaster:
	case command == mad.SMHandover && m.state != mad.SMNotActive:
		decision := Decision{Discover: true, TakeOver: m.state == mad.SMDiscovering, Cause: cause("has handed over")}
		m.become(mad.SMMaster)
		m.isolated = false
		return 0, decision
	case command == mad.SMDiscover && standby:
		m.become(mad.SMDiscovering)
		return 0, Decision{Discover: true, Cause: cause("asked for a discovery")}
	case command == mad.SMDisable && standby:
		m.become(mad.SMNotActive)
		return 0, Decision{}
	case command == mad.SMGoStandby && m.state == mad.SMNotActive && !m.resigned:
		m.become(mad.SMStandby)
		return 0, Decision{}
	}
	return mad.StatusInvalidValue, Decision{}
}

// A master that has not yielded is prompted again after firstPrompt, and then twice as late each
// time: every prompt costs OpenSM a whole sweep, and a master may have been told to stay.
const (
	firstPrompt = 5 * time.Second
	lastPrompt  = 10 * time.Minute
)

// prompts paces the traps sent to one master while this manager has one priority.
type prompts struct {
	master   *peer
	priority uint8
	pause    time.Duration
	next     time.Time
}

// prompt sends trap 144 to a master of lower rank, so that it looks for better managers.
func (m *Machine) prompt(x smp.Exchange, master *peer) {
	if m.prompts.master != master || m.prompts.priority != m.Priority {
		m.prompts = prompts{master: master, priority: m.Priority}
	}
	if m.Once || master.reach != answering || !m.sharesSMKey(&master.info) || time.Now().Before(m.prompts.next) {
		return
	}
	// The master may have given out LIDs since the discovery.
	own, theirs := m.portInfo(x, m.net.Local), m.portInfo(x, master.end)
	if own == nil || theirs == nil || own.LID() == 0 || theirs.LID() == 0 {
		return
	}
	m.prompts.pause = min(max(2*m.prompts.pause, firstPrompt), lastPrompt)
	m.prompts.next = time.Now().Add(m.prompts.pause)

	const informational, otherLocalChanges, priorityChanged = 4, 0x01, 0x0008
	notice := mad.NewNotice(informational, uint8(m.net.Nodes[m.net.Local.Node].Info.Type()), mad.TrapLocalChange, own.LID())
	details, be := notice.Details(), binary.BigEndian
	be.PutUint16(details[2:], own.LID())
	details[5] = otherLocalChanges
	be.PutUint32(details[6:], uint32(own.Capabilities()))
	be.PutUint16(details[10:], priorityChanged)
	trap := make(mad.MAD, mad.Size)
	trap.Init(mad.ClassLIDRouted, mad.Trap, mad.AttrNotice, 0)
	trap.SetTID(uint64(m.activity))
	*trap.Data() = notice
	m.send(hw.Packet{MAD: trap, Peer: hw.Address{LID: theirs.LID()}})
}
