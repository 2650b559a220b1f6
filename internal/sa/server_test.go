package sa_test

import (
	"slices"
	"testing"

	"go.uber.org/zap"

	"github.com/weft-sm/weft/hw"
	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/internal/madio/smp"
	"github.com/weft-sm/weft/internal/sa"
	"github.com/weft-sm/weft/internal/sa/record"
	"github.com/weft-sm/weft/internal/telemetry/metrics"
)

// A stepped is a server of its own on the rig's subnet. Its background work waits for run.
type stepped struct {
	*sa.Server
	rig     *rig
	work    []func()
	sent    []hw.Packet
	lastTID uint64
}

func (r *rig) stepped() *stepped {
	s := &stepped{rig: r}
	s.Server = sa.New(sa.Options{
		Port: s, Log: zap.NewNop(), Metrics: metrics.New().SA, Wake: func() {}, GroupsChanged: func() {},
		Go: func(work func()) { s.work = append(s.work, work) },
	})
	s.TakeOver(r.daemon.Status.Policy())
	s.Publish(r.daemon.Status.Subnet(), r.daemon.Status.Policy())
	return s
}

func (s *stepped) LocalPort() hw.LocalPort { return hw.LocalPort{} }

func (s *stepped) Send(packets []hw.Packet) error {
	for _, p := range packets {
		p.MAD = slices.Clone(p.MAD)
		s.sent = append(s.sent, p)
	}
	return nil
}

func (s *stepped) offer(host int, qp uint32, m record.Message) {
	s.lastTID++
	m.SetTID(s.lastTID)
	s.Offer(&hw.Packet{MAD: m.MAD, Peer: hw.Address{LID: s.rig.lid(host), QP: qp}})
}

// run does the work that waits, and returns what has been sent since the last call.
func (s *stepped) run() (sent []hw.Packet) {
	for ; len(s.work) > 0; s.work = s.work[1:] {
		s.work[0]()
	}
	sent, s.sent = s.sent, nil
	return sent
}

func TestWorkBeginsOnlyThroughGoAndNeverAfterClose(t *testing.T) {
	bubble(t, tree, func(r *rig) {
		s, request := r.up().stepped(), record.NewRequest(mad.Get, record.AttrClassPortInfo, 0, nil)
		s.offer(1, 1, request)
		r.rest()
		if early, all := len(s.sent), len(s.run()); early != 0 || all != 1 {
			t.Fatalf("%d answers came before the work was run, and %d in all", early, all)
		}
		s.offer(1, 1, request)
		s.Close()
		if sent := s.run(); len(sent) > 0 {
			t.Error("a closed server answered")
		}
	})
}

func TestTheSameRequestsGiveReportsAndAliasWritesInTheSameOrder(t *testing.T) {
	bubble(t, tree, func(r *rig) {
		r.up()
		order := func() (order []uint64) {
			s, inform := r.stepped(), record.NewInform(record.TrapRepath, true)
			for host := range 8 {
				s.offer(host, 1, record.NewRequest(mad.Set, record.AttrInformInfo, 0, inform[:]))
				s.offer(host, 1, record.NewRequest(mad.Set, record.AttrGUIDInfo, 3|1<<5, withLID(r.lid(host))))
			}
			s.run()
			s.Repath()
			s.SendReports()
			for _, p := range s.run() {
				order = append(order, uint64(p.Peer.LID))
			}
			s.WriteAliases(func(switches []int32, visit func(int32, smp.Exchange)) {
				for _, sw := range switches {
					visit(sw, func(ops []smp.Op) { order = append(order, be.Uint64(ops[0].Data[:])) })
				}
			})
			return order
		}
		first := order()
		for range 10 {
			if again := order(); len(first) != 16 || !slices.Equal(first, again) {
				t.Fatalf("first %x, and then %x", first, again)
			}
		}
	})
}
