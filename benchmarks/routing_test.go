package main

import (
	"runtime/debug"
	"testing"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/hw/topology"
	"github.com/weft-sm/weft/routing"
)

var routedTrees = []string{"fattree3:24", "fattree3:24/cut=70", "fattree3:36", "fattree3:56", "fattree3:56/cut=900"}

func addressedFabric(b *testing.B, spec string) *topology.Fabric {
	f, err := topology.Generate(spec)
	if err == nil {
		err = f.AssignLIDs(0)
	}
	if err != nil {
		b.Fatal(err)
	}
	return f
}

func filledPlan(b *testing.B, f *topology.Fabric, engine string) *routing.Plan {
	router, err := routing.NewRouter(routing.Options{Engines: []string{engine, "no_fallback"}})
	if err != nil {
		b.Fatal(err)
	}
	plan, err := router.Plan(f)
	if err != nil {
		b.Fatal(err)
	}
	plan.Tables()
	return plan
}

// perEntry times work on fresh memory, as a first sweep finds it, and reports the time for each table entry.
func perEntry(b *testing.B, tables routing.Tables, work func()) {
	entries := 0
	for _, row := range tables {
		entries += row.Blocks() * mad.LFTBlockSize
	}
	for b.Loop() {
		b.StopTimer()
		debug.FreeOSMemory()
		b.StartTimer()
		work()
	}
	b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N)/float64(entries), "ns/entry")
}

func eachTreeAndEngine(b *testing.B, run func(b *testing.B, f *topology.Fabric, engine string)) {
	for _, spec := range routedTrees {
		for _, engine := range []string{"auto", "updn", "minhop"} {
			b.Run(engine+"/"+spec, func(b *testing.B) { run(b, addressedFabric(b, spec), engine) })
		}
	}
}

// BenchmarkRouting runs from the topology to every table filled. Compare cores with -cpu 1,2.
func BenchmarkRouting(b *testing.B) {
	eachTreeAndEngine(b, func(b *testing.B, f *topology.Fabric, engine string) {
		perEntry(b, filledPlan(b, f, engine).Tables(), func() { filledPlan(b, f, engine) })
	})
}

func BenchmarkVerifying(b *testing.B) {
	eachTreeAndEngine(b, func(b *testing.B, f *topology.Fabric, engine string) {
		plan := filledPlan(b, f, engine)
		perEntry(b, plan.Tables(), func() {
			if v := plan.Verify(plan.Tables()); v.Refusal != nil || v.BrokenHostRoutes > 0 {
				b.Fatalf("%+v", v)
			}
		})
	})
}
