package server_test

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/weft-sm/weft/hw"
	"github.com/weft-sm/weft/hw/ibsim"
	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/hw/sim"
	"github.com/weft-sm/weft/hw/sim/server"
	"github.com/weft-sm/weft/hw/topology"
	"github.com/weft-sm/weft/internal/operator/simconsole"
	"github.com/weft-sm/weft/internal/testkit/lab"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func serve(t *testing.T, socket string, conditions sim.Conditions) (*sim.Fabric, *simconsole.Console) {
	cables, err := topology.Generate("fattree2:4,2,4")
	must(t, err)
	fabric, err := sim.New(cables, sim.Options{Conditions: conditions, Device: func(_ int32, d *sim.Device) { d.WithholdsSpeeds = false }})
	must(t, err)
	console := simconsole.New(fabric, cables)
	s, err := server.Listen(fabric, server.Options{
		Socket: socket, Locate: console.Locate, Timeout: 100 * time.Millisecond, Retries: 3, Punctual: conditions.ServiceTime > 0,
	})
	must(t, err)
	t.Cleanup(func() {
		must(t, s.Close())
		must(t, fabric.Close())
	})
	return fabric, console
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(30 * time.Second); !holds(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("never came true: %s", what)
		}
	}
}

func TestLostRequestsAreRetriedThenReturned(t *testing.T) {
	socket := fmt.Sprint("weft-server-test-", rand.Uint64())
	fabric, console := serve(t, socket, sim.Conditions{Duplication: 1})
	transport, err := ibsim.Dial(ibsim.Options{Socket: socket, Host: "node00001 HCA-1"})
	must(t, err)
	defer transport.Close()

	var drops atomic.Int32
	fabric.Filter(func(_ topology.End, m mad.MAD) bool { return m.Method() == mad.Get && drops.Add(-1) >= 0 })
	// Each try arrives twice.
	for tid, c := range []struct {
		drops int32
		lost  bool
	}{{0, false}, {6, false}, {8, true}} {
		drops.Store(c.drops)
		packets := []hw.Packet{{MAD: make(mad.MAD, mad.Size), Peer: hw.Address{LID: mad.PermissiveLID}}}
		packets[0].MAD.Init(mad.ClassDirected, mad.Get, mad.AttrNodeInfo, 0)
		packets[0].MAD.SetRoute("\x01")
		packets[0].MAD.SetTID(7<<32 | uint64(tid))
		must(t, transport.Send(packets))
		_, err := transport.Receive(packets)
		must(t, err)
		if got := packets[0]; got.Lost != c.lost || got.MAD.TID() != 7<<32|uint64(tid) {
			t.Errorf("after %d drops: lost %v, TID %#x", c.drops, got.Lost, got.MAD.TID())
		}
	}

	if _, err := ibsim.Dial(ibsim.Options{Socket: socket, Host: "nobody"}); err == nil {
		t.Error("a client attached to an unknown node")
	}
	_, err = server.Listen(fabric, server.Options{Socket: socket, Locate: console.Locate, Timeout: time.Second})
	if err == nil || !strings.Contains(err.Error(), "another simulator") {
		t.Errorf("a second server on one name: %v", err)
	}
}

func TestOpenSMAndTheDiagnostics(t *testing.T) {
	l := lab.New(t, "opensm", "iblinkinfo", "ibnetdiscover", "ibroute", "ibtracert", "sminfo", "saquery", "perfquery", "smpquery")
	fabric, console := serve(t, l.Socket, sim.Conditions{ServiceTime: 20 * time.Microsecond, QueueDepth: 4})
	sm, err := l.StartOpenSM("", "--qos")
	must(t, err)
	must(t, sm.WaitFor("SUBNET UP", 30*time.Second))
	const host = "node00005 HCA-1"
	allActive := func(want int) func() bool {
		return func() bool {
			linked, active, err := l.LinkStates(host)
			return err == nil && linked == want && active == want
		}
	}
	eventually(t, "48 ports are Active", allActive(48))
	if log := sm.Log(); strings.Contains(log, "ERR ") {
		t.Errorf("OpenSM logged errors:\n%s", log)
	}

	lid := func(name string) string {
		at, err := console.Locate(name)
		must(t, err)
		return fmt.Sprint(fabric.PortInfo(at).LID())
	}
	leaf, from, to := lid("leaf-0-0"), lid(host), lid("node00015 HCA-1")
	must(t, console.Run(`PerformanceSet "leaf-0-0"[2] PortCounters.SymbolErrorCounter=77`))
	for command, want := range map[string]string{
		"sminfo":                                  "SMINFO_MASTER",
		"ibnetdiscover":                           `"node00015 HCA-1"`,
		"ibroute " + leaf:                         "22 valid lids dumped",
		"ibtracert " + from + " " + to:            `To ca`,
		"smpquery portinfo " + to:                 "25.78125 Gbps",
		"smpquery -c nodedesc " + leaf + " 0,1":   "node00000 HCA-1",
		"saquery --src-to-dst " + from + ":" + to: "rate....................0x90",
		"perfquery " + leaf + " 2":                "SymbolErrorCounter:..............77",
		"perfquery -x " + leaf + " 2":             "PortUnicastXmitPkts",
	} {
		words := strings.Fields(command)
		if output, err := l.Run(host, words[0], words[1:]...); err != nil || !strings.Contains(output, want) {
			t.Errorf("%s: %v, and no %q in:\n%s", command, err, want, output)
		}
	}

	// OpenSM sweeps only every ten seconds unless a trap reaches it.
	must(t, console.Run(`Reboot "leaf-0-3"`))
	eventually(t, "the rebooted leaf is Active", allActive(48))
	must(t, console.Run(`Unlink "leaf-0-3"[5]`))
	eventually(t, "46 ports are Active", allActive(46))

	origin, _ := console.Locate("")
	sm.Kill()
	eventually(t, "the dead manager's IsSM is clear", func() bool { return !fabric.PortInfo(origin).Has(mad.CapIsSM) })
}
