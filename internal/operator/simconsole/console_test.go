package simconsole_test

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/hw/sim"
	"github.com/weft-sm/weft/hw/topology"
	"github.com/weft-sm/weft/internal/operator/simconsole"
)

func TestScript(t *testing.T) {
	cables, err := topology.Generate("fattree2:2,2,2")
	if err != nil {
		t.Fatal(err)
	}
	fabric, err := sim.New(cables, sim.Options{})
	if err != nil {
		t.Fatal(err)
	}
	defer fabric.Close()
	console := simconsole.New(fabric, cables)
	var output strings.Builder
	quit, err := console.Serve(strings.NewReader(strings.Join([]string{
		`# a comment`, ``, `unlink "leaf-0-0"`, "ReLink \"leaf-0-0\"[1]\r", `Degrade "leaf-0-0"[1] 1xsdr`,
		`Link "leaf-0-0"[3] "leaf-0-0"[4]`, `Describe "leaf-0-0" top of rack`,
		`Unlink "leaf-9"`, `Unlink "leaf-0-0"[99]`, `Error "leaf-0-0" 101`, `Explode`, `Quit`, `ReLink "leaf-0-0"`,
	}, "\n")), &output)
	if !quit || err != nil {
		t.Errorf("Serve = %v, %v", quit, err)
	}
	want := `# a comment
# no node is named "leaf-9"
# "leaf-0-0" has no port 99
# usage: Error "NODE"[PORT] PERCENT
# unknown command "Explode"; try Help
`
	if diff := cmp.Diff(want, strings.ReplaceAll(output.String(), "sim> ", "")); diff != "" {
		t.Error(diff)
	}
	at, _ := console.Locate("leaf-0-0")
	leaf := fabric.Topology().Nodes[at.Node]
	if leaf.Ports[1].Rate != (mad.Rate{Lanes: 1, Speed: mad.SDR}) || leaf.Ports[2].Linked() ||
		leaf.Ports[3].Peer != (topology.End{Node: at.Node, Port: 4}) || leaf.Description != "top of rack" {
		t.Errorf("the leaf is %+v", leaf)
	}
}
