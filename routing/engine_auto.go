package routing

import "github.com/weft-sm/weft/routing/internal/order"

func routeAuto(j *job) (*result, error) {
	_, notTree := order.TreeLevels(j.Graph, j.hostCounts())
	if routed, err := routeByShape(j, notTree); routed != nil || err != nil {
		return routed, err
	}
	routed, err := routeUpDown(j)
	if err == nil {
		routed.name = "updn"
	}
	return routed, err
}
