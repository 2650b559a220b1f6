package routing

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/weft-sm/weft/routing/internal/engine/lanes"
	"github.com/weft-sm/weft/routing/internal/engine/shape"
	"github.com/weft-sm/weft/routing/internal/engine/turns"
	"github.com/weft-sm/weft/routing/internal/graph"
)

// A Torus describes a torus or mesh of up to three dimensions.
type Torus struct {
	// Radix is at least 1 in each dimension.
	Radix [3]int
	// Mesh marks the dimensions whose ends are not joined.
	Mesh [3]bool
	// Seeds each give the coordinates of a few switches, by GUID, from which the rest follow.
	// The first one whose switches are all in the fabric is used. Datelines lie just before coordinate 0.
	Seeds []map[uint64][3]int
	// PortOrder lists the host ports of a switch that are first to be spread over parallel cables.
	PortOrder []uint8
}

func routeTorus2QoS(j *job) (*result, error) {
	grid, err := j.torus()
	if err != nil {
		return nil, err
	}
	vls := j.span(0, engineVLs)
	if vls.count() < engineVLs {
		j.warn("torus-2QoS: both QoS levels share their VLs, because a link has only %d of the %d that keep them apart", vls.count(), engineVLs)
	}
	j.note("torus-2QoS: this is a %v", grid)
	return j.routeGrid(grid, vls, true), nil
}

func (j *job) torus() (*shape.Grid, error) {
	t := j.options.Lanes.Torus
	if t == nil {
		if grid := shape.FindGrid(j.Graph); grid != nil {
			return grid, nil
		}
		return nil, errors.New("it is not cabled as a torus or mesh")
	}
	axes, places := make([]shape.Axis, len(t.Radix)), 1
	for k, radix := range t.Radix {
		places *= min(radix, graph.MaxLID+1)
		if radix < 1 || radix > shape.MaxRadix || places > graph.MaxLID {
			return nil, fmt.Errorf("no subnet is a torus of radix %v", t.Radix)
		}
		axes[k] = shape.Axis{Radix: int16(radix), Ring: !t.Mesh[k]}
	}
	for _, seed := range t.Seeds {
		known := map[int32]shape.Point{}
		for guid, at := range seed {
			var p shape.Point
			for k, radix := range t.Radix {
				p[k] = int16((at[k]%radix + radix) % radix)
			}
			known[j.Find(guid)] = p
		}
		if _, absent := known[graph.None]; absent || len(known) == 0 {
			continue
		}
		if grid := shape.PlaceGrid(j.Graph, axes, known); grid != nil {
			return grid, nil
		}
		return nil, fmt.Errorf("its cables do not fit the configured radix %v and seed", t.Radix)
	}
	return nil, errors.New("every configured seed names a switch that is not in the fabric")
}

// inPortOrder sorts each run of ends on one switch by the torus's order of ports.
func (j *job) inPortOrder(ends []int32) []int32 {
	t := j.options.Lanes.Torus
	place := func(end int32) uint { return uint(slices.Index(t.PortOrder, j.Ends[end].Port)) } // unlisted ports come last
	for rest := ends; t != nil && len(rest) > 0; {
		n := 1
		for n < len(rest) && j.Ends[rest[n]].Switch == j.Ends[rest[0]].Switch {
			n++
		}
		slices.SortStableFunc(rest[:n], func(a, b int32) int { return cmp.Compare(place(a), place(b)) })
		rest = rest[n:]
	}
	return ends
}

// routeGrid takes the dimensions in order where nothing is missing and there are VLs for the datelines.
// Otherwise it ranks the links, which is safe on the same SLs and VLs, so those survive any failure.
// qos asks for the tables that keep two levels apart even if the grid needs none.
func (j *job) routeGrid(grid *shape.Grid, vls span, qos bool) *result {
	dimensions := grid.Dimensions(j.Graph)
	root, stages := dimensions.Tree()
	tree := turns.Span(j.Graph, root, stages...)
	datelines := len(slices.DeleteFunc(slices.Clone(grid.Axes), func(a shape.Axis) bool { return !a.HasDateline() }))
	useSLs := vls.count() > 1 && datelines <= lanes.MaxDatelines && (datelines > 0 || qos)

	var routed *result
	if grid.Missing == 0 && (useSLs || datelines == 0) {
		routed = &result{rows: j.spread(j.inPortOrder(j.destinations()), dimensions.NewWalk(), 1), tree: tree.Ports(j.Graph)}
	} else {
		freeStart := vls.count() > 2 || vls.count() == 2 && !useSLs
		routed = rankedRouting{job: j, freeStart: freeStart, favoured: dimensions.InDimensionOrder, tree: tree, steering: dimensions}.route()
	}
	if !useSLs {
		return j.withFreeStart(routed, vls)
	}
	routed.lanes = lanes.Datelines(j.Graph, grid, vls.base, vls.end)
	return routed
}
