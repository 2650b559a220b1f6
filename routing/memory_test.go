package routing

import (
	"slices"
	"testing"

	"github.com/weft-sm/weft/routing/lft"
)

func TestMemoryChangesNoRouteAndServesOnePlan(t *testing.T) {
	for _, spec := range []string{"fattree3:16", "torus:3,3,3,1"} {
		f := generated(t, spec, 0)
		plan := func(m *Memory) Tables {
			p, err := routerFor(t, Options{}).PlanIn(f, m)
			if err != nil {
				t.Fatal(err)
			}
			return p.Tables()
		}
		want := plan(nil)
		rows := slices.DeleteFunc(slices.Clone(want), func(row *lft.Row) bool { return row == nil })
		top := uint16(len(rows[0].Bytes()) - 1)
		fitting := NewMemory(len(rows), top)
		for _, m := range []*Memory{fitting, fitting, NewMemory(len(rows)+1, top), NewMemory(len(rows), top+1), NewMemory(0, 0)} {
			if !slices.EqualFunc(plan(m), want, (*lft.Row).Equal) {
				t.Errorf("%s has other routes", spec)
			}
		}
		if fitting.rows != nil {
			t.Errorf("%s has left its memory unused", spec)
		}
	}
}
