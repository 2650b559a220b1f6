package actors_test

import (
	"testing"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/hw/sim"
	"github.com/weft-sm/weft/internal/testkit/daemontest"
)

// These are faults that first showed on a real kernel.

// IPoIB sends to a group as soon as its join is answered, which is before any MFT is written.
func TestStaleMulticastTablesOfColdSwitchesForwardNothing(t *testing.T) {
	onFakeClock(t, "cold", func(t *testing.T) {
		f, _ := daemontest.Up(t, "fattree2:4")
		for lid := range uint16(64) {
			d := f.Trace(f.Design.Origin, sim.Probe{LID: mad.FirstMulticastLID + lid, PKey: 0xffff})
			if d.Looped || len(d.Receivers) > 0 {
				t.Fatalf("a packet for MLID %#x, which nobody has joined: %+v", mad.FirstMulticastLID+lid, d)
			}
		}
	})
}
