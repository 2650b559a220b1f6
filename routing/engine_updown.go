package routing

import (
	"cmp"
	"errors"
	"slices"

	"github.com/weft-sm/weft/routing/internal/engine/updown"
	"github.com/weft-sm/weft/routing/internal/graph"
	"github.com/weft-sm/weft/routing/internal/graph/hops"
)

func routeUpDown(j *job) (*result, error) {
	roots := j.givenRoots()
	if len(roots) == 0 && len(j.options.RootGUIDs) > 0 {
		return nil, errors.New("none of the root GUIDs is in the fabric")
	}
	report := j.warn
	if len(roots) == 0 {
		roots, report = j.findRoots(), j.note
	}
	depth := j.Depths(roots...)
	j.note("updn: %d root switches, maximum rank %d", len(roots), slices.Max(depth))
	return j.countLIDs(j.searchByLevel(updown.Below(depth), report)), nil
}

func routeDownUp(j *job) (*result, error) {
	if len(j.Ends) == len(j.Switches) {
		return nil, errors.New("no switch has hosts")
	}
	level := j.heights()
	j.note("dnup: maximum rank %d", slices.Max(level))
	return j.countLIDs(j.searchByLevel(level, j.note)), nil
}

func (j *job) givenRoots() []int32 {
	j.use(rootsOption)
	var roots []int32
	for _, end := range j.findEnds("root GUID", j.options.RootGUIDs) {
		roots = append(roots, j.Ends[end].Switch)
	}
	slices.Sort(roots)
	return slices.Compact(roots)
}

// findRoots returns the top level of a tree, or else the most central switch.
func (j *job) findRoots() []int32 {
	level, err := updown.TreeLevels(j.Graph, j.hostCounts())
	if err != nil {
		return []int32{j.centre()}
	}
	top := slices.Max(level)
	return j.Where(func(s int32) bool { return level[s] == top })
}

// centre returns the switch that is nearest to the others.
func (j *job) centre() int32 {
	paths, n := j.search(hops.Rule{}), int32(len(j.Switches))
	total := make([]int, n)
	for s := range n {
		for d := range n {
			total[s] += cmp.Or(paths.Hops(s, d)+1, int(n))
		}
	}
	return int32(slices.Index(total, slices.Min(total)))
}

func (j *job) hostCounts() []int32 {
	hosts := make([]int32, len(j.Switches))
	for s := range hosts {
		hosts[s] = j.Switches[s].Hosts()
	}
	return hosts
}

// heights returns each switch's level in a tree, or else its distance from the nearest switch with hosts.
func (j *job) heights() []int32 {
	if level, err := updown.TreeLevels(j.Graph, j.hostCounts()); err == nil {
		return level
	}
	level := j.Depths(j.Where(func(s int32) bool { return j.Switches[s].Hosts() > 0 })...)
	for s := range level {
		level[s] = max(level[s], 0)
	}
	return level
}

// searchByLevel finds the up/down paths between levels. If the top switches would leave out a route that
// the fabric needs, it reports that and ranks from a single root, which connects any fabric.
func (j *job) searchByLevel(level []int32, report func(string, ...any)) *hops.Table {
	j.use(idsOption, connectRootsOption)
	j.tolerance = countingTolerance
	var ids []uint64
	if len(j.options.SwitchIDs) > 0 {
		for _, sw := range j.Switches {
			id, given := j.options.SwitchIDs[sw.GUID]
			if !given {
				id = sw.GUID
			}
			ids = append(ids, id)
		}
	}
	rank := updown.ByLevel(level, ids)
	isTop := func(s int32) bool {
		return !slices.ContainsFunc(j.LinksOf(s), func(l graph.Link) bool { return rank[l.To] < rank[s] })
	}
	if len(j.Where(isTop)) == 1 {
		return j.search(hops.Rule{Rank: rank})
	}
	if !j.options.ConnectRoots {
		paths := j.search(hops.Rule{Rank: rank, DownFirst: true})
		missing := j.missingRoutes(paths)
		if missing == "" {
			return paths
		}
		report("these roots would leave %s without a route", missing)
	}
	rank = updown.FromLeaf(j.Graph, level)
	j.note("ranking from the single root %s", j.Name(int32(slices.Index(rank, 0))))
	return j.search(hops.Rule{Rank: rank})
}

// missingRoutes says who lacks a path that the fabric needs, or returns "".
func (j *job) missingRoutes(paths *hops.Table) string {
	leaves := j.Where(func(s int32) bool { return j.Switches[s].Hosts() > 0 })
	set := make([]uint64, paths.Words())
	for _, s := range leaves {
		hops.Add(set, s)
	}
	if slices.ContainsFunc(leaves, func(s int32) bool { return !paths.Reaches(s, set) }) {
		return "some hosts"
	}
	if j.Origin != graph.None {
		manager := j.Ends[j.Origin].Switch
		for s := range int32(len(j.Switches)) {
			if paths.Hops(s, manager) == hops.Unreachable || paths.Hops(manager, s) == hops.Unreachable {
				return "the subnet manager and switch " + j.Name(s)
			}
		}
	}
	return ""
}
