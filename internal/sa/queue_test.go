package sa

import (
	"slices"
	"testing"
	"time"

	"github.com/weft-sm/weft/hw"
	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/internal/sa/record"
)

func putFrom(q *queue, lid uint16, tid int, now time.Time) dropReason {
	m := record.NewRequest(mad.Get, record.AttrPath, 0, nil)
	m.SetTID(uint64(tid))
	return q.put(account{lid: lid}, &hw.Packet{MAD: m.MAD, Peer: hw.Address{LID: lid, QP: 1}}, now)
}

func TestQueueServesPortsInTurn(t *testing.T) {
	started := 0
	q := newQueue(2, func(*queue) { started++ })
	for tid := range 5 {
		putFrom(q, 1, tid, time.Time{})
	}
	if q.setWorkers(4); started != 1 {
		t.Fatalf("one port got %d workers", started)
	}
	q.setWorkers(1)
	putFrom(q, 2, 10, time.Time{})
	putFrom(q, 3, 20, time.Time{})
	var order []uint64
	for l, batch := q.take(nil); l != nil; l, batch = q.take(l) {
		for _, r := range batch {
			order = append(order, r.id.tid)
		}
	}
	if want := []uint64{0, 1, 10, 20, 2, 3, 4}; !slices.Equal(order, want) {
		t.Errorf("served %v, want %v", order, want)
	}
	if len(q.ports)+len(q.waiting)+q.workers != 0 {
		t.Error("an idle queue holds on to something")
	}
}

func TestFullQueueStillAdmitsAQuietPort(t *testing.T) {
	q, admitted := newQueue(1, nil), 0
	const floodingPorts = 2 * maxWaiting / maxWaitingPerPort
	for lid := range uint16(floodingPorts) {
		for tid := range maxWaitingPerPort + 10 {
			if putFrom(q, lid, tid, time.Time{}) == "" {
				admitted++
			}
		}
	}
	if want := maxWaiting + floodingPorts/2*alwaysAdmitted; admitted != want {
		t.Errorf("%d requests wait, want %d", admitted, want)
	}
	if reason := putFrom(q, 999, 1, time.Time{}); reason != "" {
		t.Errorf("a quiet port's request was dropped: %s", reason)
	}
}

func TestRetransmissionKeepsTheOriginalFresh(t *testing.T) {
	q, later := newQueue(8, nil), time.Unix(9, 0)
	putFrom(q, 1, 7, time.Unix(1, 0))
	if reason := putFrom(q, 1, 7, later); reason != dropDuplicate {
		t.Errorf("the retransmission's fate is %q", reason)
	}
	if _, batch := q.take(nil); len(batch) != 1 || !batch[0].arrived.Equal(later) {
		t.Errorf("the queue holds %v", batch)
	}
}
