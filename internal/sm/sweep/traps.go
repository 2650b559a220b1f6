package sweep

import (
	"fmt"
	"time"

	"golang.org/x/time/rate"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/internal/sm/discovery"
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
	mad.TrapLinkIntegrity: "a link passed its threshold of physical errors",
	mad.TrapBufferOverrun: "a link passed its threshold of buffer overruns",
	mad.TrapFlowControl:   "a link's flow control watchdog expired",
	mad.TrapBadMKey:       "an SMP with a wrong M_Key",
	mad.TrapBadPKey:       "a packet with a wrong P_Key",
	mad.TrapBadQKey:       "a packet with a wrong Q_Key",
	mad.TrapSwitchBadPKey: "a packet with a wrong P_Key at a switch port",
}

// A TrapFilter turns traps into requests, and keeps a storm from causing sweeps without end.
// The zero value is ready.
type TrapFilter struct {
	// allowances is by keeper index, so that no sender can make it grow. Unknown senders share -1.
	allowances map[int32]*rate.Limiter
	reports    *rate.Limiter
}

// Request returns the sweep that a trap calls for, if any, and how long it should wait.
func (f *TrapFilter) Request(b *status.Status, t *Term, notice *mad.Notice, from uint16, at time.Time) (*Request, time.Duration) {
	if !notice.Generic() {
		return nil, 0
	}
	if f.allowances == nil {
		f.allowances, f.reports = map[int32]*rate.Limiter{}, rate.NewLimiter(1, trapBurst)
	}
	// The last published view, since the draft may be in the middle of a discovery.
	net, sender, keeper := b.Subnet(), fmt.Sprintf("LID %d", from), int32(-1)
	if net != nil {
		e, known := net.ByLID(from)
		if from == 0 {
			e, known = net.Local, true
		}
		if known {
			sender, keeper = net.Nodes[e.Node].Name(), net.Owner(e)
		}
	}
	depth := discovery.Ports
	switch number := notice.Number(); number {
	case mad.TrapLinkState:
	case mad.TrapLocalChange, mad.TrapSystemGUID:
		depth = discovery.Everything
	default:
		if meaning, ok := trapMeanings[number]; ok && f.reports.AllowN(at, 1) {
			b.Eventf("trap", "%s reports %s (trap %d)", sender, meaning, number)
		}
		return nil, 0
	}
	request := &Request{Trapped: at, Causes: []string{fmt.Sprintf("trap %d from %s", notice.Number(), sender)}}
	wait := stormInterval
	if keeper < 0 {
		request.Scope.All = discovery.Poll
	} else {
		guid := net.Nodes[keeper].Info.GUID()
		if request.Scope.Add(guid, depth); t.avoids.Holding(guid) {
			wait = heldInterval
		}
	}
	if f.allowances[keeper] == nil {
		f.allowances[keeper] = rate.NewLimiter(rate.Every(wait), trapBurst)
	}
	allowance := f.allowances[keeper]
	if allowance.SetLimitAt(at, rate.Every(wait)); allowance.AllowN(at, 1) {
		wait = 0
	}
	return request, wait
}
