package simulation

import (
	"encoding/binary"
	"flag"
	"fmt"
	"io"
	"os"
	"runtime"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cespare/xxhash/v2"
	cmap "github.com/orcaman/concurrent-map"
)

var (
	first = flag.Uint64("first", 1, "the first seed")
	seeds = flag.Uint64("seeds", 100, "how many seeds to run")
	only  = flag.String("only", "", "the numbers of the faults to cause, separated by commas; all if empty")
	logs  = flag.Int("logs", 0, "1 prints the managers' logs, and 2 also every Set")
)

// mostShrunk bounds the failures of one soak whose faults are cut down.
const mostShrunk = 5

// summary is the last thing that a soak prints.
var summary string

func TestMain(m *testing.M) {
	debug.SetGCPercent(800) // the live heap is small
	cmap.SHARD_COUNT = 1    // each actor system makes 1,024 of these maps
	go holdDeepStack(1000)
	code := m.Run()
	fmt.Print(summary)
	os.Exit(code)
}

// holdDeepStack raises the average, which is what the runtime gives a new stack. Growing each task's takes longer.
func holdDeepStack(kilobytes int) {
	var frame [1024]byte
	if kilobytes == 0 {
		select {}
	}
	holdDeepStack(kilobytes - 1)
	runtime.KeepAlive(&frame)
}

func simulate(t *testing.T, run Run) (result Result) {
	synctest.Test(t, func(t *testing.T) {
		run.Directory = t.TempDir()
		result = run.Simulate()
	})
	return result
}

// shrink leaves out one fault after another for as long as the run still fails.
func shrink(t *testing.T, seed uint64, failed Result) Result {
	for shorter := true; shorter; {
		shorter = false
		for _, number := range slices.Backward(failed.Faults) {
			rest := slices.DeleteFunc(append([]int{}, failed.Faults...), func(n int) bool { return n == number })
			if len(rest) == len(failed.Faults) {
				continue
			}
			if result := simulate(t, Run{Seed: seed, Only: rest}); result.Err != nil {
				failed, shorter = result, true
			}
		}
	}
	return failed
}

func report(t *testing.T, seed uint64, failed Result, cutDown bool) string {
	text := fmt.Sprintf("seed %d: %v\nreplay it with: make soak FIRST=%d SEEDS=1 LOGS=1\n", seed, failed.Err, seed)
	if !cutDown {
		return text
	}
	failed = shrink(t, seed, failed)
	numbers := strings.Join(strings.Fields(strings.Trim(fmt.Sprint(append([]int{0}, failed.Faults...)), "[]")), ",")
	return fmt.Sprintf("%sand its shortest failing list of faults with ONLY=%s added:\n%s\n", text, numbers, strings.Join(failed.History, "\n"))
}

func TestSoak(t *testing.T) {
	template := Run{TraceSets: *logs > 1}
	if *logs > 0 {
		template.Log = os.Stdout
	}
	for word := range strings.FieldsFuncSeq(*only, func(r rune) bool { return r == ',' }) {
		template.Only = append(template.Only, must(strconv.Atoi(word)))
	}
	count := *seeds
	if testing.Short() {
		count = min(count, 10)
	}
	digests, began := make([]uint64, count), time.Now()
	var next, failures atomic.Uint64
	t.Run("workers", func(t *testing.T) {
		for range runtime.GOMAXPROCS(0) {
			t.Run("", func(t *testing.T) {
				t.Parallel()
				for i := next.Add(1) - 1; i < count; i = next.Add(1) - 1 {
					run := template
					run.Seed = *first + i
					result := simulate(t, run)
					if digests[i] = result.Digest; result.Err != nil {
						fmt.Print(report(t, run.Seed, result, failures.Add(1) <= mostShrunk && *logs == 0))
					}
				}
			})
		}
	})
	digest := xxhash.New()
	must(0, binary.Write(digest, binary.BigEndian, digests))
	summary = fmt.Sprintf("%.0f seeds a minute\nseeds=%d failed=%d digest=%016x\n", float64(count)/time.Since(began).Minutes(), count, failures.Load(), digest.Sum64())
	if failures.Load() > 0 {
		t.Fail()
	}
}

// Each of these once failed. A change in what the daemon sends may take one past its fault, which a long soak would find again.
func TestRareCourses(t *testing.T) {
	for name, run := range map[string]Run{
		"a host restarts while its switch port is not yet armed":   {Seed: 5504, Only: []int{20, 22, 23}},
		"a new master maps all SLs to one VL under the old tree":   {Seed: 5888, Only: []int{1}},
		"a new master cannot reach most switches":                  {Seed: 5904},
		"a cable is cut while the tree still uses a drained one":   {Seed: 9877, Only: []int{19, 20}},
		"a master restarts on a torus with a silent switch":        {Seed: 9501, Only: []int{5, 7, 9, 11, 13, 14, 15, 16, 17}},
		"a file comes into force while some ports keep their keys": {Seed: 9642, Only: []int{3, 6, 13, 14, 15, 16, 17}},
		"a host moves to the port of one that has failed to leave": {Seed: 12560, Only: []int{1, 2, 3, 4, 5}},
		"cables are moved while no manager runs":                   {Seed: 19256},
		"a guest restarts while its activation is unanswered":      {Seed: 17832},
		"a guest's keys reach another host, and are taken back":    {Seed: 8154},
		"a standby takes over while its own cable is out":          {Seed: 21417, Only: []int{0, 3, 4, 7, 8, 10, 12, 14, 15, 16, 17, 18, 19, 20}},
		"ports are given each other's M_Keys":                      {Seed: 21602, Only: []int{0, 1, 2, 3, 4}},
		"an actor restarts in a step that is not needed again":     {Seed: 12972},
		"a host is Active although the answer was lost":            {Seed: 13288, Only: []int{1, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12}},
	} {
		if err := simulate(t, run).Err; err != nil {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestASeedReplaysExactly(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(0))
	seen := map[uint64]bool{}
	for seed := range uint64(6) {
		runtime.GOMAXPROCS(1)
		once := simulate(t, Run{Seed: seed})
		runtime.GOMAXPROCS(4)
		if again := simulate(t, Run{Seed: seed, Log: io.Discard}); again.Digest != once.Digest || seen[once.Digest] {
			t.Errorf("seed %d gave the digests %x and %x", seed, once.Digest, again.Digest)
		}
		seen[once.Digest] = true
	}
}
