package routing

import (
	"runtime"
	"runtime/debug"
	"testing"

	"github.com/weft-sm/weft/routing/internal/graph"
	"github.com/weft-sm/weft/routing/internal/graph/hops"
	"github.com/weft-sm/weft/routing/internal/graph/rows"
	"github.com/weft-sm/weft/routing/internal/graph/trace"
	"github.com/weft-sm/weft/routing/internal/parallel"
)

const loopsFabric = "fattree3:36/cut=200"

func chosen(b *testing.B, spec, engine string) (*job, *result) {
	j, routed, err := routerFor(b, using(engine)).choose(generated(b, spec, 0), nil)
	if err != nil {
		b.Fatal(err)
	}
	return j, routed
}

func BenchmarkBuildGraph(b *testing.B) {
	f := generated(b, loopsFabric, 0)
	for b.Loop() {
		if _, err := graph.Build(f); err != nil {
			b.Fatal(err)
		}
	}
}

func BenchmarkSearch(b *testing.B) {
	j, routed := chosen(b, loopsFabric, "ftree")
	var table hops.Table
	for b.Loop() {
		table.Compute(j.Graph, routed.hops.Rule(), 1)
	}
}

func BenchmarkFillRow(b *testing.B) {
	for _, engine := range []string{"ftree", "minhop"} {
		b.Run(engine, func(b *testing.B) {
			j, routed := chosen(b, loopsFabric, engine)
			worker, row, s := routed.newFiller(), make([]byte, len(j.Owner)), 0
			b.SetBytes(int64(len(row)))
			b.ReportAllocs()
			for b.Loop() {
				worker.Fill(int32(s), row)
				s = (s + 1) % len(j.Switches)
			}
		})
	}
}

func BenchmarkFollowEveryLID(b *testing.B) {
	j, routed := chosen(b, loopsFabric, "ftree")
	tree := trace.New(j.Graph, rows.View(j.fillAll(routed.newFiller)))
	b.SetBytes(int64(len(j.Switches) * len(j.Owner)))
	for b.Loop() {
		tree.FollowEach(0, len(j.Owner), func(int) bool { return true }, func(int) {})
	}
}

// BenchmarkWriteTables is the least that any engine could take: it only copies a row into fresh tables.
func BenchmarkWriteTables(b *testing.B) {
	for _, spec := range []string{"fattree3:24", "fattree3:36", "fattree3:56"} {
		b.Run(spec, func(b *testing.B) {
			j, _ := chosen(b, spec, "minhop")
			row := make([]byte, len(j.Owner))
			for b.Loop() {
				b.StopTimer()
				debug.FreeOSMemory()
				b.StartTimer()
				tables := rows.New(j.Graph)
				parallel.Run(runtime.GOMAXPROCS(0), len(tables), func(_, s int) { copy(tables[s], row) })
			}
		})
	}
}
