package inspect

import (
	"fmt"
	"maps"
	"math/big"
	"regexp"
	"slices"
	"strings"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/hw/topology"
)

// Named returns the cable graph, with the operator's names in place of descriptions.
func (f *Fabric) Named() *topology.Fabric {
	graph := f.Topology()
	for i := range graph.Nodes {
		n := &graph.Nodes[i]
		n.Description = f.names.Name(n.GUID, n.Description)
	}
	return graph
}

var (
	// Linux describes an adapter by its host's name and then its own.
	hostName = regexp.MustCompile(`^([A-Za-z0-9][\w.-]*)(?: |$)`)
	// An adapter whose host has not set a description keeps its maker's.
	factoryDescription = regexp.MustCompile(`^MT\d+ |^Mellanox |^Nvidia `)
	notInSlurmName     = regexp.MustCompile(`[^\w.-]+`)
)

// hostsOn returns the names of the hosts cabled to a switch, and the number that give none.
func (f *Fabric) hostsOn(sw int32) (names []string, nameless int) {
	for _, e := range f.EndPortsOf(sw) {
		if f.Nodes[e.Node].Info.Type() != mad.Adapter {
			continue
		}
		name := f.node(e.Node).Name
		if m := hostName.FindStringSubmatch(name); m != nil && !factoryDescription.MatchString(name) {
			names = append(names, m[1])
		} else {
			nameless++
		}
	}
	slices.Sort(names)
	return slices.Compact(names), nameless
}

// Slurm writes the fabric as a topology.conf for Slurm's tree plugin.
func (f *Fabric) Slurm() string {
	var out strings.Builder
	hosts, nameless := map[int32][]string{}, 0
	for sw := range f.Switches() {
		names, n := f.hostsOn(sw)
		nameless += n
		if names != nil {
			hosts[sw] = names
		}
	}
	out.WriteString("# topology.conf, written by weft. A host's name is the first word of its adapter's.\n")
	if nameless > 0 {
		fmt.Fprintf(&out, "# Left out: %d adapter ports whose descriptions begin with no host name.\n", nameless)
	}
	if len(hosts) == 0 {
		return out.String()
	}
	rows, level := f.levels(func(sw int32) bool { return hosts[sw] != nil })
	names, tops := f.slurmNames(), map[int32]bool{}
	// below holds one bit for each leaf that a switch has under it.
	below, spanned := make(map[int32]*big.Int, len(names)), false
	one := big.NewInt(1)
	allLeaves := new(big.Int).Sub(new(big.Int).Lsh(one, uint(len(hosts))), one)
	for depth, row := range rows {
		for i, sw := range row {
			tops[sw], below[sw] = true, new(big.Int)
			key, members := "Nodes", hosts[sw]
			if depth == 0 {
				below[sw].SetBit(below[sw], i, 1)
			}
			for _, child := range f.neighbours(sw) {
				if level[child] == depth-1 {
					key, members = "Switches", append(members, names[child])
					below[sw].Or(below[sw], below[child])
					delete(tops, child)
				}
			}
			spanned = spanned || below[sw].Cmp(allLeaves) == 0
			slices.Sort(members)
			fmt.Fprintf(&out, "SwitchName=%s %s=%s\n", names[sw], key, strings.Join(members, ","))
		}
	}
	if !spanned {
		var members []string
		for _, sw := range slices.Sorted(maps.Keys(tops)) {
			members = append(members, names[sw])
		}
		slices.Sort(members)
		fmt.Fprintf(&out, "# No switch is above all the leaves, and Slurm places a job only under one that is.\nSwitchName=%s Switches=%s\n",
			slurmRoot, strings.Join(members, ","))
	}
	return out.String()
}

const slurmRoot = "whole-fabric"

// slurmNames gives each switch a name of its own that has none of Slurm's syntax in it.
func (f *Fabric) slurmNames() map[int32]string {
	names, uses := map[int32]string{}, map[string]int{"": 1, slurmRoot: 1}
	for sw := range f.Switches() {
		names[sw] = strings.Trim(notInSlurmName.ReplaceAllLiteralString(f.node(sw).Name, "_"), "_")
		uses[names[sw]]++
	}
	for sw, name := range names {
		if _, likeGUID := ParseGUID(name); likeGUID || uses[name] > 1 {
			names[sw] = fmt.Sprintf("S-%016x", f.Nodes[sw].Info.GUID())
		}
	}
	return names
}
