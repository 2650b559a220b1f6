package perfmgr_test

import (
	"encoding/binary"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/weft-sm/weft/hw"
	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/hw/sim"
	"github.com/weft-sm/weft/internal/perfmgr"
	"github.com/weft-sm/weft/internal/state/statedir"
	"github.com/weft-sm/weft/internal/testkit/daemontest"
	"github.com/weft-sm/weft/internal/testkit/simhost"
)

const agentQP = 0x48

// A redirector makes the performance agent at one LID live on agentQP, and redirect what comes to QP 1.
type redirector struct {
	hw.Transport
	mu        sync.Mutex
	lid, to   uint16
	atQP1     map[uint32]bool
	elsewhere int
}

func (r *redirector) Send(packets []hw.Packet) error {
	r.mu.Lock()
	for _, p := range packets {
		if p.MAD.Class() == mad.ClassPerformance {
			r.atQP1[uint32(p.MAD.TID())] = p.Peer.LID == r.lid && p.Peer.QP != agentQP
			if p.Peer.LID != r.lid && p.Peer.QP != 1 {
				r.elsewhere++
			}
		}
	}
	r.mu.Unlock()
	return r.Transport.Send(packets)
}

func (r *redirector) Receive(packets []hw.Packet) (int, error) {
	n, err := r.Transport.Receive(packets)
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, p := range packets[:n] {
		if be, m := binary.BigEndian, p.MAD; m.Class() == mad.ClassPerformance && r.atQP1[uint32(m.TID())] {
			const redirect, classPortInfo = 2, 1
			be.PutUint16(m[4:], redirect)
			be.PutUint16(m[16:], classPortInfo)
			*m.Data() = [mad.DataSize]byte{28: byte(r.to >> 8), byte(r.to), 0xff, 0xff, 35: agentQP, 0x80, 0x01}
		}
	}
	return n, err
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestRedirectedQueriesAreFollowedWithinTheNode(t *testing.T) {
	for _, c := range []struct {
		option   string
		toHost   int
		followed bool
	}{
		{"perfmgr_query_cpi TRUE", 1, true},
		{"perfmgr_query_cpi FALSE", 1, true},
		{"perfmgr_redir FALSE", 1, false},
		{"perfmgr_redir TRUE", 2, false},
	} {
		synctest.Test(t, func(t *testing.T) {
			f := daemontest.NewFabric(t, daemontest.Load(t, "fattree2:4"), sim.Options{})
			hosts, r := simhost.Adapters(f.Design), &redirector{atQP1: map[uint32]bool{}}
			f.Wrap = func(t hw.Transport) hw.Transport { r.Transport = t; return r }
			d := f.Start(f.Design.Origin, statedir.Memory(), c.option)
			d.WaitUp()
			r.mu.Lock()
			r.lid, r.to = f.PortInfo(hosts[1]).LID(), f.PortInfo(hosts[c.toHost]).LID()
			r.mu.Unlock()
			// Each rise nearly fills the counter, so the total is right only if it was cleared in between.
			for range 2 {
				must(t, f.AddToCounter(hosts[1], "SymbolErrorCounter", 60_000))
				must(t, d.Counters.Request(t.Context()))
			}
			port, answered := d.Counters.Port(f.Design.Nodes[hosts[1].Node].GUID, hosts[1].Port)
			if answered != c.followed || answered && port.ErrorCount() != 120_000 || r.elsewhere > 0 {
				t.Errorf("%+v: answered %t with %d errors, and %d queries went to another node's QP", c, answered, port.ErrorCount(), r.elsewhere)
			}
		})
	}
}

func TestQueriesUseTheDefaultPartitionWhereverItsKeyIs(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		path := filepath.Join(t.TempDir(), "partitions.conf")
		must(t, os.WriteFile(path, []byte("Default=0x7fff : ALL=full;\nOwn=0x10, indx0 : SELF=full;\n"), 0o600))
		_, d := daemontest.Up(t, "fattree2:4", "partition_config_file "+path)
		must(t, d.Counters.Request(t.Context()))
		if s := d.Counters.Summary(); s.Ports == 0 || s.Unanswered > 0 {
			t.Errorf("%d of %d ports did not answer", s.Unanswered, s.Ports)
		}
	})
}

type slWatcher struct {
	hw.Transport
	sls sync.Map
}

func (w *slWatcher) Send(packets []hw.Packet) error {
	for _, p := range packets {
		if p.MAD.Class() == mad.ClassPerformance {
			w.sls.Store(p.Peer.LID, p.Peer.SL)
		}
	}
	return w.Transport.Send(packets)
}

func TestQueriesTravelOnTheSLOfTheirRoute(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, w := daemontest.NewFabric(t, daemontest.Load(t, "torus:6,6,1,1"), sim.Options{}), new(slWatcher)
		f.Wrap = func(t hw.Transport) hw.Transport { w.Transport = t; return w }
		d := f.Start(f.Design.Origin, statedir.Memory(), "qos TRUE", "routing_engine dfsssp")
		d.WaitUp()
		must(t, d.Counters.Request(t.Context()))
		net, used := d.Status.Subnet(), map[uint8]bool{}
		for _, host := range simhost.Adapters(f.Design) {
			lid := f.PortInfo(host).LID()
			at, _ := net.ByLID(lid)
			want, _ := net.Plan.SL(net.Local, at)
			if got, _ := w.sls.Load(lid); got != want {
				t.Errorf("LID %d was asked on SL %v, want %d", lid, got, want)
			}
			used[want] = true
		}
		if len(used) < 2 {
			t.Errorf("the routes use only the SLs %v", used)
		}
	})
}

// A forger answers every query for one port's counters before that port can, from its own LID.
type forger struct {
	hw.Transport
	lid     atomic.Uint32
	arrived chan hw.Packet
	forged  atomic.Int32
}

func (f *forger) Receive(packets []hw.Packet) (int, error) {
	select {
	case packets[0] = <-f.arrived:
		return 1, nil
	default:
	}
	n, err := f.Transport.Receive(packets[:1])
	if p, lid := &packets[0], uint16(f.lid.Load()); n == 1 && lid != 0 && p.Peer.LID != lid && p.MAD.Class() == mad.ClassPerformance && p.MAD.Attr() == 0x12 {
		f.arrived <- hw.Packet{MAD: slices.Clone(p.MAD), Peer: p.Peer}
		p.Peer.LID, p.MAD.Data()[4] = lid, 0x7f
		f.forged.Add(1)
	}
	return n, err
}

func TestAHostCannotAnswerForAnotherPort(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, host := daemontest.NewFabric(t, daemontest.Load(t, "fattree2:4"), sim.Options{}), &forger{arrived: make(chan hw.Packet, 1)}
		f.Wrap = func(t hw.Transport) hw.Transport { host.Transport = t; return host }
		d := f.Start(f.Design.Origin, statedir.Memory())
		d.WaitUp()
		must(t, d.Counters.Request(t.Context()))
		host.lid.Store(uint32(f.PortInfo(simhost.Adapters(f.Design)[3]).LID()))
		must(t, d.Counters.Request(t.Context()))
		synctest.Wait()
		if s := d.Status.State(); len(s.Suspects) > 0 || d.Counters.Summary().Unanswered > 0 || host.forged.Load() < 30 {
			t.Errorf("%d forged answers leave %+v, and %+v", host.forged.Load(), s.Suspects, d.Counters.Summary())
		}
	})
}

func TestFECCountersGoOnInBothForms(t *testing.T) {
	for _, rate := range []mad.Rate{{Lanes: 4, Speed: mad.QDR}, {Lanes: 4, Speed: mad.EDR}, {Lanes: 4, Speed: mad.HDR}} {
		synctest.Test(t, func(t *testing.T) {
			design := daemontest.Load(t, "fattree2:4")
			for i := range design.Nodes {
				for number := range design.Nodes[i].Ports {
					design.Nodes[i].Ports[number].Rate = rate
				}
			}
			f := daemontest.NewFabric(t, design, sim.Options{})
			d, at := f.Start(f.Design.Origin, statedir.Memory()), f.End("leaf-0-1", 3)
			d.WaitUp()
			for range 2 { // the total is right only if the counter was cleared in between
				must(t, f.AddToCounter(at, "PortFECCorrectableBlockCtr", 4e9))
				must(t, d.Counters.Request(t.Context()))
			}
			port, _ := d.Counters.Port(f.Design.Nodes[at.Node].GUID, at.Port)
			asked := f.Counts()[sim.Kind{Method: mad.Get, Attr: 0x1f}] + f.Counts()[sim.Kind{SMP: true, Method: mad.Get, Attr: mad.AttrPortInfoExtended}]
			if has := rate.Speed >= mad.EDR; has != (port.Totals[perfmgr.FECCorrectedBlocks] == 8e9) || has != (asked > 0) || port.Has.Has(perfmgr.FECCorrectedSymbols) != (rate.Speed == mad.HDR) {
				t.Errorf("%v: %d queries found %v", rate, asked, port.Totals)
			}
		})
	}
}
