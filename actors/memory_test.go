package actors_test

import (
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/hw/sim"
	"github.com/weft-sm/weft/internal/state/statedir"
	"github.com/weft-sm/weft/internal/telemetry/status"
	"github.com/weft-sm/weft/internal/testkit/daemontest"
)

func sameCables(a, b []status.Cable) bool {
	return slices.EqualFunc(a, b, func(a, b status.Cable) bool { return a.Ends == b.Ends && a.Since.Equal(b.Since) })
}

func TestWhatIsMissingOrHeldOutlastsARestart(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, state := cold(t, "fattree2:8", sim.Options{}), statedir.Memory()
		var d *daemontest.Daemon
		restart := func() {
			if d != nil {
				d.Stop()
			}
			d = f.Start(f.Design.Origin, state, "perfmgr TRUE", "perfmgr_sweep_time_s 10")
			d.WaitUp()
			pass(time.Second)
		}
		restart()
		bad := f.End("leaf-0-4", 5)
		f.PowerOff(f.Node("spine-0-3"))
		f.PowerOff(f.Node("leaf-0-7"))
		f.Cut(f.End("leaf-0-1", 5))
		f.Cut(f.End("node00009 HCA-1", 1))
		addErrors(t, f, bad)
		pass(time.Minute)
		missing, written := d.Status.Missing(), sets(f, mad.AttrLFT)
		restart()
		if len(missing) != 8+7+2 || !sameCables(missing, d.Status.Missing()) || d.Logged("link down")+d.Logged("link up") > 0 {
			t.Fatalf("%v\nhas become\n%v", missing, d.Status.Missing())
		}
		wantText(t, faultOf(d, "link_errors"), "SymbolErrorCounter +1000", "held out of routing")
		if pass(time.Minute); carries(f, bad) || sets(f, mad.AttrLFT) != written {
			t.Error("the restart has moved routes")
		}

		// What changes while no manager runs is found, and what was forgotten stays so.
		d.Status.ForgetMissing(status.Place{GUID: f.Design.Nodes[f.Node("leaf-0-7")].GUID})
		d.Stop()
		f.PowerOn(f.Node("spine-0-3"))
		f.Restore(f.End("leaf-0-1", 5))
		f.Cut(f.End("leaf-0-2", 6))
		restart()
		var got []string
		for _, c := range d.Status.Missing() {
			got = append(got, c.Ends[0].Description+" to "+c.Ends[1].Description)
		}
		if !slices.Equal(got, []string{"leaf-0-2 to spine-0-1", "leaf-0-2 to node00009 HCA-1"}) || d.Logged("link down") != 1 {
			t.Errorf("%q are missing", got)
		}
		if pass(11 * time.Minute); !carries(f, bad) || len(d.Status.Faults()) > 0 {
			t.Errorf("the held cable has not come back: %v", d.Status.Faults())
		}
	})
}
