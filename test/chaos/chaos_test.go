// Package chaos_test runs managers and hosts on the embedded fabric through random faults, on real
// goroutines. So it shows the data races and leaks that the simulation, with its one thread, cannot.
//
// A seed decides the fabric, the options and the faults. It does not decide how goroutines
// interleave, so repeat a failing one:
//
//	go test ./test/chaos -run Chaos -first SEED -seeds 1 -count 20
package chaos_test

import (
	"flag"
	"fmt"
	"runtime"
	"testing"
	"testing/synctest"

	"go.uber.org/goleak"
)

var (
	seeds = flag.Uint64("seeds", 12, "how many seeds to run")
	first = flag.Uint64("first", 1, "the first seed")
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestChaos(t *testing.T) {
	count := *seeds
	if testing.Short() {
		count = min(count, 3)
	}
	for seed := *first; seed < *first+count; seed++ {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			t.Parallel()
			// The bubble also fails if any goroutine outlives the test.
			synctest.Test(t, func(t *testing.T) {
				w := newWorld(t, seed)
				for range 2 {
					w.storm(15, faults)
					w.calm()
				}
			})
		})
	}
}

func liveHeap() uint64 {
	synctest.Wait()
	runtime.GC()
	runtime.GC() // which empties the pools
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return stats.HeapAlloc
}

// The managers live through all these faults, so whatever they keep of each one adds up.
func TestMemoryStaysLevel(t *testing.T) {
	if testing.Short() {
		t.Skip("it needs many faults")
	}
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t, *first)
		round := func() uint64 {
			w.storm(max(250, int(*seeds)), wear)
			w.calm()
			w.history = nil
			for _, m := range w.managers {
				m.Logs.TakeAll()
			}
			return liveHeap()
		}
		round() // fills the bounded histories of events and sweeps
		before, after := round(), round()
		if t.Logf("the heap went from %d to %d bytes", before, after); after > before+before/10 {
			t.Error("memory grows")
		}
	})
}
