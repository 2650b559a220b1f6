package sa_test

import (
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/weft-sm/weft/hw"
	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/internal/sa/record"
)

// A reportWatcher stands between the manager and its port. It counts unanswered Reports as Linux does,
// and stands in for programs that have died: those on the QPs above 1.
type reportWatcher struct {
	hw.Transport
	mu        sync.Mutex
	deadlines map[uint32]time.Time
	most      int
}

func (w *reportWatcher) Send(packets []hw.Packet) error {
	w.mu.Lock()
	var live []hw.Packet
	for _, p := range packets {
		if p.MAD.Method() == mad.Report {
			w.deadlines[uint32(p.MAD.TID())] = time.Now().Add(p.Timeout)
			for tid, deadline := range w.deadlines {
				if deadline.Before(time.Now()) {
					delete(w.deadlines, tid)
				}
			}
			w.most = max(w.most, len(w.deadlines))
		}
		if p.Peer.QP <= 1 {
			live = append(live, p)
		}
	}
	w.mu.Unlock()
	return w.Transport.Send(live)
}

func (w *reportWatcher) Receive(packets []hw.Packet) (int, error) {
	n, err := w.Transport.Receive(packets)
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, p := range packets[:n] {
		if p.MAD.Method() == mad.ReportResp {
			delete(w.deadlines, uint32(p.MAD.TID()))
		}
	}
	return n, err
}

// withDeadSubscribers starts a manager, and leaves some dead programs' subscriptions on each host but the first.
func (r *rig) withDeadSubscribers(each uint32) *reportWatcher {
	w := &reportWatcher{deadlines: map[uint32]time.Time{}}
	r.Wrap = func(t hw.Transport) hw.Transport { w.Transport = t; return w }
	r.up()
	inform := record.NewInform(record.TrapRepath, true)
	request := record.NewRequest(mad.Set, record.AttrInformInfo, 0, inform[:])
	for host := 1; host < len(r.hosts); host++ {
		for qp := range each {
			r.daemon.Administrator().Offer(&hw.Packet{MAD: request.MAD, Peer: hw.Address{LID: r.lid(host), QP: 2 + qp}})
		}
	}
	r.rest()
	return w
}

func TestDeadSubscribersNeitherFillTheKernelsWindowNorHoldUpTheLiving(t *testing.T) {
	bubble(t, tree, func(r *rig) {
		w, c := r.withDeadSubscribers(20), r.client(15) // 300 of them, all ahead of the live one
		r.must(c.subscribe(record.TrapRepath, true))
		for round, limit := range []time.Duration{2 * time.Second, 100 * time.Millisecond, 100 * time.Millisecond} {
			for range 100 {
				r.daemon.Administrator().Repath()
			}
			time.Sleep(limit)
			if len(c.heard()) != 100*(round+1) {
				t.Errorf("in round %d, %d Reports had come after %v", round, len(c.heard())-100*round, limit)
			}
			// The second round meets the dead ones' last tries, and the third finds them given up.
			time.Sleep(time.Duration(1+round*100) * 10 * time.Second)
		}
		w.mu.Lock()
		defer w.mu.Unlock()
		if w.most >= 16 {
			t.Errorf("%d Reports were unanswered at once", w.most)
		}
	})
}

func TestDeadSubscribersCostTheLivingNoReportOfAStorm(t *testing.T) {
	bubble(t, tree, func(r *rig) {
		const events = 1000
		r.withDeadSubscribers(20)
		c := r.client(15)
		r.must(c.subscribe(record.TrapRepath, true))
		for range events {
			r.daemon.Administrator().Repath()
		}
		time.Sleep(3 * time.Second)
		if !slices.Equal(c.heard(), slices.Repeat([]string{"69"}, events)) {
			t.Errorf("it heard %d of %d events", len(c.heard()), events)
		}
	})
}
