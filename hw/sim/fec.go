package sim

import "github.com/weft-sm/weft/hw/mad"

// capPortInfoExtended is a bit of CapabilityMask2.
const capPortInfoExtended = 0x0002

// Modes of forward error correction.
const reedSolomon, lowLatencyReedSolomon = 2, 3

// fecCounters are those of PortExtendedSpeedsCounters under Reed-Solomon. In other modes the
// blocks are counted by lane, here all in the first, and symbols are not.
var (
	fecCounters = [...]mad.CounterField{
		{Name: "SyncHeaderErrorCounter", Offset: 128, Width: 16}, {Name: "UnknownBlockCounter", Offset: 144, Width: 16},
		{Name: "PortFECCorrectableBlockCtr", Offset: 1120, Width: 32}, {Name: "PortFECUncorrectableBlockCtr", Offset: 1152, Width: 32},
		{Name: "PortFECCorrectedSymbolCtr", Offset: 1184, Width: 32},
	}
	fecCountersByLane = []mad.CounterField{fecCounters[0], fecCounters[1], {Offset: 352, Width: 32}, {Offset: 736, Width: 32}}
)

func (p *port) fecMode() uint16 {
	switch {
	case !p.up() || p.rate.Speed < mad.EDR:
		return 0
	case p.rate.Speed == mad.EDR:
		return lowLatencyReedSolomon
	}
	return reedSolomon
}

func (f *Fabric) portInfoExtended(r *request) mad.Status {
	e, ok := f.portNamed(r.at, r.modifier)
	switch {
	case f.port(f.endPort(r.at)).info.Capabilities2()&capPortInfoExtended == 0:
		return mad.StatusUnsupportedAttr
	case !ok:
		return mad.StatusInvalidValue
	}
	*r.data = block{3: 0x01} // the mode is valid
	be.PutUint16(r.data[4:], f.port(e).fecMode())
	return 0
}

func (p *port) countFEC(counter int, n uint64) {
	c := p.currentCounters()
	if c.fec == nil {
		c.fec = new([len(fecCounters)]uint64)
	}
	add(fecCounters[counter], &c.fec[counter], n)
}

// extendedSpeedsCounters answers in place. A Set that selects any counter clears them all.
func (p *port) extendedSpeedsCounters(data []byte, set bool) mad.Status {
	if p.best.Speed < mad.FDR {
		return mad.StatusUnsupportedAttr
	}
	c, fields := p.currentCounters(), fecCountersByLane
	if set && be.Uint64(data[8:]) != 0 {
		c.fec = nil
	}
	if p.fecMode() == reedSolomon {
		fields = fecCounters[:]
	}
	clear(data[16:])
	for i := 0; c.fec != nil && i < len(fields); i++ {
		fields[i].Put(data, c.fec[i])
	}
	return 0
}
