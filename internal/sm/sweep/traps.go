package sweep

import (
	"cmp"
	"fmt"
	"time"

	"golang.org/x/time/rate"

	"github.com/weft-sm/weft/hw"
	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/internal/sm/discovery"
	"github.com/weft-sm/weft/internal/sm/linkpolicy"
	"github.com/weft-sm/weft/internal/subnet"
	"github.com/weft-sm/weft/internal/telemetry/status"
)

const (
	// A switch's first trapBurst traps are acted on at once. After that they are gathered for
	// stormInterval, or for heldInterval if one of its cables is known to flap.
	trapBurst     = 16
	stormInterval = time.Second
	heldInterval  = 10 * time.Second
)

var trapMeanings = map[uint16]string{
	mad.TrapLinkIntegrity: "passed its threshold of physical errors",
	mad.TrapBufferOverrun: "passed its threshold of buffer overruns",
	mad.TrapFlowControl:   "let its flow control watchdog expire",
	mad.TrapBadMKey:       "an SMP with a wrong M_Key",
	mad.TrapBadPKey:       "a packet with a wrong P_Key",
	mad.TrapBadQKey:       "a packet with a wrong Q_Key",
	mad.TrapVPortBadPKey:  "a packet with a wrong P_Key at a virtual port",
	mad.TrapVPortBadQKey:  "a packet with a wrong Q_Key at a virtual port",
	mad.TrapSwitchBadPKey: "a packet with a wrong P_Key at a switch port",
}

// A TrapFilter turns traps into requests, and keeps a storm from causing sweeps without end.
type TrapFilter struct {
	status *status.Status
	links  *linkpolicy.Links
	// allowances is by owner index, so that no sender can make it grow. Unknown senders share -1.
	allowances map[int32]*rate.Limiter
	reports    *rate.Limiter
	// guests is like allowances for traps about virtual ports, by their host's index, so that they hold up no repair.
	guests map[int32]*rate.Limiter
}

// NewTrapFilter returns a filter that has seen no trap.
func NewTrapFilter(s *status.Status, links *linkpolicy.Links) *TrapFilter {
	return &TrapFilter{s, links, map[int32]*rate.Limiter{}, rate.NewLimiter(1, trapBurst), map[int32]*rate.Limiter{}}
}

// Notice returns the sweep that a trap calls for, if any. Net is the last snapshot, or nil.
func (f *TrapFilter) Notice(net *subnet.Subnet, notice *mad.Notice, from uint16, at time.Time) (Noticed, bool) {
	if notice.VPortTrap() != 0 {
		return f.noticeVPorts(net, notice.VPortTrap(), from, at)
	}
	if !notice.Generic() {
		return Noticed{}, false
	}
	sender, owner := fmt.Sprintf("LID %d", from), int32(-1)
	if net != nil {
		e, known := net.ByLID(from)
		if from == 0 {
			e, known = net.Local, true
		}
		if known {
			sender, owner = net.Nodes[e.Node].Name(), net.Owner(e)
		}
	}
	depth := discovery.Ports
	switch number := notice.Number(); number {
	case mad.TrapLinkState:
	case mad.TrapLocalChange, mad.TrapSystemGUID:
		depth = discovery.Everything
	default:
		if meaning, ok := trapMeanings[number]; ok && f.reports.AllowN(at, 1) {
			if _, port := notice.Port(); number <= mad.TrapFlowControl {
				meaning = fmt.Sprintf("that the link at port %d %s", port, meaning)
			}
			f.status.Eventf("trap", "%s reports %s (trap %d)", sender, meaning, number)
		}
		return Noticed{}, false
	}
	request := Request{Trapped: at, Causes: []string{fmt.Sprintf("trap %d from %s", notice.Number(), sender)}}
	wait := stormInterval
	if owner < 0 {
		request.Scope.All = discovery.Poll
	} else {
		guid := net.Nodes[owner].Info.GUID()
		request.Scope.Add(guid, depth)
		if f.links.Holding(guid) {
			wait = heldInterval
		}
	}
	if f.allowances[owner] == nil {
		f.allowances[owner] = rate.NewLimiter(rate.Every(wait), trapBurst)
	}
	allowance := f.allowances[owner]
	allowance.SetLimitAt(at, rate.Every(wait))
	if allowance.AllowN(at, 1) {
		wait = 0
	}
	return Noticed{request, wait}, true
}

// noticeVPorts takes only a trap's number and its sender, since the rest of its layout is not certain.
func (f *TrapFilter) noticeVPorts(net *subnet.Subnet, number, from uint16, at time.Time) (Noticed, bool) {
	if net == nil {
		return Noticed{}, false
	}
	e, known := net.ByLID(cmp.Or(net.VirtualLIDs.At(from).Of, from, net.Port(net.Local).LID))
	if !known {
		return Noticed{}, false
	}
	if meaning, ok := trapMeanings[number]; ok {
		if f.reports.AllowN(at, 1) {
			f.status.Eventf("trap", "%s reports %s (trap %d)", net.PortName(e), meaning, number)
		}
		return Noticed{}, false
	}
	noticed := Noticed{Request: Request{}.Because(fmt.Sprintf("trap %d from %s", number, net.Nodes[e.Node].Name()))}
	noticed.askVPorts(net, e, net.Port(e).GUID)
	if f.guests[e.Node] == nil {
		f.guests[e.Node] = rate.NewLimiter(rate.Every(stormInterval), trapBurst)
	}
	if !f.guests[e.Node].AllowN(at, 1) {
		noticed.Wait = stormInterval
	}
	return noticed, true
}

// BadLink returns the port that a trap from 129 to 131 is about, if it comes from that port's own node.
// Only a LID-routed packet shows that: one by directed route gets the LID of the last switch on its way,
// and any port that has no LID yet sends from LID 0.
func BadLink(net *subnet.Subnet, trap *hw.Packet) (status.Place, bool) {
	notice := (*mad.Notice)(trap.MAD.Data())
	if net == nil || trap.MAD.Class() != mad.ClassLIDRouted || !notice.Generic() || notice.Number() < mad.TrapLinkIntegrity || notice.Number() > mad.TrapFlowControl {
		return status.Place{}, false
	}
	lid, port := notice.Port()
	sender, known := net.ByLID(trap.Peer.LID)
	if named, exists := net.ByLID(lid); !known || !exists || named != sender {
		return status.Place{}, false
	}
	return status.Place{GUID: net.Nodes[sender.Node].Info.GUID(), Port: cmp.Or(sender.Port, port)}, true
}
