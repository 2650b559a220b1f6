package main

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weft-sm/weft/hw/sim"
	"github.com/weft-sm/weft/internal/policy/tenant"
	"github.com/weft-sm/weft/internal/state/statedir"
	"github.com/weft-sm/weft/internal/telemetry/status"
	"github.com/weft-sm/weft/internal/testkit/daemontest"
	"github.com/weft-sm/weft/internal/testkit/simhost"
)

// BenchmarkColdSweep times a whole manager from its start to SUBNET UP, with the embedded fabric's own work.
func BenchmarkColdSweep(b *testing.B) {
	for _, spec := range []string{"fattree3:12", "fattree3:24"} {
		b.Run(spec, func(b *testing.B) {
			for b.Loop() {
				b.StopTimer()
				f := daemontest.NewFabric(b, daemontest.Load(b, spec), sim.Options{})
				b.StartTimer()
				d := f.Start(f.Design.Origin, statedir.Memory())
				d.WaitUp()
				b.StopTimer()
				d.Stop()
				f.Close()
				b.StartTimer()
			}
		})
	}
}

// BenchmarkRepair times a whole manager from the cut of a cable to the end of its sweep, phase by phase.
func BenchmarkRepair(b *testing.B) {
	for _, spec := range []string{"fattree3:24", "fattree3:56", "fattree3:56/cut=900"} {
		b.Run(strings.ReplaceAll(spec, "/", ","), func(b *testing.B) {
			f, d := daemontest.Up(b, spec, "sweep_interval 0")
			d.Status.Subnet().Plan.Prepare()
			cables, phases := (&session{layout: newLayout(f.Design)}).shuffledCables(), map[string]time.Duration{}
			for b.Loop() {
				cut := time.Now()
				f.Cut(cables[0])
				cables = cables[1:]
				var repair status.Sweep
				d.Until("the cable is routed around", func() bool {
					sweeps := d.Status.Sweeps()
					i := slices.IndexFunc(sweeps, func(s status.Sweep) bool { return s.Blocks > 0 && s.Start.After(cut) })
					if i >= 0 {
						repair = sweeps[i]
					}
					return i >= 0
				})
				for _, phase := range repair.Phases {
					phases[phase.Name] += phase.Took
				}
			}
			for _, name := range []string{"discover", "route", "program", "activate"} {
				b.ReportMetric(phases[name].Seconds()*1000/float64(b.N), "ms-"+name)
			}
		})
	}
}

// BenchmarkJoin shows whether the daemon's own share of a call grows with the fabric.
func BenchmarkJoin(b *testing.B) {
	for _, spec := range []string{"fattree3:12", "fattree3:36"} {
		b.Run(spec, func(b *testing.B) {
			f, d := daemontest.Up(b, spec, "sweep_interval 0", "perfmgr FALSE")
			hosts, i := simhost.Adapters(f.Design), 0
			for b.Loop() {
				i++
				j := tenant.Join{PKey: uint16(1 + i/len(hosts)), Ports: tenant.Ports(f.Design.Port(hosts[i%len(hosts)]).GUID), IPoIB: true}
				if o, err := d.Join(b.Context(), j); err != nil || len(o.Confirmed) != 1 {
					b.Fatal(o, err)
				}
			}
		})
	}
}
