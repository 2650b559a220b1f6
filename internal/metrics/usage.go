package metrics

import (
	"maps"
	"math"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	dto "github.com/prometheus/client_model/go"
)

// Usage is the work done over a span of time.
type Usage struct {
	Span   time.Duration
	Actors map[string]ActorUsage
	// Limited divides the span by what held the pipeline back.
	Limited           [limits]time.Duration
	RoundTrip         Times
	Retries, Failures uint64
	SA                Times
	SADropped         uint64

	sent [attributeSlots][len(methodNames)]uint64
}

// ActorUsage is the work of one kind of actor.
type ActorUsage struct {
	Wait, Handling Times
	Restarts       uint64
}

// Times is a distribution of durations.
type Times struct {
	Count uint64
	Sum   time.Duration
	// atMost counts the durations within each of shortBuckets.
	atMost [11]uint64
}

// An SMPCount is the number of requests with one attribute and method.
type SMPCount struct {
	Attribute, Method string
	Count             uint64
}

// Usage returns the work done since the metrics were made.
func (m *Metrics) Usage() Usage {
	u := Usage{
		Span: m.Now(), Actors: map[string]ActorUsage{}, Limited: m.SMP.timeLimited(),
		RoundTrip: read(m.SMP.roundTrip), Retries: m.SMP.retried.Load(), Failures: m.SMP.failed.Load(),
		SA: read(m.SA.latency), SADropped: m.SA.dropped.Load(),
	}
	for slot := range u.sent {
		for method := range u.sent[slot] {
			u.sent[slot][method] = m.SMP.sent[slot][method].Load()
		}
	}
	m.mu.Lock()
	kinds := maps.Clone(m.kinds)
	m.mu.Unlock()
	for name, k := range kinds {
		u.Actors[name] = ActorUsage{read(k.wait), read(k.handling), k.restarts.Load()}
	}
	return u
}

// Since returns the work done between an earlier reading and u.
func (u Usage) Since(earlier Usage) Usage {
	u.Span -= earlier.Span
	u.RoundTrip, u.SA = u.RoundTrip.since(earlier.RoundTrip), u.SA.since(earlier.SA)
	u.Retries -= earlier.Retries
	u.Failures -= earlier.Failures
	u.SADropped -= earlier.SADropped
	for l := range u.Limited {
		u.Limited[l] -= earlier.Limited[l]
	}
	for slot := range u.sent {
		for method := range u.sent[slot] {
			u.sent[slot][method] -= earlier.sent[slot][method]
		}
	}
	u.Actors = maps.Clone(u.Actors)
	for name, a := range u.Actors {
		e := earlier.Actors[name]
		u.Actors[name] = ActorUsage{a.Wait.since(e.Wait), a.Handling.since(e.Handling), a.Restarts - e.Restarts}
	}
	return u
}

// SMPs lists the requests sent, and their total.
func (u Usage) SMPs() (counts []SMPCount, total uint64) {
	for slot := range u.sent {
		for method, n := range u.sent[slot] {
			if n > 0 {
				counts, total = append(counts, SMPCount{slotName(slot), methodNames[method], n}), total+n
			}
		}
	}
	return counts, total
}

func read(h prometheus.Histogram) Times {
	var m dto.Metric
	_ = h.Write(&m) // a histogram's Write has no failure
	t := Times{Count: m.Histogram.GetSampleCount(), Sum: seconds(m.Histogram.GetSampleSum())}
	for i, b := range m.Histogram.Bucket {
		t.atMost[i] = b.GetCumulativeCount()
	}
	return t
}

func seconds(s float64) time.Duration { return time.Duration(math.Round(s * float64(time.Second))) }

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
	rank, low, below := q*float64(t.Count), 0.0, 0.0
	for i, high := range shortBuckets {
		within := float64(t.atMost[i])
		if within >= rank && within > below {
			return seconds(low + (high-low)*(rank-below)/(within-below))
		}
		low, below = high, within
	}
	return seconds(low)
}
