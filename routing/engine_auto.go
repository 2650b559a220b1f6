package routing

import "slices"

func routeAuto(j *job) (*result, error) {
	compute := j.computeNodes()
	level, notTree := j.treeLevels(compute)
	if routed, err := routeByShape(j, notTree); routed != nil || err != nil {
		return routed, err
	}
	j.note("auto: using ftree, because this is a fat tree of %d levels", slices.Max(level)+1)
	return j.routeTree(level, compute), nil
}
