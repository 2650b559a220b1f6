package sa_test

import (
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/weft-sm/weft/hw"
	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/hw/sim"
	"github.com/weft-sm/weft/hw/topology"
	"github.com/weft-sm/weft/internal/sa/record"
	"github.com/weft-sm/weft/internal/testkit/simhost"
)

// pathGets builds requests for the manager at a LID, each with its own transaction ID.
func pathGets(r *rig, manager uint16, count int) (packets []hw.Packet) {
	for i := range count {
		m := record.NewRequest(mad.Get, record.AttrPath, byGIDs, r.wish(2, 9)[:])
		m.SetTID(uint64(i + 1))
		packets = append(packets, hw.Packet{MAD: m.MAD, Peer: hw.Address{LID: manager, QP: 1}, Timeout: time.Second})
	}
	return packets
}

// collect counts what arrives at a port until the test ends.
func collect(r *rig, port hw.Transport) *atomic.Int64 {
	count := new(atomic.Int64)
	r.t.Cleanup(func() { port.Close() })
	go func() {
		packets := make([]hw.Packet, 64)
		for n, err := port.Receive(packets); err == nil; n, err = port.Receive(packets) {
			count.Add(int64(n))
		}
	}()
	return count
}

func TestPathsAreAnsweredWhileADeadLeafIsRepaired(t *testing.T) {
	bubble(t, tree, func(r *rig) {
		r.up()
		// SMPs are slow, so that the repair lasts for many rounds of questions.
		r.SetConditions(sim.Conditions{ServiceTime: 20 * time.Millisecond})
		r.PowerOff(r.leaf(15).Node)
		var hosts sync.WaitGroup
		var duringRepair atomic.Int64
		for from := range 12 {
			c := r.client(from)
			hosts.Go(func() {
				for round := range 120 {
					began := time.Now()
					if _, err := c.Path(r.gid(round%12), record.DefaultPKey); err != nil || time.Since(began) > 0 {
						t.Errorf("host %d waited %v for a path: %v", from, time.Since(began), err)
					}
					if r.daemon.Status.State().Phase != "" {
						duringRepair.Add(1)
					}
					time.Sleep(10 * time.Millisecond)
				}
			})
		}
		hosts.Wait()
		if duringRepair.Load() < 12 {
			t.Errorf("only %d questions came during the repair", duringRepair.Load())
		}
		r.rest()
		_, err := r.client(1).Path(r.gid(15), record.DefaultPKey)
		r.refused("a path to a host of the dead leaf", err, record.NoRecords)
	})
}

func TestOneHostsFloodDoesNotHoldUpTheOthers(t *testing.T) {
	bubble(t, tree, func(r *rig) {
		r.up().daemon.Stop()
		// Until a restarted manager has the P_Keys its requests wait, so a backlog builds up
		// however fast the machine is.
		var held atomic.Bool
		var answers, place atomic.Int64
		held.Store(true)
		r.Filter(func(at topology.End, m mad.MAD) bool {
			if m.Class() == mad.ClassSA && m.Method() == mad.GetResp {
				if answers.Add(1); m.Attr() == record.AttrClassPortInfo {
					place.CompareAndSwap(0, answers.Load())
				}
			}
			return held.Load() && m.Class().IsSMP() && m.Attr() == mad.AttrPKeyTable
		})
		r.daemon = r.Start(r.Design.Origin, r.state, "sa_workers 1")
		r.daemon.Until("it is master", func() bool { return r.daemon.Status.State().Phase == "pkeys" })
		flooder, err := r.Attach(r.hosts[2])
		r.must(err)
		flooded := collect(r, flooder)
		r.must(flooder.Send(pathGets(r, r.lid(0), 20_000)))
		time.AfterFunc(time.Millisecond, func() { held.Store(false) })
		_, err = r.client(3).ClassPortInfo()
		r.must(err)
		if r.rest(); place.Load() > 17 || flooded.Load() != 1024 {
			t.Errorf("the other host got answer number %d, and the flooder %d answers", place.Load(), flooded.Load())
		}
	})
}

func TestRequestsThatWaitedTooLongAreDropped(t *testing.T) {
	bubble(t, tree, func(r *rig) {
		r.up().daemon.Stop()
		r.SetConditions(sim.Conditions{ServiceTime: 10 * time.Millisecond})
		r.daemon = r.Start(r.Design.Origin, r.state, "max_msg_fifo_timeout 5")
		r.daemon.Until("it is master", func() bool { return r.daemon.Status.State().Phase == "pkeys" })
		port, err := r.Attach(r.hosts[2])
		r.must(err)
		replies := collect(r, port)
		r.must(port.Send(pathGets(r, r.lid(0), 3)))
		r.daemon.WaitUp()
		r.must(port.Send(pathGets(r, r.lid(0), 1)))
		if r.rest(); replies.Load() != 1 {
			t.Errorf("%d requests were answered, want only the fresh one", replies.Load())
		}
	})
}

func TestHostCanReachTheSAAsSoonAsItIsActive(t *testing.T) {
	bubble(t, "fattree3:4", func(r *rig) {
		r.OnActive(func(at topology.End) {
			d := r.Trace(at, sim.Probe{LID: r.lid(0), PKey: record.DefaultPKey})
			if len(d.Receivers) != 1 {
				t.Errorf("the host at %v is Active, but its packets get only as far as %v", at, d.Path)
			}
		})
		r.up()
	})
}

func TestAllHostsBootAtOnce(t *testing.T) {
	bubble(t, "fattree3:8", func(r *rig) {
		fleet := r.fleet(simhost.Options{Peers: 8})
		r.up()
		r.must(fleet.Settle(nil, time.Minute))
		if s := fleet.Stats(); s.Timeouts+s.Failures > 0 || s.Requests < 13*len(r.hosts) {
			t.Errorf("the hosts' requests: %+v", s)
		}
	})
}
