//go:build guest

package kernel_test

import (
	"strings"
	"testing"
	"time"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/hw/sim"
)

// The kernel discards a response that comes after its request's timeout, so most first tries fail here.
func TestVhcaWeftOutlastsKernelTimeoutsAndLoss(t *testing.T) {
	r := newRig(t)
	r.fabric.SetConditions(sim.Conditions{Latency: 6 * time.Millisecond, Loss: 0.05, Duplication: 0.05})
	r.bringUp(weft, "--timeout 10 --retries 100")
}

func TestVhcaWeftReadsPerformanceCounters(t *testing.T) {
	r := newRig(t)
	r.bringUp(weft, "--perfmgr --state-dir .")
	r.run("weft ctl perfmgr sweep")
	r.must(r.fabric.AddToCounter(r.cabling.Port(r.far.at).Peer, "SymbolErrorCounter", 4321))
	r.run("weft ctl perfmgr sweep")
	if out := r.run("weft ctl perfmgr print_errors"); !strings.Contains(out, "4321") {
		t.Errorf("the errors are missing from:\n%s", out)
	}
}

func TestVhcaWeftRestartsBehindMKeys(t *testing.T) {
	r := newRig(t)
	flags := "--state-dir . -F " + r.writeFile("weft.conf", "m_key 0x5eed\nm_key_protection_level 2\n")
	r.bringUp(weft, flags).Stop()
	if r.fabric.PortInfo(r.home.at).Has(mad.CapIsSM) {
		t.Error("the port still claims to have a manager")
	}
	if info := r.fabric.PortInfo(r.home.at); info.MKey() != 0x5eed || info.MKeyProtection() != 2 {
		t.Error("the manager's own port is not protected")
	}
	r.fabric.Reboot(r.cabling.Port(r.far.at).Peer.Node)
	r.bringUp(weft, flags)
}
