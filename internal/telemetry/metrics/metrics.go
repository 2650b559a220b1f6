// Package metrics measures the daemon: its mailboxes, its SMP pipeline, its sweeps and its SA.
// No series is labelled by a device, so their number does not grow with the fabric.
package metrics

import (
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/weft-sm/weft/hw/mad"
)

// longBuckets run from 250 µs to 262 s.
var longBuckets = prometheus.ExponentialBuckets(250e-6, 4, 11)

// Metrics holds the series of one daemon. Any goroutine may call its methods.
type Metrics struct {
	Registry *prometheus.Registry
	SMP      *SMP
	SA       *SA

	series         series
	epoch          time.Time
	sweeps, phases *prometheus.HistogramVec
	repairs        prometheus.Observer
	blocks         prometheus.Counter
	traps          *prometheus.CounterVec
	deadLetters    prometheus.Counter

	mu    sync.Mutex
	kinds map[string]*kind
}

// New returns metrics with a registry of their own.
func New() *Metrics {
	registry := prometheus.NewRegistry()
	s := series{promauto.With(registry), registry}
	m := &Metrics{
		Registry: registry, series: s, epoch: time.Now(), kinds: map[string]*kind{},
		sweeps:      s.histograms("sweep_seconds", "Duration of sweeps.", longBuckets, "kind"),
		phases:      s.histograms("sweep_phase_seconds", "Duration of the phases of sweeps.", longBuckets, "phase"),
		repairs:     s.histograms("repair_seconds", "Time from learning of a failure to its repair.", longBuckets).WithLabelValues(),
		blocks:      s.counters("table_blocks_changed_total", "LFT blocks rewritten.").WithLabelValues(),
		traps:       s.counters("traps_total", "Traps received.", "trap"),
		deadLetters: s.counters("dead_letters_total", "Messages sent to an actor that had stopped.").WithLabelValues(),
	}
	m.SMP, m.SA = newSMP(s, m.Now), newSA(s)
	return m
}

// Now is the time on the clock that mailboxes are measured by. It is cheaper than time.Now.
func (m *Metrics) Now() time.Duration { return time.Since(m.epoch) }

// Swept records a finished sweep and the LFT blocks that it changed.
func (m *Metrics) Swept(kind string, took time.Duration, blocks int) {
	m.sweeps.WithLabelValues(kind).Observe(took.Seconds())
	m.blocks.Add(float64(blocks))
}

// Phase records a finished phase.
func (m *Metrics) Phase(name string, took time.Duration) {
	m.phases.WithLabelValues(name).Observe(took.Seconds())
}

// Repaired records the time from learning of a failure to the last table write of its repair.
func (m *Metrics) Repaired(took time.Duration) { m.repairs.Observe(took.Seconds()) }

// DeadLetter counts a message that found no actor.
func (m *Metrics) DeadLetter() { m.deadLetters.Inc() }

var trapNames = map[uint16]string{
	mad.TrapLinkState: "link_state", mad.TrapLinkIntegrity: "link_integrity", mad.TrapBufferOverrun: "buffer_overrun",
	mad.TrapFlowControl: "flow_control", mad.TrapLocalChange: "local_change", mad.TrapSystemGUID: "system_guid",
	mad.TrapBadMKey: "bad_m_key", mad.TrapBadPKey: "bad_p_key", mad.TrapBadQKey: "bad_q_key", mad.TrapSwitchBadPKey: "bad_p_key",
}

// Trap counts a trap. Numbers without a name share a series, since devices choose them.
func (m *Metrics) Trap(number uint16) {
	name, ok := trapNames[number]
	if !ok {
		name = "other"
	}
	m.traps.WithLabelValues(name).Inc()
}

// series makes and registers series under the project's prefix.
type series struct {
	promauto.Factory
	registry *prometheus.Registry
}

func (s series) counters(name, help string, labels ...string) *prometheus.CounterVec {
	return s.NewCounterVec(prometheus.CounterOpts{Namespace: "weft", Name: name, Help: help}, labels)
}

func (s series) histograms(name, help string, buckets []float64, labels ...string) *prometheus.HistogramVec {
	return s.NewHistogramVec(prometheus.HistogramOpts{Namespace: "weft", Name: name, Help: help, Buckets: buckets}, labels)
}

func (s series) counterOf(name, help string, labels prometheus.Labels, read func() float64) {
	s.NewCounterFunc(prometheus.CounterOpts{Namespace: "weft", Name: name, Help: help, ConstLabels: labels}, read)
}

func (s series) gaugeOf(name, help string, labels prometheus.Labels, read func() float64) {
	s.NewGaugeFunc(prometheus.GaugeOpts{Namespace: "weft", Name: name, Help: help, ConstLabels: labels}, read)
}
