package control_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/weft-sm/weft/hw/sim"
	"github.com/weft-sm/weft/hw/topology"
	"github.com/weft-sm/weft/internal/operator/control"
	"github.com/weft-sm/weft/internal/state/statedir"
	"github.com/weft-sm/weft/internal/testkit/daemontest"
)

// exports returns both of Slurm's files for a fabric whose adapters may be renamed, without their first line.
func exports(t *testing.T, spec string, renamed map[string]string) (tree, blocks string) {
	design := daemontest.Load(t, spec)
	for i, n := range design.Nodes {
		if name, ok := renamed[n.Description]; ok {
			design.Nodes[i].Description = name
		}
	}
	r := startDesign(t, design)
	_, tree, _ = strings.Cut(r.ctl("topology", "--format", "slurm"), "\n")
	_, blocks, _ = strings.Cut(r.ctl("topology", "--format", "slurm-block"), "\n")
	return tree, blocks
}

func startDesign(t *testing.T, design *topology.Fabric) *rig {
	f := daemontest.NewFabric(t, design, sim.Options{})
	d := f.Start(design.Origin, statedir.Memory(), "sweep_interval 0", "listen 127.0.0.1:0")
	d.WaitUp()
	return serve(t, f, d, control.Daemon{})
}

func TestSlurmSeesAUnitsRailsAsOneLeaf(t *testing.T) {
	// One server lacks an adapter, two have theirs on each other's leaves, and a login node has only one.
	tree, blocks := exports(t, "rails:3,4,3", map[string]string{
		"gpu0001 mlx5_1": "MT4129 ConnectX7", "gpu0002 mlx5_2": "gpu0006 mlx5_2", "gpu0006 mlx5_2": "gpu0002 mlx5_2", "gpu0011 mlx5_0": "login1 mlx5_0",
	})
	const leftOut = "# Left out: 1 adapter ports whose descriptions begin with no host name.\n"
	want := leftOut + `# The leaves leaf-0-[0-2]
SwitchName=leaf-0-0-rails Nodes=gpu0000,gpu0001,gpu0002,gpu0003
# The leaves leaf-0-[3-5]
SwitchName=leaf-0-3-rails Nodes=gpu0004,gpu0005,gpu0006,gpu0007
# The leaves leaf-0-[6-8]
SwitchName=leaf-0-6-rails Nodes=gpu0008,gpu0009,gpu0010,gpu0011,login1
`
	for spine := range 4 {
		want += fmt.Sprintf("SwitchName=spine-0-%d Switches=leaf-0-0-rails,leaf-0-3-rails,leaf-0-6-rails\n", spine)
	}
	if diff := cmp.Diff(want, tree); diff != "" {
		t.Error(diff)
	}
	if diff := cmp.Diff(leftOut+`BlockName=leaf-0-0-rails Nodes=gpu[0000-0003]
BlockName=leaf-0-3-rails Nodes=gpu[0004-0007]
BlockName=leaf-0-6-rails Nodes=gpu[0008-0011],login1
BlockSizes=4,8
`, blocks); diff != "" {
		t.Error(diff)
	}
}

func TestSlurmsBlocksFollowThePods(t *testing.T) {
	// The names of two leaves' servers are exchanged between pods.
	_, blocks := exports(t, "fattree3:4", map[string]string{"node00002 HCA-1": "node00006 HCA-1", "node00003 HCA-1": "node00007 HCA-1", "node00006 HCA-1": "node00002 HCA-1", "node00007 HCA-1": "node00003 HCA-1"})
	var nodes []string
	for line := range strings.Lines(blocks) {
		nodes = append(nodes, strings.TrimSpace(line[strings.LastIndex(line, "=")+1:]))
	}
	want := "node[00000-00001] node[00006-00007] node[00002-00003] node[00004-00005] node[00008-00009] node[00010-00011] node[00012-00013] node[00014-00015] 2,4,16"
	if got := strings.Join(nodes, " "); got != want {
		t.Errorf("the blocks are\n%s", blocks)
	}
}

func TestAFewNodesDoNotSetTheSizeOfABlock(t *testing.T) {
	r := startOn(t, tree(t, 4, 1, 3, 0))
	r.sees(r.ctl("topology", "--format", "slurm-block"), "part of L0: H4\n", "BlockName=L0 Nodes=H[0-4]\nBlockName=L2 Nodes=H[5-7]\nBlockSizes=3,6\n")
	if tree := r.ctl("topology", "--format", "slurm"); strings.Contains(tree, "L3") || strings.Contains(tree, "whole-fabric") {
		t.Errorf("a leaf without servers is in the tree:\n%s", tree)
	}
}
