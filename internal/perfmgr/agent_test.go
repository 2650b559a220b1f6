package perfmgr_test

import (
	"encoding/binary"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/weft-sm/weft/hw"
	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/hw/sim"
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
