package main

import (
	"encoding/json"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/hw/sim"
	"github.com/weft-sm/weft/internal/operator/api"
	"github.com/weft-sm/weft/internal/testkit/daemontest"
)

var kills = flag.Int("kills", 6, "how often to kill a manager that is disabling ports")

func TestKillingLosesNoDisableAndSpoilsNoHistory(t *testing.T) {
	if testing.Short() {
		t.Skip("the manager is another process")
	}
	t.Parallel()
	h, f := newHost(t), daemontest.NewFabric(t, daemontest.Load(t, "fattree2:8"), sim.Options{})
	f.Serve(h.Lab)
	type port struct {
		leaf   string
		number uint8
	}
	// acknowledged lacks a port whose last command got no answer.
	acknowledged, moments, commands, checked := map[port]bool{}, rand.New(rand.NewPCG(1, 0)), rand.New(rand.NewPCG(2, 0)), 0
	for round := range *kills + 1 {
		weft := h.start("--ibsim", "--perfmgr", "--perfmgr_sweep_time_s", "1")
		h.ctl("resweep")
		var status api.Status
		must(0, json.Unmarshal([]byte(h.ctl("status", "--json")), &status))(t)
		for p, off := range acknowledged {
			listed := slices.ContainsFunc(status.Disabled, func(d api.Disabled) bool { return d.Name == p.leaf && d.Port.Port == p.number })
			if isOff := f.PortInfo(f.End(p.leaf, p.number)).PhysicalState() == mad.PhysicalDisabled; listed != off || isOff != off {
				t.Fatalf("after %d kills, %v is off: %t, and listed: %t", round, p, isOff, listed)
			}
			checked++
		}
		if status.FaultCounts["history"]+status.FaultCounts["stored_state"] > 0 {
			t.Fatalf("after %d kills: %+v", round, status.Faults)
		}
		h.sees(h.ctl("history", "leaf-0-0:1"), "Active at 4xEDR, to node00000", true)
		h.sees(h.ctl("history", "leaf-0-0:1"), "Nothing is on record", false)
		toggle := func() error {
			p := port{fmt.Sprint("leaf-0-", 1+commands.IntN(7)), uint8(1 + commands.IntN(6))}
			off := !acknowledged[p]
			delete(acknowledged, p)
			must(0, f.AddToCounter(f.End("leaf-0-0", 1), "PortXmitDiscards", 1))(t)
			err := h.command("ctl", map[bool]string{true: "disable", false: "enable"}[off], fmt.Sprint(p.leaf, ":", p.number)).Run()
			if err == nil {
				acknowledged[p] = off
			}
			return err
		}
		must(0, toggle())(t)
		time.AfterFunc(time.Duration(moments.Int64N(int64(400*time.Millisecond))), weft.Kill)
		for toggle() == nil {
		}
		<-weft.Exited()
		for leaf := 1 + round%2; leaf < 8; leaf += 2 { // these forget which ports are off
			f.Reboot(f.Node(fmt.Sprint("leaf-0-", leaf)))
		}
	}
	t.Logf("%d acknowledged states were checked", checked)
}
