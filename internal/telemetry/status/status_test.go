package status

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/internal/subnet"
	"github.com/weft-sm/weft/internal/telemetry/metrics"
)

func TestFaultIsAnnouncedWhenItAppearsAndClears(t *testing.T) {
	core, logs := observer.New(zap.InfoLevel)
	b := New(zap.New(core), metrics.New())
	b.SetFaults("sweep", []subnet.Fault{{Kind: "silent", GUID: 1, Message: "1 try"}})
	since := b.Faults()[0].Since
	b.SetFaults("sweep", []subnet.Fault{{Kind: "silent", GUID: 1, Message: "2 tries"}})
	b.SetFaults("other", nil)
	if got := b.Faults(); len(got) != 1 || got[0].Message != "2 tries" || !got[0].Since.Equal(since) {
		t.Errorf("standing faults: %+v", got)
	}
	b.SetFaults("sweep", nil)
	if got := logs.All(); len(got) != 2 || got[0].Message != "1 try" || got[1].Message != "cleared: 2 tries" {
		t.Errorf("logged %+v", got)
	}
}

func TestStormOfFaultsIsCounted(t *testing.T) {
	b := New(zap.NewNop(), metrics.New())
	var faults []subnet.Fault
	for i := range 10_000 {
		faults = append(faults, subnet.Fault{Kind: "silent", GUID: uint64(i + 1), Message: "no answer"})
	}
	b.SetFaults("sweep", faults)
	events := b.Events(0)
	if len(events) != namedInStorm+1 || events[namedInStorm].Message != "and 9992 more faults of kind silent" || len(b.Faults()) != len(faults) {
		t.Errorf("%d events, the last %+v", len(events), events[len(events)-1])
	}
}

func TestEventsAreBoundedAndCanBeFollowed(t *testing.T) {
	b := New(zap.NewNop(), metrics.New())
	const total = 2*keptEvents + 5
	for i := range total {
		b.Eventf("test", "%d", i+1)
	}
	if all := b.Events(0); len(all) != keptEvents || all[0].Sequence != total-keptEvents+1 || len(b.Events(total+9)) != 0 {
		t.Errorf("%d events from %d", len(all), all[0].Sequence)
	}
	go b.Eventf("test", "news")
	if err := b.Wait(t.Context(), func() bool { return len(b.Events(total)) == 1 }); err != nil || b.Events(total)[0].Message != "news" {
		t.Errorf("following gave %v, %v", b.Events(total), err)
	}
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	if b.Wait(ended, func() bool { return false }) == nil {
		t.Error("Wait ignored its context")
	}
}

func TestSweepRecordsItsOwnWork(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := metrics.New()
		b, request := New(zap.NewNop(), m), make(mad.MAD, mad.Size)
		request.Init(mad.ClassDirected, mad.Set, mad.AttrLFT, 0)
		m.SMP.Sent(request)
		b.BeginSweep("start")
		b.BeginPhase("route")
		time.Sleep(time.Second)
		b.BeginPhase("program")
		m.SMP.Sent(request)
		request.Init(mad.ClassPerformance, mad.Get, mad.AttrSwitchInfo, 0)
		m.SMP.Sent(request)
		m.SMP.Pipeline(8, 8, 8, 100, 8)
		time.Sleep(3 * time.Second)
		s := b.EndSweep("full", 1)
		counts, _ := s.Usage.SMPs()
		got := []any{s.Phases, counts, s.Usage.Span, s.Usage.Limited[metrics.Ceiling]}
		want := []any{
			[]Phase{{"route", time.Second}, {"program", 3 * time.Second}},
			map[string]uint64{"Set LFT": 1}, 4 * time.Second, 3 * time.Second,
		}
		if diff := cmp.Diff(want, got); diff != "" {
			t.Error(diff)
		}
		for range 100 {
			b.BeginSweep("timer")
			b.EndSweep("light", 0)
		}
		if kept := b.Sweeps(); len(kept) != keptSweeps+1 || kept[0].Kind != "full" {
			t.Errorf("%d sweeps are kept, the first %s", len(kept), kept[0].Kind)
		}
	})
}

func TestMissingCablesAreRememberedUntilTheyReturn(t *testing.T) {
	b, d := New(zap.NewNop(), metrics.New()), subnet.NewDraft()
	add := func(guid byte, kind mad.NodeType) subnet.End {
		i := d.Add(&mad.NodeInfo{2: byte(kind), 3: 2, 19: guid})
		d.Edit(i).Description = fmt.Sprint("n", guid)
		return subnet.End{Node: i, Port: 1}
	}
	host, sw := add(1, mad.Adapter), add(2, mad.Switch)
	d.Connect(host, sw)
	b.Publish(d.Snapshot())
	d.Remove(host.Node)
	b.Publish(d.Snapshot())
	if got := b.Missing(); len(got) != 1 || got[0].String() != `"n2" (0x0000000000000002) port 1 to "n1" (0x0000000000000001) port 1` {
		t.Fatalf("missing: %v", got)
	}
	d.Connect(add(3, mad.Adapter), sw)
	b.Publish(d.Snapshot())
	if events := b.Events(0); len(b.Missing()) != 0 || len(events) != 2 || events[0].Kind != "link_down" || !strings.Contains(events[1].Message, "n3") {
		t.Errorf("after a new host took the port: %v, %v", b.Missing(), events)
	}
}
