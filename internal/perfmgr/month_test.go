package perfmgr

import (
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime/debug"
	"testing"
	"time"

	"github.com/prometheus/procfs"

	"github.com/weft-sm/weft/hw/topology"
	"github.com/weft-sm/weft/internal/policy/config"
	"github.com/weft-sm/weft/internal/telemetry/history"
)

// BenchmarkAMonthOfHistory gives the history what a month of polls would, at the default pace and bound. Every port
// carries traffic, one in 200 errs in each poll, and 40 links go down and come back between two.
func BenchmarkAMonthOfHistory(b *testing.B) {
	must := func(err error) {
		if err != nil {
			b.Fatal(err)
		}
	}
	design, err := topology.Generate("fattree3:36")
	must(err)
	self, err := procfs.Self()
	must(err)
	resident := func() float64 {
		status, err := self.NewStatus()
		must(err)
		return float64(status.VmRSS) / (1 << 20)
	}
	cfg, random := config.Default(), rand.New(rand.NewPCG(1, 1))
	pace, bound := cfg.PerfmgrSweepTimeS, int64(cfg.HistoryMaxSize)<<20
	for b.Loop() {
		p, dir, ports := &Poll{Monitor: &Monitor{nodes: map[uint64]*node{}}, History: history.New()}, b.TempDir(), 0
		p.History.Attach(dir, bound, must)
		for _, n := range design.Nodes {
			p.nodes[n.GUID], ports = &node{ports: make([]Port, len(n.Ports)-1)}, ports+len(n.Ports)-1
		}
		carry := func(span time.Duration) {
			for _, n := range p.nodes {
				for i := range n.ports {
					n.ports[i].unsampled, n.ports[i].unsampledSeconds = Rates{1e12 * random.Float32(), 1e12 * random.Float32(), 1e6, 1e3}, float32(span.Seconds())
				}
			}
		}
		carry(pace)
		debug.FreeOSMemory()
		anyNode := func() uint64 { return design.Nodes[random.IntN(len(design.Nodes))].GUID }
		began, base := time.Now(), resident()
		var disk, memory float64
		now, sampled := began, began.Add(-pace)
		for ; now.Before(began.AddDate(0, 0, 30)); now = now.Add(pace) {
			for range ports / 200 {
				recordErrors(p.History, anyNode(), 1, &Values{SymbolErrors: 1 + random.Uint64N(500), XmitDiscards: random.Uint64N(3)}, pace, now)
			}
			for range 4 * 40 {
				p.History.Add(history.Journal, anyNode(), now, make([]byte, 18))
			}
			if now.Before(p.nextSample) {
				continue
			}
			carry(now.Sub(sampled))
			p.sampleRates(now)
			must(p.History.Flush())
			files, err := filepath.Glob(filepath.Join(dir, "*"))
			must(err)
			var size int64
			for _, file := range files {
				info, err := os.Stat(file)
				must(err)
				size += info.Size()
			}
			if size > bound {
				b.Fatalf("after %v the files have %d bytes", now.Sub(began), size)
			}
			sampled, disk, memory = now, max(disk, float64(size)/(1<<20)), max(memory, resident()-base)
		}
		asked := time.Now()
		samples, err := Samples(p.History, design.Nodes[0].GUID, 1, began, now, mostSamples)
		must(err)
		oldest := now
		must(Rises(p.History, []uint64{design.Nodes[0].GUID}, began, func(r *Rise) bool { oldest = r.Time; return true }))
		b.ReportMetric(time.Since(asked).Seconds(), "s-to-read-a-port")
		b.ReportMetric(disk, "MiB-disk")
		b.ReportMetric(max(memory, resident()-base), "MiB-memory")
		b.ReportMetric(now.Sub(samples[0].Time).Hours()/24, "days-of-traffic")
		b.ReportMetric(now.Sub(oldest).Hours()/24, "days-of-errors")
	}
}
