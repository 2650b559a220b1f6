package metrics

import (
	"maps"
	"time"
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

// Usage returns the work done since the metrics were made.
func (m *Metrics) Usage() Usage {
	u := Usage{
		Span: m.Now(), Actors: map[string]ActorUsage{}, Limited: m.SMP.timeLimited(),
		RoundTrip: m.SMP.roundTrip.read(), Retries: m.SMP.retried.Load(), Failures: m.SMP.failed.Load(),
		SA: m.SA.latency.read(), SADropped: m.SA.dropped.Load(),
	}
	for slot := range u.sent {
		for method := range u.sent[slot] {
			u.sent[slot][method] = m.SMP.sent[slot][method].Load()
		}
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	for name, k := range m.kinds {
		u.Actors[name] = ActorUsage{k.wait.read(), k.handling.read(), k.restarts.Load()}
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

// SMPs counts the requests sent, under names such as "Get PortInfo", and in all.
// Counter queries and congestion control are no sweep's work, and are left out.
func (u Usage) SMPs() (counts map[string]uint64, total uint64) {
	counts = map[string]uint64{}
	for slot := range u.sent {
		for method, n := range u.sent[slot] {
			if n > 0 && slot != performanceSlot && slot != congestionSlot {
				counts[methodNames[method]+" "+slotName(slot)] = n
				total += n
			}
		}
	}
	return counts, total
}
