package perfmgr

import (
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/weft-sm/weft/internal/policy/config"
)

// The offsets are those of ib_port_counters_t, ib_port_counters_ext_t and libibmad's fields.
func TestLayout(t *testing.T) {
	var data attribute
	for i := range data {
		data[i] = byte(i)
	}
	var narrow, wide, lanes reading
	narrow.addBasic(&data, 0xffff)
	narrow.addFEC(&data, fecByPort)
	if diff := cmp.Diff(Values{
		0x0405, 0x06, 0x07, 0x0809, 0x0a0b, 0x0c0d, 0x0e0f, 0x10, 0x11, 0x1, 0x3, 0x1617,
		0x18191a1b, 0x1c1d1e1f, 0x20212223, 0x24252627, 0x28292a2b, 0x1415,
		SyncHeaderErrors: 0x1011, 0x1213, 0x8c8d8e8f, 0x90919293, 0x94959697,
	}, narrow.Values); diff != "" {
		t.Error(diff)
	}
	wide.addExtended(&data, capByCast)
	wide.addBasic(&data, 0)
	if v := wide.Values; v[RcvPackets] != 0x2021222324252627 || v[UnicastXmitPackets] != 0x28292a2b2c2d2e2f || v[MulticastRcvPackets] != 0x4041424344454647 || wide.has.Has(XmitWait) {
		t.Errorf("the extended counters are %#x", v)
	}
	lanes.addFEC(&attribute{47: 1, 91: 2, 95: 4, 139: 8, 143: 16}, fecByLane)
	if v := lanes.Values; v[FECCorrectedBlocks] != 3 || v[FECUncorrectableBlocks] != 12 || lanes.has.Has(FECCorrectedSymbols) {
		t.Errorf("the lanes add up to %v", v)
	}
}

// basic returns the reading of a PortCounters with some values.
func basic(values Values) *reading {
	var data attribute
	for c := range QP1Dropped {
		layout[c].Put(data[:], values[c])
	}
	r := new(reading)
	r.addBasic(&data, capXmitWait)
	return r
}

func TestTotalsGoOnThroughSaturationAndResets(t *testing.T) {
	var p Port
	for i, step := range []struct {
		reading, total uint64
		clear, short   bool
	}{
		{reading: 10, total: 10},
		{reading: 15, total: 15},
		{reading: 4, total: 19}, // somebody cleared it
		{reading: 60_004, total: 60_019, clear: true},
		{reading: 65_535, total: 125_554, clear: true, short: true},
		{total: 125_554, short: true},
	} {
		r := basic(Values{SymbolErrors: step.reading})
		p.update(r, time.Now())
		p.cleared(r.high)
		if p.Totals[SymbolErrors] != step.total || (r.high == 1) != step.clear || p.Saturated != step.short {
			t.Errorf("poll %d: %#x are high, %+v", i, r.high, p)
		}
	}
}

func TestTrafficAndCongestion(t *testing.T) {
	var p Port
	now, cfg := time.Now(), &config.Config{PerfmgrXmitWaitThreshold: 100}
	poll := func(r *reading, after time.Duration) {
		now = now.Add(after)
		rise, span := p.update(r, now)
		p.judge(&rise, span, false, cfg)
	}
	poll(&reading{Values: Values{XmitData: 1 << 40}, has: basicCounters, wide: 1 << XmitData}, 0)
	poll(&reading{Values: Values{XmitData: 1<<40 + 1000, XmitWait: 100}, has: basicCounters, wide: 1 << XmitData}, 2*time.Second)
	if p.Xmit != 2000 || p.Wait != 50 || p.Congestion != "" {
		t.Errorf("a wide counter: %+v", p)
	}
	poll(basic(Values{XmitData: 1<<32 - 2, XmitWait: 201}), time.Second)
	if p.Xmit != 0 || p.Congestion != "PortXmitWait +101 in 1s" {
		t.Errorf("a narrow counter: %+v", p)
	}
}

func TestErrorsAreJudgedByKindAndRate(t *testing.T) {
	for name, c := range map[string]struct {
		rise    Values
		bounced bool
		// polls are three minutes apart, and errsAt is the first that finds fault, or 0.
		errsAt int
	}{
		"a steady trickle":                   {rise: Values{SymbolErrors: 6}},
		"a rate just over the limit":         {rise: Values{SymbolErrors: 10}, errsAt: 31},
		"a burst":                            {rise: Values{SymbolErrors: 200}, errsAt: 1},
		"a graver kind":                      {rise: Values{LinkRecoveries: 6}, errsAt: 2},
		"what FEC cannot correct":            {rise: Values{FECUncorrectableBlocks: 200}, errsAt: 1},
		"what it can":                        {rise: Values{FECCorrectedBlocks: 1e9}},
		"another link's errors":              {rise: Values{RcvRemotePhysicalErrors: 1e4}},
		"congestion and wrong keys":          {rise: Values{XmitDiscards: 1e4, RcvSwitchRelayErrors: 1e4, RcvConstraintErrors: 200, VL15Dropped: 1e4}},
		"bounces that the manager has seen":  {rise: Values{SymbolErrors: 6e4, LinkDowned: 2}, bounced: true},
		"a bounce that it is about to see":   {rise: Values{SymbolErrors: 6e4, LinkDowned: 1}},
		"a link that goes down unseen often": {rise: Values{LinkDowned: 9}, errsAt: 1},
	} {
		p, errsAt := Port{}, 0
		for poll := 1; poll <= 100 && errsAt == 0; poll++ {
			if p.judge(&c.rise, 3*time.Minute, c.bounced, config.Default()) != nil {
				errsAt = poll
			}
		}
		if errsAt != c.errsAt {
			t.Errorf("%s: it errs at poll %d, not %d", name, errsAt, c.errsAt)
		}
	}
}
