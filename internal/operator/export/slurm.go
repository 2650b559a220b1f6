package export

import (
	"fmt"
	"maps"
	"math/big"
	"regexp"
	"slices"
	"strings"

	"github.com/weft-sm/weft/internal/operator/inspect"
	"github.com/weft-sm/weft/internal/text/hostlist"
)

const (
	slurmRoot = "whole-fabric"
	// longestSlurmName leaves room for a suffix within Slurm's 63 bytes.
	longestSlurmName = 48
)

var notInSlurmName = regexp.MustCompile(`[^\w.-]+`)

// A slurmFile is a topology.conf in the making.
type slurmFile struct {
	strings.Builder
	units []*unit
	// unitNames is like units.
	unitNames []string
	names     map[int32]string
	// above holds, for each level above the leaves, its switches.
	above [][]slurmSwitch
	// unitsAt lists the indexes of each leaf's units.
	unitsAt map[int32][]int
}

type slurmSwitch struct {
	node     int32
	children []int32
}

func newSlurmFile(f *inspect.Fabric) *slurmFile {
	leavesOf, nameless := leavesByServer(f)
	file := &slurmFile{units: findUnits(f, leavesOf), names: slurmNames(f), unitsAt: map[int32][]int{}}
	file.WriteString("# topology.conf, written by weft. A host's name is the first word of its adapter's.\n")
	if nameless > 0 {
		fmt.Fprintf(file, "# Left out: %d adapter ports whose descriptions begin with no host name.\n", nameless)
	}
	if file.units == nil {
		return file
	}
	file.nameUnits()
	isLeaf := map[int32]bool{}
	for _, leaves := range leavesOf {
		for _, leaf := range leaves {
			isLeaf[leaf] = true
		}
	}
	rows, level := f.Levels(func(sw int32) bool { return isLeaf[sw] })
	file.above = make([][]slurmSwitch, len(rows)-1)
	for depth, row := range rows[1:] {
		for _, sw := range row {
			children := slices.DeleteFunc(f.Neighbours(sw), func(child int32) bool { return level[child] != depth })
			file.above[depth] = append(file.above[depth], slurmSwitch{sw, children})
		}
	}
	return file
}

// slurmNames gives each switch a name of its own that has none of Slurm's syntax in it.
func slurmNames(f *inspect.Fabric) map[int32]string {
	names, uses := map[int32]string{}, map[string]int{"": 1, slurmRoot: 1}
	for sw := range f.Switches() {
		names[sw] = strings.Trim(notInSlurmName.ReplaceAllLiteralString(f.Node(sw).Name, "_"), "_")
		uses[names[sw]]++
	}
	for sw, name := range names {
		if _, likeGUID := inspect.ParseGUID(name); likeGUID || uses[name] > 1 || len(name) > longestSlurmName {
			names[sw] = fmt.Sprintf("S-%016x", f.Nodes[sw].Info.GUID())
		}
	}
	return names
}

// nameUnits names each after its first leaf.
func (file *slurmFile) nameUnits() {
	taken := map[string]bool{}
	for _, name := range file.names {
		taken[name] = true
	}
	for i, u := range file.units {
		first := file.names[u.leaves[0]]
		name := first
		if len(u.leaves) > 1 {
			name += "-rails"
			for n := 2; taken[name]; n++ {
				name = fmt.Sprintf("%s-rails%d", first, n)
			}
		}
		taken[name], file.unitNames = true, append(file.unitNames, name)
		for _, leaf := range u.leaves {
			file.unitsAt[leaf] = append(file.unitsAt[leaf], i)
		}
	}
}

// SlurmTree writes the fabric as a topology.conf for Slurm's tree plugin. That wants a server on one leaf,
// so the leaves of a unit's rails count as one.
func SlurmTree(f *inspect.Fabric) string {
	file := newSlurmFile(f)
	// below holds one bit for each unit that a line has under it, and lines those that stand for a switch.
	below, lines, tops := map[string]*big.Int{}, map[int32][]string{}, map[string]bool{}
	all := new(big.Int)
	for i, u := range file.units {
		name := file.unitNames[i]
		below[name], tops[name] = new(big.Int).SetBit(new(big.Int), i, 1), true
		all.SetBit(all, i, 1)
		var leaves []string
		for _, leaf := range u.leaves {
			lines[leaf], leaves = append(lines[leaf], name), append(leaves, file.names[leaf])
		}
		if len(leaves) > 1 {
			fmt.Fprintf(file, "# The leaves %s\n", hostlist.Compress(leaves))
		}
		fmt.Fprintf(file, "SwitchName=%s Nodes=%s\n", name, strings.Join(u.servers, ","))
	}
	for _, sw := range slices.Concat(file.above...) {
		var members []string
		for _, child := range sw.children {
			members = append(members, lines[child]...)
		}
		members = slices.Compact(slices.Sorted(slices.Values(members)))
		units := new(big.Int)
		for _, member := range members {
			units.Or(units, below[member])
		}
		// A switch that joins nothing, such as a leaf without servers, is no level of the tree.
		if i := slices.IndexFunc(members, func(m string) bool { return below[m].Cmp(units) == 0 }); i >= 0 || members == nil {
			lines[sw.node] = members[max(i, 0) : i+1]
			continue
		}
		name := file.names[sw.node]
		below[name], lines[sw.node], tops[name] = units, []string{name}, true
		for _, member := range members {
			delete(tops, member)
		}
		fmt.Fprintf(file, "SwitchName=%s Switches=%s\n", name, strings.Join(members, ","))
	}
	if names := slices.Sorted(maps.Keys(tops)); names != nil && !slices.ContainsFunc(names, func(top string) bool { return below[top].Cmp(all) == 0 }) {
		fmt.Fprintf(file, "# No switch is above all the leaves, and Slurm places a job only under one that is.\nSwitchName=%s Switches=%s\n",
			slurmRoot, strings.Join(names, ","))
	}
	return file.String()
}
