package repair

import (
	"math/bits"
	"slices"

	"github.com/weft-sm/weft/hw/topology"
	"github.com/weft-sm/weft/routing/internal/graph"
	"github.com/weft-sm/weft/routing/internal/graph/wiring"
	"github.com/weft-sm/weft/routing/internal/verify/dependency"
	"github.com/weft-sm/weft/routing/lft"
)

// Survey follows every route of tables, which are indexed by node.
func Survey(f *topology.Fabric, tables []*lft.Row, settings Settings) *State {
	st := newState(wiring.New(f, nil, settings.Workers), tables, settings)
	faulty, _ := st.survey(dependency.AllTraffic, nil, nil)
	st.whole = len(faulty) == 0
	st.countGaps(nil)
	st.buildTree(nil)
	return st
}

// survey sets the loads, and the turns of the widest scope up to most that has no cycle, from the
// routes that deliver. It leaves out the proposed LIDs and untried rows. It returns the LIDs
// with an entry to repair, and whether most host routes arrive.
func (st *State) survey(most dependency.Scope, proposed, untried []bool) (faulty []int, mostlyWorks bool) {
	rows, surveyors := slices.Clone(st.rows), make([]*surveyor, st.workers)
	for s, is := range untried {
		if is {
			rows[s] = nil
		}
	}
	for i := range surveyors {
		surveyors[i] = &surveyor{
			State: st, Arrivals: wiring.NewArrivals(st.Wires), proposed: proposed, loads: make([]int64, len(st.Wires.Channels)),
			flow: make([][graph.BlockSize]int32, len(rows)), waiting: make([]uint64, len(rows)),
		}
	}
	st.Scope = most
	st.turns = st.Turns(rows, st.workers, func(worker, block int, sheet wiring.Sheet) []uint64 { return surveyors[worker].follow(block, sheet) })
	for st.Scope > dependency.NoTraffic && st.turns.Sort(st.height) != nil {
		st.Scope--
		st.turns = st.Turns(rows, st.workers, func(worker, block int, sheet wiring.Sheet) []uint64 { return surveyors[worker].arriving(block, sheet) })
	}
	if st.Scope == dependency.NoTraffic {
		st.turns = nil
	}
	st.load = make([]int64, len(st.Wires.Channels))
	var arrive, fail int
	for _, v := range surveyors {
		for c, load := range v.loads {
			st.load[c] += load
		}
		faulty, arrive, fail = append(faulty, v.faulty...), arrive+v.arrive, fail+v.fail
	}
	slices.Sort(faulty)
	return faulty, arrive > 0 && arrive >= fail
}

// A surveyor gathers the loads and faults of some blocks of LIDs. Its sets of LIDs are as in Arrivals.
type surveyor struct {
	*State
	*wiring.Arrivals
	proposed []bool
	loads    []int64
	// faulty lists the LIDs that have an entry to repair.
	faulty []int
	// arrive and fail count the routes from a switch with hosts to a host.
	arrive, fail int

	// lids holds those of the block in hand that are to be surveyed.
	lids   uint64
	shares [graph.BlockSize]int64
	// flow holds the numbers of hosts whose traffic waits at a switch, for the LIDs in waiting.
	flow    [][graph.BlockSize]int32
	waiting []uint64
	queue   []uint16
}

// arriving returns the LIDs of a block that each switch delivers.
func (v *surveyor) arriving(block int, sheet wiring.Sheet) []uint64 {
	v.lids = 0
	for i := range graph.BlockSize {
		lid := block*graph.BlockSize + i
		if home := v.Wires.Home[lid]; home >= 0 && (v.proposed == nil || !v.proposed[lid]) {
			v.lids, v.shares[i] = v.lids|1<<i, share(v.Wires, home)
		}
	}
	v.Find(block, v.lids, sheet)
	return v.Arrives
}

// follow is like arriving, and notes the faults and loads too.
func (v *surveyor) follow(block int, sheet wiring.Sheet) []uint64 {
	v.arriving(block, sheet)
	hostLIDs := v.lids & v.Wires.HostLIDs(block)
	v.noteFaults(block, hostLIDs)
	for s, sw := range v.Wires.Switches {
		if onward := hostLIDs & v.Arrives[s] &^ v.Owns[s]; sw.Hosts > 0 {
			for i := range v.flow[s] {
				v.flow[s][i] += int32(sw.Hosts) * int32(onward>>i&1)
			}
			v.forward(s, v.waiting[s]|onward, &sheet[s])
		}
	}
	for i := 0; i < len(v.queue); i++ { //nolint:intrange // forward adds to the queue
		s := int(v.queue[i])
		v.forward(s, v.waiting[s], &sheet[s])
	}
	v.queue = v.queue[:0]
	return v.Arrives
}

func (v *surveyor) noteFaults(block int, hostLIDs uint64) {
	var faulty uint64
	for s, sw := range v.Wires.Switches {
		if !sw.Present {
			continue
		}
		failing := v.lids &^ v.Arrives[s]
		if sw.Hosts > 0 {
			v.arrive += bits.OnesCount64(hostLIDs &^ failing)
			v.fail += bits.OnesCount64(hostLIDs & failing)
		}
		for failing &^= faulty; failing != 0; failing &= failing - 1 {
			i := bits.TrailingZeros64(failing)
			lid := block*graph.BlockSize + i
			if v.rows[s].Port(lid) != graph.NoPort || v.requires(int32(s), v.Wires.Home[lid]) {
				faulty, v.faulty = faulty|1<<i, append(v.faulty, lid)
			}
		}
	}
}

// forward passes the flow of some LIDs from a switch to the next ones.
func (v *surveyor) forward(s int, lids uint64, entries *[graph.BlockSize]uint8) {
	v.waiting[s] = 0
	peers, flow, loads := &v.Wires.Peers()[s], &v.flow[s], v.loads[s*int(v.Wires.Stride):]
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
