package routestate

import (
	"cmp"
	"hash/crc32"
	"slices"

	"github.com/weft-sm/weft/internal/subnet"
)

// This file tells weft's own tables from another manager's, which is left alone: by a few stored checksums.

const mostSamples = 32

// A Sample is the checksum of one block of a leaf's table. Only there do engines have much choice.
type Sample struct {
	GUID  uint64 `json:"guid,string"`
	Block int    `json:"block"`
	Sum   uint32 `json:"sum"`
}

func (r *Routes) checksum(sw int32, block int) uint32 {
	entries := r.net.Tables[sw].Block(block)
	return crc32.ChecksumIEEE(entries[:])
}

// Claim records that the tables in use are weft's.
func (r *Routes) Claim() {
	samples := r.store.LoadSamples()
	if len(samples) < mostSamples || slices.ContainsFunc(samples, func(s Sample) bool { return !r.holds(s) }) {
		samples = r.chooseSamples()
	}
	for i, sample := range samples {
		sw, _ := r.net.Find(sample.GUID)
		samples[i].Sum = r.checksum(sw, sample.Block)
	}
	r.store.SaveSamples(samples)
}

// holds reports whether the block of a sample is part of a known table.
func (r *Routes) holds(s Sample) bool {
	sw, found := r.net.Find(s.GUID)
	return found && s.Block < r.net.Tables[sw].Blocks()
}

func (r *Routes) chooseSamples() []Sample {
	var leaves []int32
	for sw, n := range r.net.Switches() {
		for port := 1; port < len(n.Ports) && r.net.Tables[sw].Blocks() > 0; port++ {
			if n.Ports[port].Linked() && !r.net.IsTrunk(subnet.End{Node: sw, Port: uint8(port)}) {
				leaves = append(leaves, sw)
				break
			}
		}
	}
	samples := make([]Sample, min(len(leaves), mostSamples))
	for i := range samples {
		sw := leaves[i*len(leaves)/len(samples)]
		samples[i] = Sample{GUID: r.net.Nodes[sw].Info.GUID(), Block: i % r.net.Tables[sw].Blocks()}
	}
	slices.SortFunc(samples, func(a, b Sample) int { return cmp.Compare(a.GUID, b.GUID) })
	return samples
}

// recognises allows for a last update that was not recorded.
func (r *Routes) recognises() bool {
	same, compared := 0, 0
	for _, sample := range r.store.LoadSamples() {
		if sw, found := r.net.Find(sample.GUID); found && r.net.Tables[sw] != nil {
			compared++
			if r.checksum(sw, sample.Block) == sample.Sum {
				same++
			}
		}
	}
	return 2*same > compared
}
