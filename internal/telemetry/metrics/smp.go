package metrics

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/weft-sm/weft/hw/mad"
)

// A Limit is what keeps the pipeline from sending more.
type Limit uint8

const (
	// Idle means that nothing is queued or in flight.
	Idle Limit = iota
	// Replies means that all that was queued has been sent.
	Replies
	// Switches means that every switch with work has its own window full.
	Switches
	// Ceiling means that the fabric-wide window is full, and as wide as it may grow.
	Ceiling
	// Window means that the fabric-wide window is full, and narrower than it may grow.
	Window
	limits
)

func (l Limit) String() string {
	return [...]string{"idle", "replies", "max_switch_smps", "max_wire_smps", "adaptive_window"}[l]
}

// The counts of requests are indexed by attribute. MADs of other classes and attributes that are not
// the standard's take slots that no attribute has.
const (
	attributeSlots  = int(mad.AttrSMInfo) + 1
	otherSlot       = 0
	performanceSlot = 1
	congestionSlot  = 2
	// The attributes of virtual ports follow, in their order.
	vportSlot  = 3
	vportSlots = int(mad.AttrVPortPKeyTable-mad.AttrVirtualizationInfo) + 1
)

func slotName(slot int) string {
	switch slot {
	case otherSlot:
		return "other"
	case performanceSlot:
		return "PerfMgt"
	case congestionSlot:
		return "CongestionControl"
	}
	if slot < vportSlot+vportSlots {
		slot += int(mad.AttrVirtualizationInfo) - vportSlot
	}
	return mad.Attr(slot).String()
}

func slotOf(attr mad.Attr) int {
	switch {
	case attr >= mad.AttrVirtualizationInfo && attr <= mad.AttrVPortPKeyTable:
		return vportSlot + int(attr-mad.AttrVirtualizationInfo)
	case int(attr) >= attributeSlots:
		return otherSlot
	}
	return int(attr)
}

var methodNames = [...]string{"Get", "Set"}

// SMP measures the pipeline of Gets and Sets.
type SMP struct {
	now                        func() time.Duration
	sent                       [attributeSlots][len(methodNames)]atomic.Uint64
	roundTrip                  *histogram
	retried, failed, discarded atomic.Uint64
	window, inFlight, queued   atomic.Int64

	mu      sync.Mutex
	limit   Limit
	since   time.Duration
	limited [limits]time.Duration
}

func newSMP(s series, now func() time.Duration) *SMP {
	p := &SMP{now: now, roundTrip: s.histogramOf("smp_round_trip_seconds", "Time from a request to its response.", nil)}
	gauge := func(name, help string, v *atomic.Int64) {
		s.gaugeOf(name, help, nil, func() float64 { return float64(v.Load()) })
	}
	gauge("smp_window", "Requests that may be in flight at once.", &p.window)
	gauge("smp_in_flight", "Requests that await a response.", &p.inFlight)
	gauge("smp_queued", "Requests that wait for the wire.", &p.queued)
	counter := func(name, help string, labels prometheus.Labels, v *atomic.Uint64) {
		s.counterOf(name, help, labels, func() float64 { return float64(v.Load()) })
	}
	counter("smp_retries_total", "Requests sent again after a timeout.", nil, &p.retried)
	counter("smp_failures_total", "Requests that no try got an answer to.", nil, &p.failed)
	counter("mads_discarded_total", "Malformed, late or duplicate MADs.", nil, &p.discarded)
	for _, attr := range []mad.Attr{
		otherSlot, performanceSlot, congestionSlot, mad.AttrNodeDescription, mad.AttrNodeInfo, mad.AttrSwitchInfo, mad.AttrGUIDInfo, mad.AttrPortInfo,
		mad.AttrPKeyTable, mad.AttrSLToVL, mad.AttrVLArbitration, mad.AttrLFT, mad.AttrMFT, mad.AttrSMInfo,
		mad.AttrVirtualizationInfo, mad.AttrVPortInfo, mad.AttrVNodeInfo, mad.AttrVPortState, mad.AttrVNodeDescription, mad.AttrVPortPKeyTable,
	} {
		slot := slotOf(attr)
		for method, name := range methodNames {
			labels := prometheus.Labels{"attribute": slotName(slot), "method": name}
			counter("smp_requests_total", "Requests sent, retries included.", labels, &p.sent[slot][method])
		}
	}
	for l := range limits {
		s.counterOf("smp_limited_seconds_total", "Time by what kept the pipeline from sending more.",
			prometheus.Labels{"by": l.String()}, func() float64 { return p.timeLimited()[l].Seconds() })
	}
	return p
}

// Sent counts a Get or Set that goes on the wire, each try.
func (p *SMP) Sent(m mad.MAD) {
	slot, method := slotOf(m.Attr()), 0
	switch {
	case m.Class() == mad.ClassPerformance:
		slot = performanceSlot
	case m.Class() == mad.ClassCongestion:
		slot = congestionSlot
	}
	if m.Method() == mad.Set {
		method = 1
	}
	p.sent[slot][method].Add(1)
}

// Answered records a response's round trip.
func (p *SMP) Answered(roundTrip time.Duration) { p.roundTrip.observe(roundTrip) }

// Retried counts a request that is sent again.
func (p *SMP) Retried() { p.retried.Add(1) }

// Failed counts a request that was given up.
func (p *SMP) Failed() { p.failed.Add(1) }

// Discarded counts a malformed, late or duplicate MAD.
func (p *SMP) Discarded() { p.discarded.Add(1) }

// Pipeline records the pipeline's state once it has sent all that it may. An open request is in flight or awaits its next try.
func (p *SMP) Pipeline(window, ceiling, inFlight, queued, open int) {
	p.window.Store(int64(window))
	p.inFlight.Store(int64(inFlight))
	p.queued.Store(int64(queued))
	limit := Idle
	switch {
	case inFlight >= ceiling:
		limit = Ceiling
	case inFlight >= window:
		limit = Window
	case queued > 0:
		limit = Switches
	case open > 0:
		limit = Replies
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if limit != p.limit {
		now := p.now()
		p.limited[p.limit] += now - p.since
		p.limit, p.since = limit, now
	}
}

// Window is the present width of the fabric-wide window.
func (p *SMP) Window() int { return int(p.window.Load()) }

func (p *SMP) timeLimited() [limits]time.Duration {
	p.mu.Lock()
	defer p.mu.Unlock()
	limited := p.limited
	limited[p.limit] += p.now() - p.since
	return limited
}
