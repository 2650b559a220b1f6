package sa_test

import (
	"context"
	"errors"
	"flag"
	"math/rand/v2"
	"runtime"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/hw/sim"
	"github.com/weft-sm/weft/internal/policy/cores"
	"github.com/weft-sm/weft/internal/sa"
	"github.com/weft-sm/weft/internal/sa/record"
	"github.com/weft-sm/weft/internal/testkit/daemontest"
	"github.com/weft-sm/weft/internal/testkit/simhost"
)

var benchFabric = flag.String("fabric", "fattree3:36", "the topology that the benchmarks run on")

func benchRig(b *testing.B) *rig { return newRig(b, daemontest.Load(b, *benchFabric), sim.Options{}) }

// reserveCores sets the runtime up as weft run does.
func reserveCores(b *testing.B) {
	usual := runtime.GOMAXPROCS(0)
	b.Cleanup(func() { runtime.GOMAXPROCS(usual) })
	cores.Reserve()
}

// pathAsker returns a function that answers IPoIB's query for another random pair of hosts.
func pathAsker(r *rig) func() {
	answer, dice := sa.Answerer(r.daemon.Administrator()), rand.New(rand.NewPCG(1, 2))
	lids, gids := make([]uint16, len(r.hosts)), make([]record.GID, len(r.hosts))
	for host := range r.hosts {
		lids[host], gids[host] = r.lid(host), r.gid(host)
	}
	request := record.NewRequest(mad.Get, record.AttrPath, byGIDs|record.PathClass|record.PathCount|record.PathPKey, nil)
	wish := (*record.Path)(request.Payload())
	wish.SetPKey(record.DefaultPKey)
	wish.SetCount(1)
	return func() {
		from, to := dice.IntN(len(lids)), dice.IntN(len(lids))
		*wish.SGID(), *wish.DGID() = gids[from], gids[to]
		if reply := answer(lids[from], request.MAD); (*record.Path)(reply[mad.SAHeaderSize:]).DLID() != lids[to] {
			r.t.Fatalf("the answer is %x", reply)
		}
	}
}

func TestPathGetDoesNotAllocate(t *testing.T) {
	r := newRig(t, daemontest.Load(t, "fattree3:4"), sim.Options{}).up()
	if allocations := testing.AllocsPerRun(1000, pathAsker(r)); allocations != 0 {
		t.Errorf("%v allocations for each", allocations)
	}
}

// BenchmarkPathGet is one core's work from a request's bytes to the reply's. Once a link between
// switches is slower than the hosts' own, the paths that may cross it are followed through the tables.
func BenchmarkPathGet(b *testing.B) {
	r := benchRig(b).up("rebalance FALSE", "sweep_interval 0")
	measure := func(b *testing.B) {
		r.daemon.Status.Subnet().Plan.Prepare() // so that the survey is not running meanwhile
		ask := pathAsker(r)
		b.ReportAllocs()
		for b.Loop() {
			ask()
		}
		b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "paths/s")
	}
	b.Run("as-built", measure)
	r.Degrade(r.trunks()[0], mad.Rate{Lanes: 1, Speed: mad.SDR})
	r.must(errors.Join(r.daemon.Resweep(context.Background(), false), r.daemon.Reroute(context.Background())))
	b.Run("one-slow-link", measure)
}

// BenchmarkPathsDuring asks for a path every millisecond, whether or not the last has been answered,
// while the whole fabric is read or routed again. The asking goroutine competes for the same cores,
// so waits are also counted from when each question was due.
func BenchmarkPathsDuring(b *testing.B) {
	r := benchRig(b).up()
	r.daemon.Status.Subnet().Plan.Prepare()
	b.Run("sweep", func(b *testing.B) { r.askDuring(b, func() error { return r.daemon.Resweep(b.Context(), false) }) })
	b.Run("routing", func(b *testing.B) {
		r.askDuring(b, func() error {
			defer func() { r.daemon.Status.Subnet().Plan.Prepare() }()
			return r.daemon.Reroute(b.Context())
		})
	})
}

func (r *rig) askDuring(b *testing.B, work func() error) {
	reserveCores(b)
	c := r.client(len(r.hosts) - 1)
	var mu sync.Mutex
	var sinceSent, sinceDue []time.Duration
	for b.Loop() {
		var asking sync.WaitGroup
		swept := make(chan error, 1)
		go func() { swept <- work() }()
		for began, asked := time.Now(), 0; len(swept) == 0; asked++ {
			due, to := began.Add(time.Duration(asked)*time.Millisecond), r.gid(asked*7919%len(r.hosts))
			time.Sleep(time.Until(due))
			asking.Go(func() {
				sent := time.Now()
				if _, err := c.Path(to, record.DefaultPKey); err != nil {
					b.Error(err)
				}
				answered := time.Now()
				mu.Lock()
				defer mu.Unlock()
				sinceSent, sinceDue = append(sinceSent, answered.Sub(sent)), append(sinceDue, answered.Sub(due))
			})
		}
		asking.Wait()
		r.must(<-swept)
	}
	percentile := func(waits []time.Duration, p int) float64 {
		slices.Sort(waits)
		return waits[len(waits)*p/100].Seconds() * 1000
	}
	b.ReportMetric(float64(len(sinceSent)), "queries")
	b.ReportMetric(percentile(sinceSent, 50), "ms-median")
	b.ReportMetric(percentile(sinceSent, 99), "ms-p99")
	b.ReportMetric(percentile(sinceDue, 99), "ms-p99-since-due")
}

// BenchmarkFirstAnswerAfterRestart compares the wait for the first path with that for the whole sweep.
func BenchmarkFirstAnswerAfterRestart(b *testing.B) {
	r := benchRig(b).up()
	c := r.client(len(r.hosts) - 1)
	for b.Loop() {
		r.daemon.Stop()
		began := time.Now()
		r.daemon = r.Start(r.Design.Origin, r.state)
		for _, err := c.Path(r.gid(1), record.DefaultPKey); err != nil; _, err = c.Path(r.gid(1), record.DefaultPKey) {
			if !errors.Is(err, simhost.ErrTimeout) {
				b.Fatal(err)
			}
		}
		b.ReportMetric(time.Since(began).Seconds(), "s-first-answer")
		r.daemon.WaitUp()
		b.ReportMetric(time.Since(began).Seconds(), "s-subnet-up")
	}
}
