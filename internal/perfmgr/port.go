package perfmgr

import (
	"fmt"
	"strings"
	"time"

	"github.com/weft-sm/weft/internal/policy/config"
)

// judged holds the counters that speak against a port's own link. The others have their causes in routes,
// keys or congestion, and PortRcvRemotePhysicalErrors in some link before this one.
var judged = [...]Counter{SymbolErrors, LinkRecoveries, LinkDowned, RcvErrors, LinkIntegrityErrors, BufferOverruns, FECUncorrectableBlocks}

func hourlyLimits(c *config.Config) [len(judged)]uint32 {
	return [...]uint32{c.MaxSymbolErrors, c.MaxLinkRecoveries, c.MaxLinkDowns, c.MaxRcvErrors, c.MaxIntegrityErrors, c.MaxBufferOverruns, c.MaxFECFailures}
}

// An Excess is a counter that has passed its limit.
type Excess struct {
	// GUID and Port name the node and the port.
	GUID    uint64
	Port    uint8
	Counter Counter
	// Rise is what the counter gained in the Span between two polls, and Limit what it may in an hour.
	Rise  uint64
	Span  time.Duration
	Limit uint32
}

// A Port is what the polls have found at one port.
type Port struct {
	// Totals go on through saturation and resets. They start from what the device held at the first poll.
	Totals Values
	// Has holds the counters that the port gave when it last answered, at Polled.
	Has    Set
	Polled time.Time
	// Congestion says how much the port waited or discarded between the last two polls, if too much.
	Congestion string
	// Rates are those between the last two polls.
	Rates
	// Saturated means that a counter was found stopped at its limit, so that its total is too low.
	Saturated bool

	// last is the previous reading, of which wide holds the counters with 64 bits.
	last Values
	wide Set
	// epoch is that of the port's link at the time, and fec its form of FEC counters in fecEpoch.
	epoch, fecEpoch uint32
	fec             fecForm
	// levels holds the recent errors of each judged counter. They leak away at the rate of its limit.
	levels [len(judged)]float32
	// unsampled is what the history has yet to get, and the seconds that it took.
	unsampled        Rates
	unsampledSeconds float32
}

// Rates are by the second.
type Rates struct {
	// Xmit and Rcv are in bytes, Wait in ticks of PortXmitWait and Corrected in blocks that FEC has corrected.
	Xmit, Rcv, Wait, Corrected float32
}

func (r Rates) times(factor float32) Rates {
	return Rates{r.Xmit * factor, r.Rcv * factor, r.Wait * factor, r.Corrected * factor}
}

func (r Rates) plus(o Rates) Rates {
	return Rates{r.Xmit + o.Xmit, r.Rcv + o.Rcv, r.Wait + o.Wait, r.Corrected + o.Corrected}
}

// update enters a reading, and returns how much each counter rose and in what time. That is 0 at the first.
func (p *Port) update(r *reading, now time.Time) (rise Values, span time.Duration) {
	first := p.Polled.IsZero()
	for c := range counters {
		switch {
		case !r.has.Has(c):
		case !first && (!p.Has.Has(c) || r.wide.Has(c) != p.wide.Has(c)):
		case r.Values[c] >= p.last[c]:
			rise[c] = r.Values[c] - p.last[c]
		default: // somebody has cleared it, or the device has restarted
			rise[c] = r.Values[c]
		}
		p.Totals[c] += rise[c]
	}
	if !first {
		span = max(now.Sub(p.Polled), time.Microsecond)
		gained := Rates{4 * float32(rise[XmitData]), 4 * float32(rise[RcvData]), float32(rise[XmitWait]), float32(rise[FECCorrectedBlocks])}
		p.Rates = gained.times(float32(1 / span.Seconds()))
		p.unsampled, p.unsampledSeconds = p.unsampled.plus(gained), p.unsampledSeconds+float32(span.Seconds())
	}
	p.last, p.Has, p.wide, p.Polled, p.Saturated = r.Values, r.has, r.wide, now, p.Saturated || r.stopped != 0
	return rise, span
}

// judge returns the counters that have passed their limits. A link that goes down or trains counts all kinds of
// error, so those of a bounce are excused: one that the manager has seen, or is about to.
func (p *Port) judge(rise *Values, span time.Duration, seenToBounce bool, cfg *config.Config) (found []Excess) {
	var congestion []string
	for _, c := range [...]Counter{XmitDiscards, XmitWait} {
		if c == XmitDiscards && rise[c] > 0 && !seenToBounce || c == XmitWait && rise[c] > uint64(cfg.PerfmgrXmitWaitThreshold) {
			congestion = append(congestion, fmt.Sprintf("%s +%d", c, rise[c]))
		}
	}
	if p.Congestion = ""; congestion != nil {
		p.Congestion = fmt.Sprintf("%s in %v", strings.Join(congestion, ", "), span.Round(100*time.Millisecond))
	}
	for i, limit := range hourlyLimits(cfg) {
		c := judged[i]
		level := float64(p.levels[i]) - float64(limit)*span.Hours()
		if !seenToBounce && rise[LinkDowned] != 1 {
			level += float64(rise[c])
		}
		if limit > 0 && level > float64(limit) && rise[c] > 0 {
			found = append(found, Excess{Counter: c, Rise: rise[c], Span: span, Limit: limit})
		}
		p.levels[i] = float32(min(max(level, 0), float64(limit)))
	}
	return found
}

// cleared records that the device has zeroed some counters.
func (p *Port) cleared(s Set) {
	for c := range counters {
		if s.Has(c) {
			p.last[c] = 0
		}
	}
}

// ErrorCount sums the port's error counters.
func (p *Port) ErrorCount() (sum uint64) {
	for c := range counters {
		if c.IsError() {
			sum += p.Totals[c]
		}
	}
	return sum
}
