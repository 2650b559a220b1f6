package sim

import (
	"fmt"
	"slices"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/hw/topology"
)

// Attributes of the performance class.
const (
	attrClassPortInfo          = 0x01
	attrPortCounters           = 0x12
	attrPortCountersExtended   = 0x1d
	attrExtendedSpeedsCounters = 0x1f
)

var narrowCounters = [18]mad.CounterField(mad.PortCounters())

// wideCounters are the traffic counters again, which PortCountersExtended keeps and resets apart.
var wideCounters = [...]mad.CounterField{{Offset: 64, Width: 64}, {Offset: 128, Width: 64}, {Offset: 192, Width: 64}, {Offset: 256, Width: 64}}

// Indexes in narrowCounters.
const (
	linkDowned      = 2
	receiveErrors   = 3
	vl15Dropped     = 11
	sentWords       = 12
	receivedWords   = 13
	sentPackets     = 14
	receivedPackets = 15
)

type counters struct {
	narrow [len(narrowCounters)]uint64
	wide   [len(wideCounters)]uint64
	// fec is nil until one of them has counted.
	fec *[len(fecCounters)]uint64
}

// add stops at the field's largest value, as hardware does.
func add(c mad.CounterField, value *uint64, n uint64) { *value += min(n, c.Max()-*value) }

func (p *port) count(counter int, n uint64) {
	if p.counters == nil {
		p.counters = new(counters)
	}
	c := p.counters
	add(narrowCounters[counter], &c.narrow[counter], n)
	if wide := counter - sentWords; wide >= 0 && wide < len(wideCounters) {
		add(wideCounters[wide], &c.wide[wide], n)
	}
}

type traffic struct{ words, packets uint64 }

func countTraffic(from, to *port, bytes int) {
	const headerBytes = 32
	words := uint64(headerBytes+bytes) / 4
	from.sent = traffic{from.sent.words + words, from.sent.packets + 1}
	to.received = traffic{to.received.words + words, to.received.packets + 1}
}

// currentCounters adds the traffic since the last call.
func (p *port) currentCounters() *counters {
	p.count(sentWords, p.sent.words)
	p.count(sentPackets, p.sent.packets)
	p.count(receivedWords, p.received.words)
	p.count(receivedPackets, p.received.packets)
	p.sent, p.received = traffic{}, traffic{}
	return p.counters
}

// AddToCounter raises one of a port's counters, named as perfquery prints it,
// such as "SymbolErrorCounter", "PortXmitData" or "PortFECUncorrectableBlockCtr".
func (f *Fabric) AddToCounter(at topology.End, name string, n uint64) error {
	named := func(c mad.CounterField) bool { return c.Name == name }
	if counter := slices.IndexFunc(fecCounters[:], named); counter >= 0 {
		f.change(func() { f.port(at).countFEC(counter, n) })
		return nil
	}
	counter := slices.IndexFunc(narrowCounters[:], named)
	if counter < 0 {
		return fmt.Errorf("no port counter is named %q", name)
	}
	f.change(func() { f.port(at).count(counter, n) })
	return nil
}

// performance is the performance management agent.
func (f *Fabric) performance(at end, m mad.MAD) mad.Status {
	const capabilities = 0x0200 | 0x1000 | 0x4000 | 0x8000 // extended counters, PortXmitWait, those of Reed-Solomon FEC, and QP1Dropped
	data, attr, set := m[64:], m.Attr(), m.Method() == mad.Set
	switch {
	case m.ClassVersion() != 1:
		return mad.StatusBadVersion
	case !set && m.Method() != mad.Get:
		return mad.StatusUnsupportedMethod
	case attr == attrClassPortInfo && !set:
		clear(data)
		data[0], data[1], data[7] = 1, 1, 18 // the versions, and RespTimeValue
		be.PutUint16(data[2:], capabilities)
		return 0
	case attr != attrPortCounters && attr != attrPortCountersExtended && attr != attrExtendedSpeedsCounters:
		return mad.StatusUnsupportedAttr
	}
	e, ok := f.portNamed(at, uint32(data[1]))
	if !ok {
		return mad.StatusInvalidValue
	}
	if attr == attrExtendedSpeedsCounters {
		return f.port(e).extendedSpeedsCounters(data, set)
	}
	c := f.port(e).currentCounters()
	fields, values := narrowCounters[:], c.narrow[:]
	selected := uint32(be.Uint16(data[2:])) | uint32(data[18])<<16
	if attr == attrPortCountersExtended {
		fields, values = wideCounters[:], c.wide[:]
	}
	clear(data[4:])
	for i, field := range fields {
		if set && selected>>i&1 != 0 {
			values[i] = 0
		}
		field.Put(data, values[i])
	}
	if attr == attrPortCountersExtended {
		copy(data[40:56], data[24:40]) // every packet counted is unicast
	}
	return 0
}
