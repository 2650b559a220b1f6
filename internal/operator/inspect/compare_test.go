package inspect_test

import (
	"testing"

	"github.com/weft-sm/weft/hw/topology"
	"github.com/weft-sm/weft/internal/operator/inspect"
)

func TestAFileWithoutNodeGUIDsComparesByThoseOfPorts(t *testing.T) {
	load := func(name string) *topology.Fabric {
		f, err := topology.Load("../../../hw/topology/testdata/listings/" + name)
		if err != nil {
			t.Fatal(err)
		}
		for i := range f.Nodes {
			f.Nodes[i].Description = "Mellanox Technologies"
		}
		return f
	}
	for _, name := range []string{"ibnetdiscover-p", "iblinkinfo", "iblinkinfo-l-p", "opensm-subnet.lst"} {
		live := load("ibnetdiscover")
		if found := inspect.Compare(load(name), live); len(found) > 0 {
			t.Errorf("%s: %v", name, found)
		}
		live.Disconnect(live.Origin)
		if found := inspect.Compare(load(name), live); len(found) != 1 || found[0].Kind != "missing_cable" {
			t.Errorf("%s, less a cable: %v", name, found)
		}
	}
}
