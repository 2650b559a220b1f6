package process

import (
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"sync"
	"sync/atomic"
	"time"
)

// Between collections the heap may grow by mostGrowth percent. Go's default would double the memory of the forwarding
// tables. They hold no pointers and cost the collector nothing, so beyond ampleGrowth bytes it grows by scannedGrowth
// percent of the rest. What a bring-up has needed at its peak may be used again, so that few repairs meet a collection.
const (
	mostGrowth    = 40
	scannedGrowth = 20
	leastGrowth   = 10
	ampleGrowth   = 48 << 20
	// putOffTime covers a repair, and the next of a burst of faults.
	putOffTime = time.Second
)

// collector is the state of the process's one garbage collector.
var collector struct {
	paced atomic.Bool
	// putOff counts the calls of PutOffCollection that are in force.
	putOff        atomic.Int32
	mu            sync.Mutex
	percent, peak uint64
}

// PaceCollector has the garbage collector's target follow the heap from now on.
func PaceCollector() {
	collector.paced.Store(true)
	pace()
	runtime.AddCleanup(new(*byte), func(struct{}) { PaceCollector() }, struct{}{}) // after the next collection
}

// PutOffCollection lets the heap grow further for a moment, while the fabric waits for the processors. It needs PaceCollector.
func PutOffCollection() {
	if !collector.paced.Load() {
		return
	}
	if collector.putOff.Add(1) == 1 {
		go pace() // which waits for a collection that has begun
	}
	time.AfterFunc(putOffTime, func() {
		if collector.putOff.Add(-1) == 0 {
			pace()
		}
	})
}

func pace() {
	collector.mu.Lock()
	defer collector.mu.Unlock()
	samples := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/gc/scan/heap:bytes"}}
	metrics.Read(samples)
	live := samples[0].Value.Uint64()
	collector.peak = max(collector.peak, live)
	percent := growth(live, samples[1].Value.Uint64(), collector.peak)
	if collector.putOff.Load() > 0 {
		percent += growth(live, 0, live)
	}
	if percent != collector.percent {
		collector.percent = percent
		debug.SetGCPercent(int(percent))
	}
}

// growth returns a percentage in steps of five, since each change stops the world.
func growth(live, scanned, peak uint64) uint64 {
	percent := max(100*(peak-live), 100*ampleGrowth, scannedGrowth*scanned) / max(live, 1)
	return min(max(percent/5*5, leastGrowth), mostGrowth)
}
