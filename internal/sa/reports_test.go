package sa

import (
	"testing"
	"time"

	"github.com/weft-sm/weft/hw"
	"github.com/weft-sm/weft/internal/sa/record"
)

func TestDeadProgramCostsItsNeighbourNoReports(t *testing.T) {
	const events, dead, live = 30, 17, 18
	r, heard := &reports{wake: func() {}}, 0
	for range events {
		r.enqueue(new(record.Notice), hw.Address{LID: 5, QP: dead})
		r.enqueue(new(record.Notice), hw.Address{LID: 5, QP: live})
	}
	for now := time.Now(); r.count > 0; now = now.Add(time.Second) {
		packets, _, _ := r.due(now)
		for _, p := range packets {
			if p.Peer.QP == live {
				heard++
				r.acknowledge(&p)
			}
		}
	}
	if heard != events {
		t.Errorf("the live program heard %d of %d events", heard, events)
	}
}
