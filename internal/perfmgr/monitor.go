package perfmgr

import (
	"context"
	"encoding/binary"
	"slices"
	"sync"
	"time"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/internal/madio/smp"
	"github.com/weft-sm/weft/internal/policy/config"
	"github.com/weft-sm/weft/internal/subnet"
)

// FaultSource is the source of the faults that polls find.
const FaultSource = "perfmgr"

// A Monitor keeps the ports' counters. One goroutine polls, and any may call the other methods.
// The zero Monitor is ready for use.
type Monitor struct {
	mu      sync.RWMutex
	nodes   map[uint64]*node
	summary Summary
	// requests wait for a poll that starts after them.
	requests []chan struct{}
}

type node struct {
	capabilities uint16
	asked        bool
	ports        []Port
}

// A Summary describes the last poll.
type Summary struct {
	Polls             int
	Start             time.Time
	Took              time.Duration
	Ports, Unanswered int
}

// Summary describes the last poll.
func (m *Monitor) Summary() Summary {
	m.mu.RLock()
	defer m.mu.RUnlock()
	return m.summary
}

// Port returns what is known of a port, and whether it has ever answered.
func (m *Monitor) Port(guid uint64, number uint8) (Port, bool) {
	m.mu.RLock()
	defer m.mu.RUnlock()
	if n := m.nodes[guid]; n != nil && int(number) < len(n.ports) {
		return n.ports[number], !n.ports[number].polled.IsZero()
	}
	return Port{}, false
}

// Clear zeroes the totals. The devices' own counters stay as they are.
func (m *Monitor) Clear() {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, n := range m.nodes {
		for i := range n.ports {
			p := &n.ports[i]
			p.Totals, p.Errors, p.Congestion, p.Saturated = Values{}, "", "", false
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

// Due reports whether it is time to poll.
func (m *Monitor) Due(cfg *config.Config) bool {
	m.mu.RLock()
	defer m.mu.RUnlock()
	return len(m.requests) > 0 || cfg.Perfmgr && time.Since(m.summary.Start) >= cfg.PerfmgrSweepTimeS
}

// Poll reads the counters of every Active port, and passes the faults that they show to report.
func (m *Monitor) Poll(fan smp.Fanout, net *subnet.Subnet, cfg *config.Config, report func([]subnet.Fault)) {
	m.mu.Lock()
	waiting, summary := len(m.requests), Summary{Polls: m.summary.Polls + 1, Start: time.Now()}
	m.follow(net)
	m.mu.Unlock()

	byOwner := map[int32][]subnet.End{}
	var owners []int32
	for e := range net.LinkedPorts() {
		if net.Port(e).Info.State() != mad.Active || net.Port(net.EndPort(e)).LID == 0 || cfg.PerfmgrIgnoreCAs && !net.Nodes[e.Node].IsSwitch() {
			continue
		}
		owner := net.Owner(e)
		if byOwner[owner] == nil {
			owners = append(owners, owner)
		}
		byOwner[owner] = append(byOwner[owner], e)
		summary.Ports++
	}
	// The pipeline allows each owner MaxSwitchSMPs at once.
	for some := range slices.Chunk(owners, max(cfg.PerfmgrMaxOutstandingQueries/cfg.MaxSwitchSMPs, 1)) {
		fan(some, func(owner int32, x smp.Exchange) {
			unanswered := m.pollPorts(x, net, byOwner[owner], cfg) // other owners' polls run meanwhile
			summary.Unanswered += unanswered
		})
	}
	summary.Took = time.Since(summary.Start)
	report(m.Faults(net, cfg.PerfmgrLogErrors, cfg.PerfmgrXmitWaitLog))

	m.mu.Lock()
	defer m.mu.Unlock()
	for _, done := range m.requests[:waiting] {
		close(done)
	}
	m.summary, m.requests = summary, m.requests[waiting:]
}

// follow makes room for new nodes, and forgets those that have left.
func (m *Monitor) follow(net *subnet.Subnet) {
	nodes := make(map[uint64]*node, len(net.Nodes))
	for _, n := range net.Nodes {
		if n == nil {
			continue
		}
		known := m.nodes[n.Info.GUID()]
		if known == nil || len(known.ports) != len(n.Ports) {
			known = &node{ports: make([]Port, len(n.Ports))}
		}
		nodes[n.Info.GUID()] = known
	}
	m.nodes = nodes
}

func (m *Monitor) nodeAt(net *subnet.Subnet, e subnet.End) *node {
	return m.nodes[net.Nodes[e.Node].Info.GUID()]
}

// askCapabilities reads the ClassPortInfo of the nodes that have not given theirs yet.
func (m *Monitor) askCapabilities(x smp.Exchange, net *subnet.Subnet, ends []subnet.End) {
	var ops []smp.Op
	var nodes []*node
	for _, e := range ends {
		if n := m.nodeAt(net, e); !n.asked && !slices.Contains(nodes, n) {
			ops, nodes = append(ops, agent(net, e).Get(attrClassPortInfo, 0)), append(nodes, n)
		}
	}
	x(ops)
	for i, n := range nodes {
		n.asked = !ops[i].Lost
		if ops[i].OK() {
			n.capabilities = binary.BigEndian.Uint16(ops[i].Data[2:])
		}
	}
}

// pollPorts reads one owner's ports, and returns the number that did not answer.
func (m *Monitor) pollPorts(x smp.Exchange, net *subnet.Subnet, ends []subnet.End, cfg *config.Config) (unanswered int) {
	if cfg.PerfmgrRedir {
		x = followingRedirects(x, net)
	}
	if cfg.PerfmgrQueryCPI {
		m.askCapabilities(x, net, ends)
	}
	// The reads of PortCountersExtended follow one of PortCounters for each port.
	reads := make([]smp.Op, len(ends), 2*len(ends))
	extended := make([]*smp.Op, len(ends))
	for i, e := range ends {
		reads[i] = smp.Op{Target: agent(net, e), Method: mad.Get, Attr: attrCounters, Data: selecting(e.Port, 0)}
		if m.nodeAt(net, e).capabilities&capsExtended != 0 {
			reads = append(reads, reads[i])
			extended[i] = &reads[len(reads)-1]
			extended[i].Attr = attrExtended
		}
	}
	x(reads)

	var clears []smp.Op
	masks, now := make([]uint32, len(ends)), time.Now()
	m.mu.Lock()
	for i, e := range ends {
		if !reads[i].OK() || extended[i] != nil && extended[i].Lost {
			unanswered++
			continue
		}
		n := m.nodeAt(net, e)
		reading, wide := decode(&reads[i], extended[i], n.capabilities)
		masks[i] = n.ports[e.Port].update(reading, wide, now, uint64(cfg.PerfmgrXmitWaitThreshold))
		if masks[i] != 0 {
			set := reads[i].Set(attrCounters, 0, selecting(e.Port, masks[i]))
			set.Tag = int32(i)
			clears = append(clears, set)
		}
	}
	m.mu.Unlock()

	x(clears)
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, set := range clears {
		if e := ends[set.Tag]; set.OK() {
			m.nodeAt(net, e).ports[e.Port].cleared(masks[set.Tag])
		}
	}
	return unanswered
}

func decode(basic, extended *smp.Op, capabilities uint16) (reading Values, wide bool) {
	wide = extended != nil && extended.OK()
	for c := range counters {
		switch {
		case c.isTraffic() && wide:
			reading[c] = c.readExtended(&extended.Data)
		case c != XmitWait || capabilities&capXmitWait != 0:
			reading[c] = c.read(&basic.Data)
		}
	}
	return reading, wide
}

// Faults lists the ports that err, those that are congested, or both.
func (m *Monitor) Faults(net *subnet.Subnet, erring, congested bool) []subnet.Fault {
	var faults []subnet.Fault
	for e := range net.LinkedPorts() {
		p, _ := m.Port(net.Nodes[e.Node].Info.GUID(), e.Port)
		if erring && p.Errors != "" {
			faults = append(faults, net.FaultAt(e, subnet.Warning, "link_errors", "%s, on the cable to %s", p.Errors, net.PortName(net.Port(e).Peer)))
		}
		if congested && p.Congestion != "" {
			faults = append(faults, net.FaultAt(e, subnet.Warning, "congested", "%s, towards %s", p.Congestion, net.PortName(net.Port(e).Peer)))
		}
	}
	return faults
}
