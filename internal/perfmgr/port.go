package perfmgr

import (
	"fmt"
	"strings"
	"time"
)

// pollsToClear is how many polls in a row must find no new error before a link counts as well.
const pollsToClear = 3

// A Port is what the polls have found at one port.
type Port struct {
	// Totals go on through saturation and resets. They start from what the device held at the first poll.
	Totals Values
	// Errors says how the link's own errors last rose. It is empty for a link that is well.
	Errors string
	// Congestion says how much the port waited or discarded between the last two polls, if too much.
	Congestion string
	// XmitRate and RcvRate are in bytes a second, between the last two polls.
	XmitRate, RcvRate float32
	// Saturated means that a counter was found stopped at its limit, so that its total is too low.
	Saturated bool

	cleanPolls uint8
	polled     time.Time
	// last is the previous reading. Its traffic counters have 64 bits if wide is set.
	last Values
	wide bool
}

// update enters a reading, and returns the counters to clear before they reach their limits.
func (p *Port) update(reading Values, wide bool, now time.Time, waitThreshold uint64) (nearLimit uint32) {
	var rise Values
	first := p.polled.IsZero()
	for c := range counters {
		rise[c] = reading[c]
		if !first && c.isTraffic() && wide != p.wide {
			rise[c] = 0
		} else if reading[c] >= p.last[c] {
			// Anything less means that somebody has cleared the counter, or the device has restarted.
			rise[c] -= p.last[c]
		}
		p.Totals[c] += rise[c]
		if !wide || !c.isTraffic() {
			p.Saturated = p.Saturated || reading[c] == c.limit()
			if reading[c] > c.limit()/4*3 {
				nearLimit |= 1 << c
			}
		}
	}
	if !first {
		p.judge(&rise, now.Sub(p.polled), waitThreshold)
	}
	p.last, p.wide, p.polled = reading, wide, now
	return nearLimit
}

func (p *Port) judge(rise *Values, span time.Duration, waitThreshold uint64) {
	if seconds := float32(span.Seconds()); seconds > 0 {
		p.XmitRate, p.RcvRate = 4*float32(rise[XmitData])/seconds, 4*float32(rise[RcvData])/seconds
	}
	p.Congestion = describe(rise, span, func(c Counter) bool { return c == XmitDiscards || c == XmitWait && rise[c] > waitThreshold })
	p.cleanPolls++
	if errors := describe(rise, span, Counter.blamesLink); errors != "" {
		p.Errors, p.cleanPolls = errors, 0
	} else if p.cleanPolls >= pollsToClear {
		p.Errors = ""
	}
}

func describe(rise *Values, span time.Duration, counts func(Counter) bool) string {
	var parts []string
	for c := range counters {
		if rise[c] > 0 && counts(c) {
			parts = append(parts, fmt.Sprintf("%s +%d", c, rise[c]))
		}
	}
	if parts == nil {
		return ""
	}
	return fmt.Sprintf("%s in %v", strings.Join(parts, ", "), span.Round(100*time.Millisecond))
}

// cleared records that the device has zeroed the counters in mask.
func (p *Port) cleared(mask uint32) {
	for c := range counters {
		if mask>>c&1 != 0 {
			p.last[c] = 0
		}
	}
}

// ErrorCount sums the port's error counters.
func (p *Port) ErrorCount() (sum uint64) {
	for c := Counter(0); c.IsError(); c++ {
		sum += p.Totals[c]
	}
	return sum
}
