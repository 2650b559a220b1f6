package routing

import (
	"fmt"

	"github.com/weft-sm/weft/routing/internal/engine/balance"
	"github.com/weft-sm/weft/routing/internal/engine/lanes"
	"github.com/weft-sm/weft/routing/internal/engine/turns"
	"github.com/weft-sm/weft/routing/internal/engine/wide"
	"github.com/weft-sm/weft/routing/internal/graph"
	"github.com/weft-sm/weft/routing/internal/graph/hops"
	"github.com/weft-sm/weft/routing/internal/graph/rows"
	"github.com/weft-sm/weft/routing/lft"
)

func routeSSSP(j *job) (*result, error) {
	return &result{rows: j.shortestToAll(), hops: j.hops, mayLoop: true}, nil
}

func routeDFSSSP(j *job) (*result, error) {
	return j.layer("dfsssp", j.shortestToAll()), nil
}

// routeLASH gives all the LIDs of a switch the same routes, so each pair of switches has one path each way.
func routeLASH(j *job) (*result, error) {
	if vls := j.layerSpan("lash"); vls.base < 0 || vls.base > 0 && vls.count() < 2 {
		return nil, fmt.Errorf("it needs two VLs from VL %d up, and a link has %d in all", vls.base, vls.end)
	}
	leader := make([]int32, len(j.Switches))
	for s, sw := range j.Switches {
		for leader[s] = sw.EndEnd - 1; leader[s] > sw.FirstEnd && j.Ends[leader[s]].LIDs == 0; {
			leader[s]--
		}
	}
	tables := j.shortest(leader, j.search(hops.Rule{}))
	for s, row := range tables {
		for _, end := range j.Ends {
			if end.Switch != int32(s) {
				rows.Set(row[end.LID:][:end.LIDs], row[j.Ends[leader[end.Switch]].LID])
			}
		}
	}
	return j.layer("lash", tables), nil
}

func (j *job) shortestToAll() [][]byte {
	paths := j.search(hops.Rule{})
	// Below spines a link has one or two whole destinations, and only taking them in turn keeps that to one.
	if paths.Longest() > wide.MaxDistance || j.hasSpines() {
		return j.shortest(j.destinations(), paths)
	}
	routes := j.spreadWide(j.interleaved(), wide.Shortest(j.Graph, paths), nil)
	for range j.passes() - 1 {
		routes.Pass()
	}
	return j.finish(routes)
}

func (j *job) shortest(ends []int32, paths *hops.Table) [][]byte {
	return j.spread(ends, balance.Shortest(j.Graph, paths), j.passes())
}

// layer makes routes safe with SLs or, if the VLs run out, replaces them with routes that need fewer.
func (j *job) layer(name string, tables [][]byte) *result {
	vls := j.layerSpan(name)
	if routed := j.layered(rows.View(tables), vls); routed != nil {
		routed.rows = tables
		return routed
	}
	found := j.recognise()
	// The routes of a whole torus are shortest too.
	if found.grid == nil || found.grid.Missing > 0 || vls.count() < 2 {
		j.warn("%s: its shortest paths need more than the %d VLs that there are; using nue's routes, which may be longer", name, vls.count())
	}
	return j.routeStructure(found, vls)
}

func (j *job) layerSpan(name string) span {
	if name == "lash" {
		return j.span(j.options.Lanes.LashStartVL, engineVLs)
	}
	return j.span(0, engineVLs)
}

// layered returns a result without its rows, or nil if the routes need more VLs.
func (j *job) layered(tables []*lft.Row, vls span) *result {
	tree := turns.Span(j.Graph, j.leafRoot(0, 1))
	layers, fit := turns.Layer(j.Graph, tables, tree, vls.count()-1, j.workers)
	if !fit {
		return nil
	}
	routed := &result{tree: tree.Ports(j.Graph)}
	if layers.Count == 1 {
		return j.withFreeStart(routed, vls)
	}
	routed.lanes = lanes.Layered(j.Graph, vls.base, layers)
	return routed
}

// relayer finds SLs for installed tables that are not safe on those of a fresh plan, so that no route has to move.
// It returns nil if there are none, or if the engine does not choose layers.
func (r *Router) relayer(fresh *Plan, installed Tables) *lanes.Map {
	g, err := fresh.graph()
	if err != nil || len(g.Switches) == 0 || fresh.engine != "dfsssp" && fresh.engine != "lash" {
		return nil
	}
	j := &job{Graph: g, options: &r.options, workers: r.options.Workers}
	if routed := j.layered(g.Rows(installed), j.layerSpan(fresh.engine)); routed != nil {
		return routed.lanes
	}
	return nil
}

// routeDOR always leaves for the neighbour behind the first port that begins a shortest path.
// That is dimension order wherever the same ports lead along the same dimension.
func routeDOR(j *job) (*result, error) {
	paths, portOrder := j.search(hops.Rule{}), j.portOrder()
	return &result{hops: paths, mayLoop: true, newFiller: func() filler {
		return &firstPort{j.Graph, paths.NewChoices(), portOrder, make([]uint8, j.MaxDegree), make([]int, j.MaxDegree)}
	}}, nil
}

type firstPort struct {
	g         *graph.Graph
	choices   *hops.Choices
	portOrder map[int32][]uint8
	// links holds those of the switch in port order, and count the LIDs given to each.
	links []uint8
	count []int
}

func (f *firstPort) Fill(s int32, row []byte) {
	f.choices.Load(s)
	f.links = f.g.LinksByPorts(f.links[:0], s, f.portOrder[s])
	clear(f.count)
	rows.Set(row, graph.NoPort)
	links := f.g.LinksOf(s)
	for to := range int32(len(f.g.Switches)) {
		first := f.first(to)
		if first == graph.None {
			continue
		}
		for _, end := range f.g.EndsOf(to) {
			for lid := range int(end.LIDs) {
				best := first
				for i := range links {
					if links[i].To == links[first].To && f.count[i] < f.count[best] && f.choices.Has(i, to) {
						best = i
					}
				}
				row[int(end.LID)+lid] = links[best].Port
				if end.IsHost() {
					f.count[best]++
				}
			}
		}
	}
	rows.Deliver(f.g, s, row)
}

// first returns which of a switch's links is the first to begin a shortest path, or None.
func (f *firstPort) first(to int32) int {
	for _, i := range f.links {
		if f.choices.Has(int(i), to) {
			return int(i)
		}
	}
	return graph.None
}
