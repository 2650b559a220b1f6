// Package routing computes and verifies the unicast forwarding tables of an InfiniBand fabric.
//
// A [Router] turns a fabric whose ports have LIDs into a [Plan], which hands out one table row for each
// switch and verifies tables before they are installed. The result depends on GUIDs, LIDs and cabling alone,
// and not on the order of the nodes or the number of cores. The package does no I/O.
package routing

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/weft-sm/weft/hw/topology"
	"github.com/weft-sm/weft/routing/internal/engine/lanes"
	"github.com/weft-sm/weft/routing/internal/graph"
	"github.com/weft-sm/weft/routing/internal/jobfit"
)

const (
	autoEngine = "auto"
	noFallback = "no_fallback"
)

// engines holds every engine by name.
var engines = map[string]engine{
	autoEngine: routeAuto, "ftree": routeFatTree, "minhop": routeMinHop, "updn": routeUpDown, "dnup": routeDownUp, "file": routeFromFile,
	"sssp": routeSSSP, "dfsssp": routeDFSSSP, "lash": routeLASH, "nue": routeNue, "dor": routeDOR, "torus-2QoS": routeTorus2QoS,
}

// A Router makes plans, reusing its memory from one to the next. It is for one goroutine at a time.
type Router struct {
	options Options
	chain   []string
	// lent is the hop arrays of the last fresh plan, or nil.
	lent *hopLoan
	// restored holds the candidates of RestoreSLs.
	restored []lanes.Stored
	// last tells OrderUpdate what it is not given.
	last lastRepair
	// jobLoads is what the last FitJobs knew.
	jobLoads atomic.Pointer[jobfit.Model]
}

type lastRepair struct{ plan, previous *Plan }

// NewRouter checks the options. It refuses engines that it does not know.
func NewRouter(options Options) (*Router, error) {
	if options.Workers < 0 {
		return nil, fmt.Errorf("cannot route with %d workers", options.Workers)
	}
	options.Workers = cmp.Or(options.Workers, runtime.GOMAXPROCS(0))
	r := &Router{options: options}
	for _, name := range options.Engines {
		if name == noFallback {
			continue
		}
		if engines[name] == nil {
			return nil, fmt.Errorf("unknown routing engine %q; the engines are %s",
				name, strings.Join(slices.Sorted(maps.Keys(engines)), ", "))
		}
		r.chain = append(r.chain, name)
	}
	if len(r.chain) == 0 || !slices.Contains(options.Engines, noFallback) && !slices.Contains(r.chain, autoEngine) {
		r.chain = append(r.chain, autoEngine)
	}
	return r, nil
}

// Plan routes a fabric, which must not change while the plan is in use. Ports with LID 0 get no routes.
func (r *Router) Plan(f *topology.Fabric) (*Plan, error) { return r.PlanIn(f, nil) }

// PlanIn is Plan, and uses up some memory if that is of the right size. It may be nil.
func (r *Router) PlanIn(f *topology.Fabric, m *Memory) (*Plan, error) {
	r.last = lastRepair{}
	r.jobLoads.Store(nil)
	j, routed, err := r.choose(f, m)
	if err != nil {
		return nil, err
	}
	p := j.plan(routed, r.lent)
	p.restored = r.restored
	return p, nil
}

// choose runs the chain until an engine accepts the fabric. It fills no row.
func (r *Router) choose(f *topology.Fabric, m *Memory) (*job, *result, error) {
	g, err := graph.Build(f)
	if err != nil {
		return nil, nil, err
	}
	j := r.newJob(g)
	m.furnish(j)
	if len(g.Switches) == 0 {
		return j, &result{name: r.chain[0]}, nil
	}
	var refusals []error
	for _, name := range r.chain {
		j.used, j.tolerance = [optionCount]bool{}, 0
		routed, err := engines[name](j)
		if err == nil {
			routed.name = cmp.Or(routed.name, name)
			j.warnUnused(routed.name)
			return j, routed, nil
		}
		refusals = append(refusals, fmt.Errorf("%s cannot route this fabric: %w", name, err))
		j.warn("%v", refusals[len(refusals)-1])
	}
	return nil, nil, errors.Join(refusals...)
}

// minSharedWork is the least work at which another core saves more than it costs to wake it and wait for it.
const minSharedWork = 50_000

func (r *Router) newJob(g *graph.Graph) *job {
	r.lent = &hopLoan{table: r.lent.recall()}
	j := &job{Graph: g, options: &r.options, workers: r.options.Workers, hops: r.lent.table}
	if j.work() < minSharedWork {
		j.workers = 1
	}
	return j
}
