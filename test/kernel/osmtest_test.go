//go:build guest

package kernel_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// Flow a is v, a query with a wrong key, and s. Debian's osmtest has nothing behind e and t.
var (
	validationFlows = []string{"v -G", "a", "q"}
	serviceFlows    = []string{"s"}
	multicastFlows  = []string{"m -M1", "m -M2"}
	// These make up to 100,000 queries each.
	floodFlows = []string{"m -M3", "m -M4", "f -s2", "f -s3", "f -s1", "f -s4"}
)

// checkOsmtest gives each flow a new fabric and manager, because what one leaves behind can make another pass.
func checkOsmtest(t *testing.T, start manager, flowLists ...[]string) {
	for _, flows := range flowLists {
		for _, flow := range flows {
			t.Run(flow, func(t *testing.T) {
				r := newRig(t)
				r.bringUp(start, "")
				r.createInventory()
				r.osmtest(flow)
			})
		}
	}
}

func (r *rig) osmtest(flow string) {
	r.Helper()
	if out := r.run("osmtest -g %s -f %s", r.far.guid(), flow); !strings.Contains(out, `" PASS`) {
		r.Errorf("osmtest -f %s:\n%s", flow, tail(out))
	}
}

// createInventory checks that it is whole: osmtest is content with a truncated one.
func (r *rig) createInventory() {
	r.Helper()
	r.osmtest("c")
	inventory, err := os.ReadFile(filepath.Join(r.lab.Dir, "osmtest.dat"))
	r.must(err)
	nodes := len(r.cabling.Nodes)
	for kind, want := range map[string]int{"NODE": nodes, "PORT": r.linkedPorts() + r.switches(), "PATH": nodes * nodes} {
		if got := strings.Count(string(inventory), "DEFINE_"+kind); got != want {
			r.Errorf("the inventory has %d of %s, want %d", got, kind, want)
		}
	}
}

func TestVhcaOsmtestValidatesWeft(t *testing.T)         { checkOsmtest(t, weft, validationFlows) }
func TestVhcaOsmtestPassesServicesOnWeft(t *testing.T)  { checkOsmtest(t, weft, serviceFlows) }
func TestVhcaOsmtestPassesMulticastOnWeft(t *testing.T) { checkOsmtest(t, weft, multicastFlows) }
func TestLongOsmtestFloodsWeft(t *testing.T)            { checkOsmtest(t, weft, floodFlows) }

func TestLongOsmtestPassesOnOpenSM(t *testing.T) {
	checkOsmtest(t, openSM, validationFlows, serviceFlows, multicastFlows)
}
