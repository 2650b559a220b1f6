package offline

import (
	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/hw/topology"
	"github.com/weft-sm/weft/routing"
)

// Judge follows the tables that a fabric holds, as if they all used one VL.
func Judge(f *topology.Fabric, tables routing.Tables) (*Figures, error) {
	held := routing.SavedRoutes{Tables: map[uint64][]byte{}}
	for node, row := range tables {
		if f.Nodes[node].Type == mad.Switch {
			held.Tables[f.Nodes[node].GUID] = row.Bytes()
		}
	}
	router, err := routing.NewRouter(routing.Options{Engines: []string{"file", "no_fallback"}, Saved: held})
	if err != nil {
		return nil, err
	}
	plan, err := router.Plan(f)
	if err != nil {
		return nil, err
	}
	var figures Figures
	return &figures, figures.measure(f, plan, plan.Verify(plan.Tables()))
}

// Addressed reports whether a fabric has a switch, and every end port a LID. Those of a saved fabric never clash.
func Addressed(f *topology.Fabric) (hasSwitch bool) {
	for e, p := range f.EndPorts() {
		if hasSwitch = hasSwitch || e.Port == 0; p.LID == 0 {
			return false
		}
	}
	return hasSwitch
}
