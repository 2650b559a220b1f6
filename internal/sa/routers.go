package sa

import (
	"cmp"
	"math/bits"
	"slices"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/internal/policy/prefixroute"
)

// findRouters lists the routers' ports in OpenSM's order, which is by the last byte of the GUID first.
// So a route by any router leads to the same one under both managers.
func (v *view) findRouters() (routers []*endpoint) {
	for e := range v.endpoints() {
		if e.kind == mad.Router {
			routers = append(routers, e)
		}
	}
	slices.SortFunc(routers, func(a, b *endpoint) int { return cmp.Compare(bits.ReverseBytes64(a.guid), bits.ReverseBytes64(b.guid)) })
	return routers
}

// routerTo returns the first router to another subnet that is in service and that the requester may know of, or nil.
func (q *query) routerTo(prefix uint64) *endpoint {
	if prefixroute.IsLinkLocal(prefix) {
		return nil
	}
	usable := func(e *endpoint) bool { return q.sees(e) && e.kind == mad.Router && e.inService }
	for _, route := range q.Policy.PrefixRoutes {
		if !route.Matches(prefix) {
			continue
		}
		candidates := []*endpoint{q.byGUID(route.Router)}
		if route.Router == 0 {
			candidates = q.routers()
		}
		if i := slices.IndexFunc(candidates, usable); i >= 0 {
			return candidates[i]
		}
	}
	return nil
}
