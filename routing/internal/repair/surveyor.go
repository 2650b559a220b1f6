package repair

import (
	"math/bits"

	"github.com/weft-sm/weft/routing/internal/graph"
	"github.com/weft-sm/weft/routing/internal/graph/wiring"
	"github.com/weft-sm/weft/routing/lft"
)

// A surveyor gathers the turns and loads of some blocks of LIDs. Its sets of LIDs are as in Arrivals.
type surveyor struct {
	*column
	proposed []bool
	// taken holds the turns that each scope adds to the one before. dropped is set for a scope
	// with traffic that no VL carries.
	taken   [AllTraffic + 1]*turnSet
	dropped [AllTraffic + 1]bool
	loads   []int64
	// faulty lists the LIDs that have an entry to repair.
	faulty []int
	// arrive and fail count the routes from a switch with hosts to a host.
	arrive, fail int

	*wiring.Arrivals
	blocks wiring.Sheet
	// flow holds the numbers of hosts whose traffic waits at a switch, for the LIDs in waiting.
	flow    [][graph.BlockSize]int32
	waiting []uint64
	queue   []uint16
	shares  [graph.BlockSize]int64
}

func newSurveyor(st *State, proposed, untried []bool) *surveyor {
	count := len(st.rows)
	return &surveyor{
		column: newColumn(st, untried), proposed: proposed, loads: make([]int64, len(st.wires.Channels)),
		taken:    [...]*turnSet{HostTraffic: newTurnSet(st.wires, st.Lanes.VLs()), AllTraffic: newTurnSet(st.wires, st.Lanes.VLs())},
		Arrivals: wiring.NewArrivals(st.wires), blocks: make(wiring.Sheet, count),
		flow: make([][graph.BlockSize]int32, count), waiting: make([]uint64, count),
	}
}

func (v *surveyor) merge(other *surveyor) {
	for scope := HostTraffic; scope <= AllTraffic; scope++ {
		v.taken[scope].merge(other.taken[scope])
		v.dropped[scope] = v.dropped[scope] || other.dropped[scope]
	}
	for c, load := range other.loads {
		v.loads[c] += load
	}
	v.faulty = append(v.faulty, other.faulty...)
	v.arrive, v.fail = v.arrive+other.arrive, v.fail+other.fail
}

func (v *surveyor) follow(block int) {
	lids, hostLIDs := v.read(block)
	v.Find(block, lids, v.blocks)
	v.noteFaults(block, lids, hostLIDs)
	for s := range v.blocks {
		onward := v.Arrives[s] &^ v.Owns[s]
		if hosts := v.wires.Switches[s].Hosts; hosts > 0 {
			for i := range v.flow[s] {
				v.flow[s][i] += int32(hosts) * int32(onward&hostLIDs>>i&1)
			}
			v.forward(s, v.waiting[s]|onward&hostLIDs)
			onward &^= hostLIDs
		}
		v.noteTurns(s, onward, v.taken[AllTraffic])
	}
	for i := 0; i < len(v.queue); i++ { //nolint:intrange // forward adds to the queue
		v.forward(int(v.queue[i]), v.waiting[v.queue[i]])
	}
	v.queue = v.queue[:0]
	if v.Lanes != nil {
		v.noteLanes(block, lids)
	}
}

// read loads a block, and returns its LIDs that are to be surveyed, and those of them that are hosts'.
func (v *surveyor) read(block int) (lids, hostLIDs uint64) {
	v.blocks.Load(v.rows, block)
	for s, untried := range v.untried {
		if untried {
			v.blocks[s] = lft.New(nil).Block(block)
		}
	}
	for i := range graph.BlockSize {
		lid := block*graph.BlockSize + i
		home := v.wires.Home[lid]
		if home < 0 || v.proposed != nil && v.proposed[lid] {
			continue
		}
		lids |= 1 << i
		v.shares[i] = share(v.wires, home)
		if v.shares[i] > 0 {
			hostLIDs |= 1 << i
		}
	}
	return lids, hostLIDs
}

func (v *surveyor) noteFaults(block int, lids, hostLIDs uint64) {
	var faulty uint64
	for s, sw := range v.wires.Switches {
		if !sw.Present {
			continue
		}
		failing := lids &^ v.Arrives[s]
		if sw.Hosts > 0 {
			v.arrive += bits.OnesCount64(hostLIDs &^ failing)
			v.fail += bits.OnesCount64(hostLIDs & failing)
		}
		for failing &^= faulty; failing != 0; failing &= failing - 1 {
			i := bits.TrailingZeros64(failing)
			lid := block*graph.BlockSize + i
			if v.rows[s].Port(lid) != graph.NoPort || v.requires(int32(s), v.wires.Home[lid]) {
				faulty, v.faulty = faulty|1<<i, append(v.faulty, lid)
			}
		}
	}
}

// forward passes the flow of some LIDs from a switch to the next ones.
func (v *surveyor) forward(s int, lids uint64) {
	v.waiting[s] = 0
	v.noteTurns(s, lids, v.taken[HostTraffic])
	entries, peers, flow, loads := &v.blocks[s], v.Peers(s), &v.flow[s], v.loads[s*int(v.wires.Stride):]
	for ; lids != 0; lids &= lids - 1 {
		i := bits.TrailingZeros64(lids) % graph.BlockSize
		port, hosts := entries[i], flow[i]
		loads[port] += int64(hosts) * v.shares[i]
		flow[i] = 0
		if next := peers[port]; v.Owns[next]>>i&1 == 0 {
			if v.waiting[next] == 0 {
				v.queue = append(v.queue, next)
			}
			v.waiting[next] |= 1 << i
			v.flow[next][i] += hosts
		}
	}
}

// noteTurns records the turns that some LIDs take after leaving s, where there is one VL.
func (v *surveyor) noteTurns(s int, lids uint64, set *turnSet) {
	if v.Lanes != nil {
		return
	}
	words := int(set.words)
	entries, peers, turns := &v.blocks[s], v.Peers(s), set.next[s*int(v.wires.Stride)*words:]
	for ; lids != 0; lids &= lids - 1 {
		i := bits.TrailingZeros64(lids) % graph.BlockSize
		next := peers[entries[i]]
		out := int(v.blocks[next][i])
		turns[int(entries[i])*words+out/64] |= (^v.Owns[next] >> i & 1) << (out % 64)
	}
}

// noteLanes records the turns of whole routes, since each source may have its own SL.
func (v *surveyor) noteLanes(block int, lids uint64) {
	for ; lids != 0; lids &= lids - 1 {
		v.open(block*graph.BlockSize + bits.TrailingZeros64(lids))
		for s := range int32(len(v.blocks)) {
			if v.Arrives[s]&lids&-lids == 0 {
				continue
			}
			scope := AllTraffic
			if v.weight(s) > 0 {
				scope = HostTraffic
			}
			if !v.eachOwnTurn(s, v.routeOf(s), func(u turn) bool { v.taken[scope].set(u); return true }) {
				v.dropped[scope] = true
			}
		}
	}
}
