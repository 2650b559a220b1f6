package main

import (
	"fmt"
	"os"
	"os/exec"
	"slices"

	"github.com/weft-sm/weft/hw"
	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/internal/operator/offline"
	"github.com/weft-sm/weft/routing"
	"github.com/weft-sm/weft/routing/lft"
)

func (o *options) weftRoute(t trial, f *fabric, environment ...string) (report offline.Report, err error) {
	cmd := exec.Command(o.weft, slices.Concat([]string{"route", f.file, "--json"}, t.weftFlags())...)
	cmd.Env = append(os.Environ(), environment...)
	if err = runJSON(cmd, &report); err == nil && (!report.OK || report.RoutingSeconds == 0) {
		err = fmt.Errorf("%s gave no routes that may be installed", cmd)
	}
	return report, err
}

func (o *options) routeOffline(t trial, f *fabric, r *entry) error {
	report, err := o.weftRoute(t, f)
	if err != nil {
		return err
	}
	r.add(planTime, report.RoutingSeconds+report.VerifySeconds)
	r.add(routingTime, report.RoutingSeconds)
	r.add(entryTime, report.RoutingSeconds*1e9/float64(max(f.entries, 1)))
	r.add(verifyTime, report.VerifySeconds)
	r.add(plannedLoad, float64(report.MaxLinkLoad))
	r.add(plannedBisection, report.Bisection)
	if !slices.Contains(t.cases, caseCores) {
		return nil
	}
	alone, err := o.weftRoute(t, f, "GOMAXPROCS=1")
	if err != nil {
		return err
	}
	if alone.MaxLinkLoad != report.MaxLinkLoad || alone.Bisection != report.Bisection {
		return fmt.Errorf("one core gives other routes: %+v against %+v", alone.Figures, report.Figures)
	}
	r.add(coreGain, (alone.RoutingSeconds+alone.VerifySeconds)/(report.RoutingSeconds+report.VerifySeconds))
	return nil
}

// measureQuality judges the tables that the switches hold, so that both managers are judged alike.
func (s *session) measureQuality() error {
	l := s.layout
	router, err := routing.NewRouter(routing.Options{Engines: []string{"minhop"}})
	if err != nil {
		return err
	}
	// The plan serves only as a judge.
	plan, err := router.Plan(l.Fabric)
	if err != nil || len(l.switches) == 0 {
		return err
	}
	entries, blocks := make([][]byte, len(l.Nodes)), plan.Row(l.switches[0]).Blocks()
	for _, node := range l.switches {
		entries[node] = make([]byte, blocks*mad.LFTBlockSize)
	}
	count := len(l.switches)
	err = s.probe.ask(count*blocks, func(i int, packet *hw.Packet) {
		get(packet, l.routes[l.switches[i%count]], mad.AttrLFT, i/count)
	}, func(i int, answer mad.MAD) {
		copy(entries[l.switches[i%count]][i/count*mad.LFTBlockSize:], answer.Data()[:])
	})
	if err != nil {
		return err
	}
	tables := make(routing.Tables, len(l.Nodes))
	for _, node := range l.switches {
		tables[node] = lft.New(entries[node])
	}
	if broken := plan.Verify(tables).BrokenHostRoutes; broken > 0 {
		return fmt.Errorf("%d routes between hosts do not arrive", broken)
	}
	quality, err := plan.Measure(tables)
	if err != nil {
		return err
	}
	s.record.add(maxLinkLoad, float64(quality.MaxLinkLoad))
	s.record.add(bisection, quality.Bisection)
	s.record.add(worstShift, float64(quality.WorstShift))
	s.record.add(meanHops, quality.MeanHops)
	return nil
}
