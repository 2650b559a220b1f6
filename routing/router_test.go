package routing

import (
	"testing"

	"github.com/weft-sm/weft/hw/topology"
)

func generated(t testing.TB, spec string, lmc uint8) *topology.Fabric {
	t.Helper()
	f, err := topology.Generate(spec)
	if err != nil {
		t.Fatal(err)
	}
	if err := f.AssignLIDs(lmc); err != nil {
		t.Fatal(err)
	}
	return f
}

func planned(t testing.TB, f *topology.Fabric, options Options) *Plan {
	t.Helper()
	router, err := NewRouter(options)
	if err != nil {
		t.Fatal(err)
	}
	plan, err := router.Plan(f)
	if err != nil {
		t.Fatal(err)
	}
	return plan
}

func using(engines ...string) Options { return Options{Engines: engines} }

func TestEnginesRouteEveryShape(t *testing.T) {
	for _, spec := range []string{"fattree2:8", "fattree3:8", "fattree3:16/cut=40", "torus:40,1,1,1", "torus:4,4,4,2", "dragonfly:4,2,2", "random:30,4,2"} {
		for _, engine := range []string{"auto", "updn", "dnup", "minhop"} {
			plan := planned(t, generated(t, spec, 1), using(engine, noFallback))
			if v := plan.Verify(plan.Tables()); v.Refusal != nil || v.BrokenHostRoutes+v.BrokenSMRoutes > 0 {
				t.Errorf("%s on %s: %+v", engine, spec, v)
			}
		}
	}
}
