package export

import (
	"fmt"
	"math/bits"
	"slices"
	"strings"

	"github.com/weft-sm/weft/internal/operator/inspect"
	"github.com/weft-sm/weft/internal/text/hostlist"
)

// A block is a line for Slurm's block plugin.
type block struct {
	name    string
	servers []string
	// groups numbers the part of the fabric that it is in, for each level from the top down.
	groups []int
}

// SlurmBlocks writes the fabric as a topology.conf for Slurm's block plugin. A block is a unit, and the
// blocks under the same switches are neighbours.
func SlurmBlocks(f *inspect.Fabric) string {
	file := newSlurmFile(f)
	if file.units == nil {
		return file.String()
	}
	blocks := file.blocks()
	slices.SortStableFunc(blocks, func(a, b block) int { return slices.Compare(a.groups, b.groups) })
	blocks = file.absorbSmall(blocks)
	base := len(blocks[0].servers)
	for _, b := range blocks {
		base = min(base, len(b.servers))
		fmt.Fprintf(file, "BlockName=%s Nodes=%s\n", b.name, hostlist.Compress(b.servers))
	}
	var sizes []string
	for _, count := range blockCounts(blocks) {
		sizes = append(sizes, fmt.Sprint(base*count))
	}
	fmt.Fprintf(file, "BlockSizes=%s\n", strings.Join(sizes, ","))
	return file.String()
}

// blocks numbers each group by its first unit.
func (file *slurmFile) blocks() (blocks []block) {
	joinedTo := make([]int, len(file.units))
	for i, u := range file.units {
		joinedTo[i], blocks = i, append(blocks, block{name: file.unitNames[i], servers: u.servers})
	}
	group := func(i int) int {
		for joinedTo[i] != i {
			i = joinedTo[i]
		}
		return i
	}
	for _, row := range file.above {
		for _, sw := range row {
			var units []int
			for _, child := range sw.children {
				units = append(units, file.unitsAt[child]...)
			}
			for _, other := range units {
				a, b := group(units[0]), group(other)
				joinedTo[max(a, b)] = min(a, b)
			}
			file.unitsAt[sw.node] = units[:min(len(units), 1)]
		}
		for i := range blocks {
			blocks[i].groups = slices.Insert(blocks[i].groups, 0, group(i))
		}
	}
	return blocks
}

// absorbSmall keeps a few service nodes from setting the size of all blocks.
func (file *slurmFile) absorbSmall(blocks []block) (large []block) {
	var sizes []int
	for _, b := range blocks {
		sizes = append(sizes, slices.Repeat([]int{len(b.servers)}, len(b.servers))...)
	}
	slices.Sort(sizes)
	isLarge := func(b block) bool { return 2*len(b.servers) > sizes[len(sizes)/2] }
	for _, b := range blocks {
		if isLarge(b) {
			large = append(large, b)
		}
	}
	passed := 0
	for _, b := range blocks {
		if isLarge(b) {
			passed++
			continue
		}
		near := &large[max(passed-1, 0)]
		if passed < len(large) && !slices.Equal(near.groups, b.groups) && slices.Equal(large[passed].groups, b.groups) {
			near = &large[passed]
		}
		near.servers = slices.Concat(near.servers, b.servers)
		fmt.Fprintf(file, "# Too few for a block, and so part of %s: %s\n", near.name, hostlist.Compress(b.servers))
	}
	return large
}

// blockCounts lists how many blocks make one of each size. Slurm takes only powers of two, and counts
// them off from the first line, so a size is the largest that straddles no two groups.
func blockCounts(blocks []block) []int {
	counts := []int{1, 1 << (bits.Len(uint(len(blocks))) - 1)}
	for level := range blocks[0].groups {
		starts := 0
		for i := 1; i < len(blocks); i++ {
			if blocks[i].groups[level] != blocks[i-1].groups[level] {
				starts |= i
			}
		}
		if starts != 0 {
			counts = append(counts, starts&-starts)
		}
	}
	slices.Sort(counts)
	return slices.Compact(counts)
}
