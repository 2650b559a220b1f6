package routing

import (
	"fmt"
	"slices"

	"github.com/weft-sm/weft/routing/internal/engine/lanes"
	"github.com/weft-sm/weft/routing/internal/engine/shape"
)

// LaneOptions holds the options of the engines for fabrics that are not trees.
// No engine uses more VLs than the links between switches carry.
type LaneOptions struct {
	// VLs is the most that auto may use. 0 means 1.
	VLs int
	// NueVLs is the most that nue may use. 0 means 1.
	NueVLs int
	// LashStartVL is the lowest VL that lash uses.
	LashStartVL int
	// Torus describes the fabric to torus-2QoS, which otherwise goes by the cabling.
	Torus *Torus
}

// engineVLs is the most that dfsssp, lash and torus-2QoS use.
const engineVLs = 8

// routeAuto leaves a fat tree to ftree, and routes anything else in the way that suits what it is.
func routeAuto(j *job) (*result, error) {
	compute := j.computeNodes()
	level, notTree := j.treeLevels(compute)
	// Where only one switch has hosts so far, any grid of even sides would pass for a tree.
	if notTree == nil && (j.spansSwitches(compute) || j.recognise().grid == nil) {
		j.note("auto: using ftree, because this is a fat tree of %d levels", slices.Max(level)+1)
		return j.routeTree(level, compute), nil
	}
	found := j.recognise()
	routed := j.routeStructure(found, j.span(0, j.options.Lanes.VLs))
	routed.name = "nue"
	if found.grid != nil {
		routed.name = "torus-2QoS"
	}
	why := fmt.Sprint("a ", found)
	if found == (structure{}) {
		why = fmt.Sprint("no fat tree: ", notTree)
	}
	j.note("auto: using %s, because this is %s", routed.name, why)
	return routed, nil
}

func routeNue(j *job) (*result, error) {
	return j.routeStructure(j.recognise(), j.span(0, j.options.Lanes.NueVLs)), nil
}

// A structure is what was recognised in a fabric. At most one field is set.
type structure struct {
	grid      *shape.Grid
	dragonfly *shape.Dragonfly
}

func (s structure) String() string {
	if s.grid != nil {
		return s.grid.String()
	}
	return s.dragonfly.String()
}

// spansSwitches reports whether more than one has some of the marked ends.
func (j *job) spansSwitches(marked []bool) bool {
	first := slices.Index(marked, true)
	for i, is := range marked {
		if is && j.Ends[i].Switch != j.Ends[first].Switch {
			return true
		}
	}
	return false
}

func (j *job) recognise() structure {
	if grid := shape.FindGrid(j.Graph); grid != nil {
		return structure{grid: grid}
	}
	if plus := shape.FindDragonflyPlus(j.Graph); plus != nil {
		return structure{dragonfly: plus}
	}
	return structure{dragonfly: shape.FindDragonfly(j.Graph)}
}

// A span is the VLs that an engine may use, from base up to but not including end.
type span struct{ base, end int }

func (s span) count() int { return s.end - s.base }

func (j *job) span(base, limit int) span {
	return span{base, lanes.Available(j.Fabric, min(max(limit, 1), lanes.MaxVLs))}
}

// routeStructure routes any fabric safely, in the way that suits what it is.
func (j *job) routeStructure(found structure, vls span) *result {
	if found.grid != nil {
		return j.routeGrid(found.grid, vls, false)
	}
	o := rankedRouting{job: j, freeStart: vls.count() > 1}
	if found.dragonfly != nil {
		o.favoured = found.dragonfly.Minimal(o.freeStart)
	}
	return j.withFreeStart(o.route(), vls)
}

// withFreeStart gives the first link of each route a VL of its own, if there are two.
func (j *job) withFreeStart(routed *result, vls span) *result {
	if vls.count() > 1 {
		routed.lanes = lanes.FreeStart(j.Graph, vls.base, vls.end)
	}
	return routed
}
