package perfmgr

import (
	"encoding/binary"
	"slices"
	"time"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/internal/madio/smp"
	"github.com/weft-sm/weft/internal/policy/config"
	"github.com/weft-sm/weft/internal/subnet"
	"github.com/weft-sm/weft/internal/telemetry/history"
)

// A Poll is one reading of ports.
type Poll struct {
	*Monitor
	Net     *subnet.Subnet
	Config  *config.Config
	History *history.Store

	Summary
	excesses []Excess
}

// All reads every Active port, and calls report with the counters that have passed their limits.
func (p *Poll) All(fan smp.Fanout, report func([]Excess)) {
	p.mu.RLock()
	waiting := len(p.requests)
	p.Polls, p.Start = p.summary.Polls+1, time.Now()
	p.mu.RUnlock()
	p.read(fan, slices.Collect(p.Net.LinkedPorts()))
	p.sampleRates(time.Now())
	p.Took = time.Since(p.Start)
	report(p.excesses)

	p.mu.Lock()
	defer p.mu.Unlock()
	for _, done := range p.requests[:waiting] {
		close(done)
	}
	p.summary, p.requests = p.Summary, p.requests[waiting:]
}

// NewLinks reads the ports whose links have come up since the last poll. What they counted on the way
// is excused, so the sooner that is behind them, the fewer real errors go with it.
func (p *Poll) NewLinks(fan smp.Fanout) {
	var ends []subnet.End
	for i, pair := range p.Net.ChangedSince(p.seen) {
		old, n := pair[0], pair[1]
		for number := 1; n != nil && number < len(n.Ports); number++ {
			known := old != nil && number < len(old.Ports) && old.Ports[number].Epoch == n.Ports[number].Epoch && old.Ports[number].Info.State() == mad.Active
			if !known && n.Ports[number].Linked() {
				ends = append(ends, subnet.End{Node: i, Port: uint8(number)})
			}
		}
	}
	p.read(fan, ends)
}

func (p *Poll) read(fan smp.Fanout, ends []subnet.End) {
	net, cfg := p.Net, p.Config
	byOwner := map[int32][]subnet.End{}
	var owners []int32
	for _, e := range ends {
		if net.Port(e).Info.State() != mad.Active || net.Port(net.EndPort(e)).LID == 0 || cfg.PerfmgrIgnoreCAs && !net.Nodes[e.Node].IsSwitch() {
			continue
		}
		owner := net.Owner(e)
		if byOwner[owner] == nil {
			owners = append(owners, owner)
		}
		byOwner[owner] = append(byOwner[owner], e)
		p.Summary.Ports++
	}
	p.seen = net.WithoutRoutes()
	if len(owners) == 0 {
		return
	}
	p.mu.Lock()
	p.follow(net, !cfg.PerfmgrRmNodes)
	p.mu.Unlock()
	// The pipeline allows each owner MaxSwitchSMPs at once.
	for some := range slices.Chunk(owners, max(cfg.PerfmgrMaxOutstandingQueries/cfg.MaxSwitchSMPs, 1)) {
		fan(some, func(owner int32, x smp.Exchange) {
			if cfg.PerfmgrRedir {
				x = followingRedirects(x, net)
			}
			p.readPorts(func(ops []smp.Op) {
				p.Queries += len(ops)
				x(ops)
			}, byOwner[owner])
		})
	}
}

// at returns a port and its node.
func (p *Poll) at(e subnet.End) (*node, *Port) {
	n := p.nodes[p.Net.Nodes[e.Node].Info.GUID()]
	return n, &n.ports[e.Port-1]
}

// askCapabilities reads the ClassPortInfo of the nodes that have not given theirs yet.
func (p *Poll) askCapabilities(x smp.Exchange, ends []subnet.End) {
	var ops []smp.Op
	var nodes []*node
	for _, e := range ends {
		if n, _ := p.at(e); !n.asked && !slices.Contains(nodes, n) {
			ops, nodes = append(ops, agent(p.Net, e).Get(attrClassPortInfo, 0)), append(nodes, n)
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

// askFECModes reads the mode of each link that has trained since, from the ports that can tell.
func (p *Poll) askFECModes(x smp.Exchange, ends []subnet.End) {
	const capPortInfoExtended = 0x0002
	var ops []smp.Op
	for i, e := range ends {
		link, agent := p.Net.Port(e), &p.Net.Port(p.Net.EndPort(e)).Info
		_, port := p.at(e)
		if (port.fec == fecUnknown || port.fecEpoch != link.Epoch) && link.Info.Rate().Speed >= mad.FDR &&
			agent.Has(mad.CapMask2) && agent.Capabilities2()&capPortInfoExtended != 0 {
			ops = append(ops, smp.To(p.Net, e).Get(mad.AttrPortInfoExtended, uint32(e.Port)))
			ops[len(ops)-1].Tag = int32(i)
		}
	}
	x(ops)
	p.mu.Lock()
	defer p.mu.Unlock()
	for i := range ops {
		e := ends[ops[i].Tag]
		n, port := p.at(e)
		port.fec, port.fecEpoch = fecFormOf(&ops[i], n.capabilities), p.Net.Port(e).Epoch
		port.Has &^= fecCounters // they may be in another form
	}
}

// readPorts reads one owner's ports. Other owners' polls run while it waits.
func (p *Poll) readPorts(x smp.Exchange, ends []subnet.End) {
	if p.Config.PerfmgrQueryCPI {
		p.askCapabilities(x, ends)
		p.askFECModes(x, ends)
	}
	reads := smp.Borrow(3 * len(ends))
	for i, e := range ends {
		n, port := p.at(e)
		get := smp.Op{Target: agent(p.Net, e), Method: mad.Get, Data: selecting(e.Port, 0), Tag: int32(i)}
		if n.capabilities&capsExtended != 0 {
			get.Attr = attrExtended
			reads = append(reads, get)
		}
		if port.fec > fecNone && port.fecEpoch == p.Net.Port(e).Epoch {
			get.Attr = attrExtendedSpeeds
			reads = append(reads, get)
		}
		get.Attr = attrCounters
		reads = append(reads, get)
	}
	x(reads)
	clears := p.enter(ends, reads)
	smp.Recycle(reads)

	asked := slices.Clone(clears)
	x(clears)
	p.mu.Lock()
	defer p.mu.Unlock()
	for i, set := range asked {
		switch _, port := p.at(ends[set.Tag]); {
		case !clears[i].OK():
		case set.Attr == attrCounters:
			port.cleared(selected(&set.Data))
		default:
			port.cleared(fecCounters)
		}
	}
}

// enter takes the answers, of which PortCounters is each port's last, and returns the Sets that clear counters.
func (p *Poll) enter(ends []subnet.End, reads []smp.Op) (clears []smp.Op) {
	p.mu.Lock()
	defer p.mu.Unlock()
	var r reading
	now, lost := time.Now(), false
	for i := range reads {
		op, data := &reads[i], attributeOf(&reads[i])
		e := ends[op.Tag]
		n, port := p.at(e)
		switch lost = lost || op.Lost; {
		case op.Attr == attrExtended && op.OK():
			r.addExtended(&data, n.capabilities)
		case op.Attr == attrExtendedSpeeds && op.OK():
			r.addFEC(&data, port.fec)
		case op.Attr == attrExtendedSpeeds && !op.Lost:
			port.fec = fecNone
		case op.Attr == attrCounters && (lost || !op.OK()):
			p.Unanswered++
			r, lost = reading{}, false
		case op.Attr == attrCounters:
			r.addBasic(&data, n.capabilities)
			p.enterReading(e, port, &r, now)
			if high := r.high & basicCounters; high != 0 {
				clears = append(clears, smp.Op{Target: op.Target, Method: mad.Set, Attr: attrCounters, Data: selecting(e.Port, high), Tag: op.Tag})
			}
			if r.high&fecCounters != 0 {
				clears = append(clears, smp.Op{Target: op.Target, Method: mad.Set, Attr: attrExtendedSpeeds, Data: selectingAllFEC(e.Port), Tag: op.Tag})
			}
			r = reading{}
		}
	}
	return clears
}

func (p *Poll) enterReading(e subnet.End, port *Port, r *reading, now time.Time) {
	guid, bounced := p.Net.Nodes[e.Node].Info.GUID(), port.epoch != p.Net.Port(e).Epoch
	port.epoch = p.Net.Port(e).Epoch
	rise, span := port.update(r, now)
	if span == 0 {
		return // nothing says when these were counted
	}
	recordErrors(p.History, guid, e.Port, &rise, span, now)
	for _, excess := range port.judge(&rise, span, bounced, p.Config) {
		excess.GUID, excess.Port = guid, e.Port
		p.excesses = append(p.excesses, excess)
	}
}
