package metrics

import (
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
)

// SA measures the subnet administrator.
type SA struct {
	requests, drops *prometheus.CounterVec
	latency         *histogram
	dropped         atomic.Uint64
}

func newSA(s series) *SA {
	return &SA{
		requests: s.counters("sa_requests_total", "SA requests answered.", "record"),
		drops:    s.counters("sa_dropped_total", "SA requests dropped.", "reason"),
		latency:  s.histogramOf("sa_answer_seconds", "Time from an SA request's arrival to its answer.", nil),
	}
}

// Answered records a request. The record's name must come from a fixed set, never from the wire.
func (s *SA) Answered(record string, took time.Duration) {
	s.requests.WithLabelValues(record).Inc()
	s.latency.observe(took)
}

// Dropped counts a request that gets no answer. The reason must come from a fixed set.
func (s *SA) Dropped(reason string) {
	s.drops.WithLabelValues(reason).Inc()
	s.dropped.Add(1)
}
