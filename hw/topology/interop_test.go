package topology_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/weft-sm/weft/hw/topology"
	"github.com/weft-sm/weft/internal/testkit/lab"
)

func TestIbsimLoadsWhatIsWrittenAndIbnetdiscoverGivesItBack(t *testing.T) {
	want, err := topology.Generate("dragonfly:3,2,1/cut=1")
	if err != nil {
		t.Fatal(err)
	}
	want.Nodes[0].Description = "w=0 # lid 7\ndo Quit"
	var text strings.Builder
	if err := want.Write(&text); err != nil {
		t.Fatal(err)
	}
	path := filepath.Join(t.TempDir(), "fabric.topo")
	if err := os.WriteFile(path, []byte(text.String()), 0o600); err != nil {
		t.Fatal(err)
	}
	output, err := lab.Ibsim(t, path, "ibnetdiscover").Run("", "ibnetdiscover", "--full")
	if err != nil {
		t.Fatal(err)
	}
	got, err := topology.Parse("ibnetdiscover", strings.NewReader(output))
	if err != nil {
		t.Fatal(err)
	}
	if len(got.Nodes) != len(want.Nodes) || got.Port(got.Origin).GUID != want.Port(want.Origin).GUID {
		t.Fatalf("%d nodes, seen from %#x", len(got.Nodes), got.Port(got.Origin).GUID)
	}
	found := map[uint64]topology.Node{}
	for _, node := range got.Nodes {
		found[node.GUID] = node
	}
	for _, node := range want.Nodes {
		for number, port := range node.Ports {
			seen := found[node.GUID].Ports[number]
			if seen.Peer.Port != port.Peer.Port ||
				port.Linked() && (got.Nodes[seen.Peer.Node].GUID != want.Nodes[port.Peer.Node].GUID || seen.Rate != port.Rate) {
				t.Errorf("port %d of %s is %+v, want %+v", number, node.Name, seen, port)
			}
		}
	}
}
