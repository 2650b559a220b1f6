//go:build guest

package kernel_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/internal/operator/api"
)

func TestVhcaAuditBesideOpenSM(t *testing.T) {
	r := newRig(t)
	r.bringUp(openSM, "-p 5 -s 0")
	r.must(r.fabric.AddToCounter(r.hosts[3], "SymbolErrorCounter", 77))
	for _, a := range []*adapter{r.home, r.near} { // OpenSM's own port, and another
		var report struct {
			Switches int
			Managers []struct{ State string }
			Findings []api.AuditFinding
			Takeover api.Takeover
		}
		out := r.run("weft audit --json --takeover -g %s --state-dir %s", a.guid(), r.emptyFolder())
		r.must(json.Unmarshal([]byte(out), &report))
		if report.Switches != r.switches() || fmt.Sprint(report.Managers) != "[{master}]" || !strings.Contains(out, "SymbolErrorCounter 77") ||
			strings.Contains(out, "counters_unread") || !report.Takeover.Up || report.Takeover.Handover != (a != r.home) {
			t.Errorf("from %s: %s", a.guid(), tail(out))
		}
	}
	r.expectState(r.home, master)
	if r.fabric.PortInfo(r.hosts[1]).Has(mad.CapIsSM) {
		t.Error("the audit has left IsSM set")
	}

	state := r.emptyFolder()
	r.start("weft run --state-dir %s -g %s", state, r.near.guid())
	r.expectState(r.near, standby)
	if out := r.run("weft ctl --state-dir %s preview", state); !strings.Contains(out, "SUBNET UP") {
		t.Errorf("the standby's preview: %s", tail(out))
	}
	r.expectState(r.near, standby)
}
