package process

import "testing"

func TestTablesEarnTheHeapNoGrowth(t *testing.T) {
	const mib = 1 << 20
	for _, c := range []struct{ live, scanned, peak, percent uint64 }{
		{0, 0, 0, 40}, {100 * mib, 50 * mib, 100 * mib, 40}, {300 * mib, 100 * mib, 300 * mib, 15}, {300 * mib, 100 * mib, 400 * mib, 30},
		{400 * mib, 400 * mib, 400 * mib, 20}, {4000 * mib, 10 * mib, 4000 * mib, 10},
	} {
		if got := growth(c.live, c.scanned, c.peak); got != c.percent {
			t.Errorf("%+v: got %d", c, got)
		}
	}
}
