package sim

import (
	"sync"
	"time"

	"github.com/weft-sm/weft/hw"
	"github.com/weft-sm/weft/hw/mad"
)

// A packet is a MAD in flight.
type packet struct {
	header
	// source is the sender's address as the receiver is to see it.
	source hw.Address
	// at is the port by which the packet entered the node where it is now.
	at end
	// sender is the node at which this trip began, and crossed says that it has left it.
	sender  int32
	crossed bool

	time   time.Duration
	ticket uint64
	next   step

	mad    mad.MAD
	buffer [mad.Size]byte
}

var packets = sync.Pool{New: func() any { return new(packet) }}

// newPacket holds a copy of m, padded to a whole MAD.
func newPacket(m mad.MAD) *packet {
	p := packets.Get().(*packet)
	*p = packet{}
	if p.mad = append(p.buffer[:0], m...); !isRMPP(m) {
		p.mad = p.buffer[:]
	}
	return p
}

func (p *packet) clone() *packet {
	q := packets.Get().(*packet)
	*q = *p
	q.mad = append(q.buffer[:0], p.mad...)
	return q
}

func (p *packet) free() {
	p.mad = nil
	packets.Put(p)
}

func isRMPP(m mad.MAD) bool {
	return m.Class() == mad.ClassSA && len(m) >= mad.SAHeaderSize && m[26]&0x01 != 0
}

// depart begins a one-way trip.
func (f *Fabric) depart(p *packet) {
	p.sender, p.crossed = p.at.Node, false
	if f.observe != nil {
		f.observe(p.at, p.mad)
	}
	isResponse, isDirected := p.mad.Method().IsResponse(), p.mad.Class() == mad.ClassDirected
	switch {
	case isResponse && f.filtered(p), !f.canSend(f.endPort(p.at), &p.header):
		p.free()
	case isDirected && p.mad.Returning():
		p.mad.SetHopPointer(p.mad.HopCount())
		f.followReturnPath(p)
	case isDirected && p.dlid == mad.PermissiveLID:
		f.followInitialPath(p)
	case !f.followLFTs(p):
		p.free()
	case isDirected: // a directed route that starts where the LID-routed part ends
		f.followInitialPath(p)
	default:
		f.land(p)
	}
}

// enter moves a packet to the far end of a cable, and reports whether it survived.
func (f *Fabric) enter(p *packet, at end) bool {
	port := f.port(at)
	p.at, p.crossed = at, true
	p.time += f.conditions.Latency
	if f.chance(float64(port.loss)) {
		port.count(receiveErrors, 1)
		return false
	}
	if !p.management {
		countTraffic(f.port(port.peer), port, len(p.mad))
	}
	return true
}

func (f *Fabric) followLFTs(p *packet) bool {
	_, outcome := f.walk(f.endPort(p.at), &p.header, func(at end) bool { return f.enter(p, at) })
	return outcome == arrived
}

// followInitialPath carries a directed-route request onwards. HopPointer counts the cables behind it.
func (f *Fabric) followInitialPath(p *packet) {
	for m := p.mad; m.HopPointer() < m.HopCount(); {
		hop := m.HopPointer()
		if !f.hop(p, m.InitialPath()[hop]) {
			return
		}
		m.ReturnPath()[hop] = p.at.Port
		m.SetHopPointer(hop + 1)
		if hop+1 < m.HopCount() && f.conditions.ForwardTime > 0 {
			f.then(p, (*Fabric).awaitForwarding)
			return
		}
	}
	p.mad.SetHopPointer(p.mad.HopCount() + 1)
	f.land(p)
}

// followReturnPath carries a directed-route response onwards. HopPointer counts the cables ahead.
func (f *Fabric) followReturnPath(p *packet) {
	for m := p.mad; m.HopPointer() > 0; {
		hop := m.HopPointer() - 1
		if !f.hop(p, m.ReturnPath()[hop]) {
			return
		}
		m.SetHopPointer(hop)
		if hop > 0 && f.conditions.ForwardTime > 0 {
			f.then(p, (*Fabric).awaitForwarding)
			return
		}
	}
	if p.dlid != mad.PermissiveLID && !f.followLFTs(p) {
		p.free()
		return
	}
	f.land(p)
}

// hop takes a directed-route SMP over one cable, or frees it. Only working switches pass one on.
func (f *Fabric) hop(p *packet, out uint8) bool {
	n := &f.nodes[p.at.Node]
	forwards := n.isSwitch() && !n.silent || !p.crossed && (n.isSwitch() || out == p.at.Port)
	if at, ok := f.cross(p.at, out, &p.header); forwards && ok && f.enter(p, at) {
		return true
	}
	p.free()
	return false
}

func (f *Fabric) awaitForwarding(p *packet) {
	next := (*Fabric).followInitialPath
	if p.mad.Returning() {
		next = (*Fabric).followReturnPath
	}
	f.awaitProcessor(p, f.conditions.ForwardTime, next)
}

// awaitProcessor queues an SMP for work at its node, or drops it if the VL15 queue is full.
func (f *Fabric) awaitProcessor(p *packet, work time.Duration, next step) {
	n, c := &f.nodes[p.at.Node], &f.conditions
	wait := max(n.busyUntil-p.time, 0)
	slot := max(c.ServiceTime+n.device.ExtraServiceTime, c.ForwardTime)
	if c.QueueDepth > 0 && wait > slot*time.Duration(c.QueueDepth) {
		f.port(p.at).count(vl15Dropped, 1)
		p.free()
		return
	}
	if wait+work == 0 {
		next(f, p)
		return
	}
	p.time += wait + work
	n.busyUntil = p.time
	f.then(p, next)
}

// land ends a trip, with the luck that Conditions give it.
func (f *Fabric) land(p *packet) {
	c := &f.conditions
	if !p.crossed {
		f.then(p, (*Fabric).arrive)
		return
	}
	if f.chance(c.Loss) {
		p.free()
		return
	}
	if c.Jitter > 0 {
		p.time += time.Duration(f.random.Int64N(int64(c.Jitter)))
	}
	last := &f.nodes[p.at.Node].lastRequest
	if p.mad.Method().IsResponse() {
		last = &f.nodes[p.sender].lastResponse
	}
	p.time = max(p.time, *last)
	*last = p.time
	if f.chance(c.Duplication) {
		f.then(p.clone(), (*Fabric).arrive)
	}
	f.then(p, (*Fabric).arrive)
}

// arrive hands a packet to whoever serves it at its destination.
func (f *Fabric) arrive(p *packet) {
	m, n, e := p.mad, &f.nodes[p.at.Node], f.endPort(p.at)
	method := m.Method()
	if !method.IsResponse() && f.filtered(p) || n.off || p.crossed && (n.silent || !f.port(p.at).up()) {
		p.free()
		return
	}
	index := f.accepts(e, &p.header)
	if index < 0 {
		f.port(e).countViolation(pKeyViolations)
		p.free()
		return
	}
	p.source.PKeyIndex = uint16(index)
	if f.port(e).owns(p.dlid) {
		p.source.PathBits = uint8(p.dlid - f.port(e).info.LID())
	}
	switch {
	case method.IsResponse() && method != mad.TrapRepress:
		f.deliverResponse(e, p)
	case p.management && method != mad.Trap && m.Attr() != mad.AttrSMInfo:
		f.awaitProcessor(p, f.conditions.ServiceTime+n.device.ExtraServiceTime, (*Fabric).answerSMP)
	case m.Class() == mad.ClassCongestion:
		f.answerCongestion(p)
	case m.Class() == mad.ClassPerformance:
		f.respond(p, f.performance(p.at, m))
	default:
		f.deliverRequest(e, p)
	}
}

// respond turns a request round on behalf of the node at which it arrived.
func (f *Fabric) respond(p *packet, status mad.Status) {
	p.mad.Respond(status)
	f.address(p, p.source)
	f.depart(p)
}

// address fills in the headers of a packet that an end port at p.at is about to send.
func (f *Fabric) address(p *packet, to hw.Address) {
	e := f.endPort(p.at)
	n, info := &f.nodes[e.Node], &f.port(e).info
	p.header = header{dlid: to.LID, sl: to.SL & 0x0f, management: p.mad.Class().IsSMP()}
	p.source = hw.Address{LID: info.LID() | uint16(to.PathBits)&(1<<info.LMC()-1), SL: p.sl}
	if to.LID == mad.PermissiveLID {
		p.source.LID = mad.PermissiveLID
	}
	if p.management {
		return
	}
	p.source.QP, p.pKey = 1, f.port(e).pKeys.at(int(to.PKeyIndex))
	if to.GRH.Present {
		p.dguid = be.Uint64(to.GRH.GID[8:])
		p.source.GRH = to.GRH
		p.source.GRH.GID, p.source.GRH.GIDIndex = n.gid(e.Port, to.GRH.GIDIndex), 0
	}
}
