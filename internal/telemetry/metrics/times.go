package metrics

import (
	"math/bits"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
)

// Buckets run from 4 µs to 4 s, each four times the last.
const (
	firstBound = 4 * time.Microsecond
	buckets    = 11
)

func bound(bucket int) time.Duration { return firstBound << (2 * bucket) }

// A histogram is fed once for each SMP and twice for each message. It costs two additions,
// a fraction of what the library's own does.
type histogram struct {
	counts [buckets + 1]atomic.Uint64
	sum    atomic.Int64
}

func (s series) histogramOf(name, help string, labels prometheus.Labels) *histogram {
	h, description := new(histogram), prometheus.NewDesc("weft_"+name, help, nil, labels)
	s.registry.MustRegister(prometheus.CollectorFunc(func(out chan<- prometheus.Metric) {
		t, atMost := h.read(), map[float64]uint64{}
		for i, count := range t.atMost {
			atMost[bound(i).Seconds()] = count
		}
		out <- prometheus.MustNewConstHistogram(description, t.Count, t.Sum.Seconds(), atMost)
	}))
	return h
}

func (h *histogram) observe(d time.Duration) {
	bucket := (bits.Len64(uint64(max(d-1, 0)/firstBound)) + 1) / 2
	h.counts[min(bucket, buckets)].Add(1)
	h.sum.Add(int64(d))
}

func (h *histogram) read() Times {
	t := Times{Sum: time.Duration(h.sum.Load())}
	for i := range t.atMost {
		t.Count += h.counts[i].Load()
		t.atMost[i] = t.Count
	}
	t.Count += h.counts[buckets].Load()
	return t
}

// Times is a distribution of durations.
type Times struct {
	Count  uint64
	Sum    time.Duration
	atMost [buckets]uint64
}

func (t Times) since(earlier Times) Times {
	t.Count -= earlier.Count
	t.Sum -= earlier.Sum
	for i := range t.atMost {
		t.atMost[i] -= earlier.atMost[i]
	}
	return t
}

// Mean is zero where there are no durations.
func (t Times) Mean() time.Duration { return t.Sum / time.Duration(max(t.Count, 1)) }

// Quantile estimates as Prometheus does: linearly within a bucket, and no higher than the last.
func (t Times) Quantile(q float64) time.Duration {
	if t.Count == 0 {
		return 0
	}
	rank, below, low := q*float64(t.Count), 0.0, time.Duration(0)
	for i, count := range t.atMost {
		within := float64(count)
		if within >= rank && within > below {
			return low + time.Duration(float64(bound(i)-low)*(rank-below)/(within-below))
		}
		low, below = bound(i), within
	}
	return low
}
