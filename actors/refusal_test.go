package actors_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/hw/sim"
	"github.com/weft-sm/weft/hw/topology"
	"github.com/weft-sm/weft/internal/state/statedir"
)

// The simulation's engines make no loops, so only a file shows that the daemon heeds its verifier.
func TestTablesWithAForwardingLoopAreNeverWritten(t *testing.T) {
	onFakeClock(t, "", func(t *testing.T) {
		f, state := cold(t, "fattree3:4", sim.Options{}), statedir.Memory()
		mustOnce(t, f, state)
		rows, host := tables(f), f.Design.Origin
		lid, leaf := f.PortInfo(host).LID(), f.Design.Port(host).Peer.Node
		uplink := slices.IndexFunc(f.Design.Nodes[leaf].Ports, func(p topology.Port) bool {
			return p.Linked() && f.Design.Nodes[p.Peer.Node].Type == mad.Switch
		})
		rows[leaf] = slices.Clone(rows[leaf])
		rows[leaf][lid] = uint8(uplink) // the spine sends it back

		var dump []byte
		for node, row := range rows {
			if n := f.Design.Nodes[node]; n.Type == mad.Switch {
				dump = fmt.Appendf(dump, "Unicast lids guid %#x\n", n.GUID)
				for _, each := range lids(f) {
					dump = fmt.Appendf(dump, "0x%04x %03d\n", each, row[each])
				}
				dump = fmt.Appendf(dump, "%d lids dumped\n", len(lids(f)))
			}
		}
		file := filepath.Join(t.TempDir(), "lfts.dump")
		must(t, os.WriteFile(file, dump, 0o600))

		before := sets(f, mad.AttrLFT)
		d := f.Start(host, state, "routing_engine file", "lfts_file "+file)
		pass(time.Minute)
		wantText(t, faultOf(d, "routing"), "go round for ever")
		if written := sets(f, mad.AttrLFT) - before; written > 0 {
			t.Errorf("%d blocks were written", written)
		}
		f.Verify()
	})
}
