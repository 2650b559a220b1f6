package perfmgr

import (
	"testing"
	"time"

	"github.com/weft-sm/weft/hw/mad"
)

// The offsets are those of ib_port_counters_t and ib_port_counters_ext_t.
func TestLayout(t *testing.T) {
	var data [mad.DataSize]byte
	for i := range data {
		data[i] = byte(i)
	}
	want := Values{
		0x0405, 0x06, 0x07, 0x0809, 0x0a0b, 0x0c0d, 0x0e0f, 0x10, 0x11, 0x1, 0x3, 0x1617,
		0x18191a1b, 0x1c1d1e1f, 0x20212223, 0x24252627, 0x28292a2b,
	}
	for c := range counters {
		if got := c.read(&data); got != want[c] {
			t.Errorf("%v = %#x, want %#x", c, got, want[c])
		}
	}
	if got := RcvPackets.readExtended(&data); got != 0x2021222324252627 {
		t.Errorf("the extended RcvPackets = %#x", got)
	}
}

func TestTotalsGoOnThroughSaturationAndResets(t *testing.T) {
	var p Port
	now := time.Now()
	for i, step := range []struct {
		reading, total       uint64
		clear, erring, short bool
	}{
		{reading: 10, total: 10}, // what happened before the first poll is no fault
		{reading: 15, total: 15, erring: true},
		{reading: 4, total: 19, erring: true}, // somebody cleared it
		{reading: 60_004, total: 60_019, erring: true, clear: true},
		{reading: 65_535, total: 125_554, erring: true, clear: true, short: true},
		{total: 125_554, erring: true, short: true},
		{total: 125_554, erring: true, short: true},
		{total: 125_554, short: true},
	} {
		now = now.Add(time.Second)
		mask := p.update(Values{SymbolErrors: step.reading}, true, now, 0)
		p.cleared(mask)
		if p.Totals[SymbolErrors] != step.total || (mask == 1) != step.clear || (p.Errors != "") != step.erring || p.Saturated != step.short {
			t.Errorf("poll %d: mask %#x, %+v", i, mask, p)
		}
	}
}

func TestTrafficAndCongestion(t *testing.T) {
	var p Port
	now := time.Now()
	p.update(Values{XmitData: 1 << 40}, true, now, 100)
	mask := p.update(Values{XmitData: 1<<40 + 1000, XmitWait: 100}, true, now.Add(2*time.Second), 100)
	if mask != 0 || p.XmitRate != 2000 || p.Congestion != "" {
		t.Errorf("a wide counter: mask %#x, %+v", mask, p)
	}
	mask = p.update(Values{XmitData: 1<<32 - 2, XmitWait: 201, RcvSwitchRelayErrors: 1}, false, now.Add(3*time.Second), 100)
	if mask != 1<<XmitData || p.XmitRate != 0 || p.Congestion != "PortXmitWait +101 in 1s" || p.Errors != "" {
		t.Errorf("a narrow counter: mask %#x, %+v", mask, p)
	}
}
