package perfmgr

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/weft-sm/weft/internal/policy/config"
	"github.com/weft-sm/weft/internal/subnet"
)

// FaultSource is the source of the faults that polls find.
const FaultSource = "perfmgr"

// maxGonePorts bounds what perfmgr_rm_nodes FALSE keeps.
const maxGonePorts = 65536

// A Monitor keeps the ports' counters. One goroutine polls, and any may call the other methods.
// The zero Monitor is ready for use.
type Monitor struct {
	mu      sync.RWMutex
	nodes   map[uint64]*node
	summary Summary
	// began is when the totals did.
	began time.Time
	// requests wait for a poll that starts after them.
	requests []chan struct{}

	// seen has the nodes as the last poll knew them, and nextSample is when the history is due for rates.
	seen       *subnet.Subnet
	nextSample time.Time
}

type node struct {
	capabilities uint16
	asked        bool
	// description names a node that is gone, but whose totals are kept.
	description string
	gone        bool
	// ports begins with port 1.
	ports []Port
}

// A Summary describes the last poll of all ports.
type Summary struct {
	Polls                      int
	Start                      time.Time
	Took                       time.Duration
	Ports, Unanswered, Queries int
}

// Summary describes the last poll of all ports.
func (m *Monitor) Summary() Summary {
	m.mu.RLock()
	defer m.mu.RUnlock()
	return m.summary
}

// Port returns what is known of a port, and whether it has ever answered.
func (m *Monitor) Port(guid uint64, number uint8) (p Port, answered bool) {
	m.Ports(guid, func(at uint8, known *Port) {
		if at == number {
			p, answered = *known, true
		}
	})
	return p, answered
}

// Ports visits those of a node that have ever answered. visit must not wait, nor keep the port.
func (m *Monitor) Ports(guid uint64, visit func(number uint8, p *Port)) {
	m.mu.RLock()
	defer m.mu.RUnlock()
	if n := m.nodes[guid]; n != nil {
		for i := range n.ports {
			if n.ports[i].Has != 0 {
				visit(uint8(i+1), &n.ports[i])
			}
		}
	}
}

// Gone returns the descriptions, by GUID, of the nodes whose totals are kept although they have left.
func (m *Monitor) Gone() map[uint64]string {
	m.mu.RLock()
	defer m.mu.RUnlock()
	gone := map[uint64]string{}
	for guid, n := range m.nodes {
		if n.gone {
			gone[guid] = n.description
		}
	}
	return gone
}

// Began is the time of the first poll, or of the last Clear.
func (m *Monitor) Began() time.Time {
	m.mu.RLock()
	defer m.mu.RUnlock()
	return m.began
}

// Clear zeroes the totals, and forgets recent errors and the nodes that are gone. The devices' own counters stay as they are.
func (m *Monitor) Clear() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.began = time.Now()
	maps.DeleteFunc(m.nodes, func(_ uint64, n *node) bool { return n.gone })
	for _, n := range m.nodes {
		for i := range n.ports {
			p := &n.ports[i]
			p.Totals, p.Congestion, p.Saturated = Values{}, "", false
			clear(p.levels[:])
		}
	}
}

// Request asks for a poll out of turn, and waits for its end.
func (m *Monitor) Request(ctx context.Context) error {
	done := make(chan struct{})
	m.mu.Lock()
	m.requests = append(m.requests, done)
	m.mu.Unlock()
	select {
	case <-done:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// Due reports whether it is time to poll all ports.
func (m *Monitor) Due(cfg *config.Config) bool {
	m.mu.RLock()
	defer m.mu.RUnlock()
	return len(m.requests) > 0 || cfg.Perfmgr && time.Since(m.summary.Start) >= cfg.PerfmgrSweepTimeS
}

// Current reports whether a poll's readings may still be shown as the present.
func (s Summary) Current(cfg *config.Config) bool {
	return s.Polls > 0 && time.Since(s.Start) < 3*max(cfg.PerfmgrSweepTimeS, s.Took)+time.Minute
}

// follow makes room for new nodes, and forgets those that have left unless they are to be kept.
func (m *Monitor) follow(net *subnet.Subnet, keep bool) {
	if m.began.IsZero() {
		m.began = time.Now()
	}
	nodes := make(map[uint64]*node, len(net.Nodes))
	for _, n := range net.All() {
		known := m.nodes[n.Info.GUID()]
		if known == nil || len(known.ports) != len(n.Ports)-1 {
			known = &node{ports: make([]Port, len(n.Ports)-1)}
		}
		nodes[n.Info.GUID()], known.description, known.gone = known, n.Description, false
	}
	if room := maxGonePorts; keep {
		for _, guid := range slices.Sorted(maps.Keys(m.nodes)) {
			if n := m.nodes[guid]; nodes[guid] == nil && len(n.ports) <= room {
				// What returns under this GUID may have new firmware.
				nodes[guid], n.gone, n.asked, room = n, true, false, room-len(n.ports)
			}
		}
	}
	m.nodes = nodes
}

// Congested returns a fault for each port that is.
func (m *Monitor) Congested(net *subnet.Subnet) (faults []subnet.Fault) {
	for i, n := range net.All() {
		m.Ports(n.Info.GUID(), func(number uint8, p *Port) {
			if e := (subnet.End{Node: i, Port: number}); p.Congestion != "" && int(number) < len(n.Ports) && net.Port(e).Linked() {
				faults = append(faults, net.FaultAt(e, subnet.Warning, "congested", "%s, towards %s", p.Congestion, net.PortName(net.Port(e).Peer)))
			}
		})
	}
	return faults
}
