package metrics

import (
	"cmp"
	"slices"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
)

// A kind gathers the mailboxes that share the label "actor".
type kind struct {
	wait, handling *histogram
	restarts       atomic.Uint64
	// live is guarded by Metrics.mu.
	live map[*Mailbox]struct{}
}

// A Mailbox measures one actor. Its own figures stay out of Prometheus.
type Mailbox struct {
	metrics              *Metrics
	kind                 *kind
	name                 string
	depth                func() int
	messages, wait, busy atomic.Int64
}

// Mailbox starts measuring an actor, whose queue length depth reads.
func (m *Metrics) Mailbox(kindName, name string, depth func() int) *Mailbox {
	m.mu.Lock()
	defer m.mu.Unlock()
	k := m.kinds[kindName]
	if k == nil {
		k = m.newKind(kindName)
		m.kinds[kindName] = k
	}
	b := &Mailbox{metrics: m, kind: k, name: name, depth: depth}
	k.live[b] = struct{}{}
	return b
}

func (m *Metrics) newKind(name string) *kind {
	s, label := m.series, prometheus.Labels{"actor": name}
	k := &kind{
		wait:     s.histogramOf("mailbox_wait_seconds", "Time that messages spent in a mailbox.", label),
		handling: s.histogramOf("mailbox_handling_seconds", "Time that actors spent on a message.", label),
		live:     map[*Mailbox]struct{}{},
	}
	s.gaugeOf("mailbox_depth", "Messages waiting for actors of this kind.", label, func() float64 {
		_, depth := m.Depth(name)
		return float64(depth)
	})
	s.counterOf("mailbox_messages_total", "Messages handled.", label, func() float64 { return float64(k.handling.read().Count) })
	s.counterOf("actor_restarts_total", "Restarts after a panic.", label, func() float64 { return float64(k.restarts.Load()) })
	return k
}

// Handled records one message.
func (b *Mailbox) Handled(wait, busy time.Duration) {
	b.messages.Add(1)
	b.wait.Add(int64(wait))
	b.busy.Add(int64(busy))
	b.kind.wait.observe(wait)
	b.kind.handling.observe(busy)
}

// Restarted records a restart.
func (b *Mailbox) Restarted() { b.kind.restarts.Add(1) }

// Close forgets an actor that has stopped. What it added to its kind's series stays.
func (b *Mailbox) Close() {
	b.metrics.mu.Lock()
	defer b.metrics.mu.Unlock()
	delete(b.kind.live, b)
}

// Depth counts the live actors of a kind and the messages waiting for them.
func (m *Metrics) Depth(kindName string) (actors, depth int) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if k := m.kinds[kindName]; k != nil {
		for b := range k.live {
			actors, depth = actors+1, depth+b.depth()
		}
	}
	return actors, depth
}

// An Actor is one actor's figures since it was spawned.
type Actor struct {
	Name       string
	Depth      int
	Messages   int64
	Wait, Busy time.Duration
}

// Busiest returns the at most n actors of a kind that have spent longest on messages.
func (m *Metrics) Busiest(kindName string, n int) []Actor {
	var actors []Actor
	m.mu.Lock()
	if k := m.kinds[kindName]; k != nil {
		for b := range k.live {
			actors = append(actors, Actor{b.name, b.depth(), b.messages.Load(), time.Duration(b.wait.Load()), time.Duration(b.busy.Load())})
		}
	}
	m.mu.Unlock()
	slices.SortFunc(actors, func(a, b Actor) int { return cmp.Or(cmp.Compare(b.Busy, a.Busy), cmp.Compare(a.Name, b.Name)) })
	return actors[:min(n, len(actors))]
}
