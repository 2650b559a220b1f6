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
	found := st.survey(dependency.AllTraffic, nil, nil)
	st.whole, st.connectsAll = found.faulty == nil, found.gappy == nil
	st.countGaps(nil)
	st.buildTree(nil)
	return st
}

// Pruned returns the state without the turns that no route takes any longer, and with another guide.
func (st *State) Pruned(guide Guide, workers int) *State {
	pruned := *st
	pruned.guide, pruned.workers = guide, workers
	pruned.survey(st.Scope, nil, nil)
	if pruned.Scope < st.Scope || pruned.turns != nil && st.tree.safe && !all(st.tree.Turns(st.Traffic), pruned.turns.Keep) {
		return st // the SLs of unseen LIDs are a guess
	}
	pruned.workers = st.workers
	return &pruned
}

// findings is what a survey has against the tables.
type findings struct {
	// faulty lists the LIDs with an entry to repair, and gappy those with an empty one that the fabric can do without.
	faulty, gappy []int
	// arrive and fail count the routes from a switch with hosts to a host.
	arrive, fail int
}

// survey sets the loads, and the turns of the widest scope up to most that has no cycle, from the
// routes that deliver. It leaves out the proposed LIDs and untried rows.
func (st *State) survey(most dependency.Scope, proposed, untried []bool) (all findings) {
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
	follow := func(worker, block int, sheets []wiring.Sheet) []uint64 {
		return surveyors[worker].follow(block, sheets[0])
	}
	arriving := func(worker, block int, sheets []wiring.Sheet) []uint64 {
		return surveyors[worker].arriving(block, sheets[0])
	}
	st.turns = st.Traffic.Turns(st.workers, follow, rows)
	for st.Scope > dependency.NoTraffic && st.turns.Sort(st.guide.Heights(st.Wires)) != nil {
		st.Scope--
		if st.Scope > dependency.NoTraffic {
			st.turns = st.Traffic.Turns(st.workers, arriving, rows)
		}
	}
	if st.Scope == dependency.NoTraffic {
		st.turns = nil
	}
	st.load = make([]int64, len(st.Wires.Channels))
	for _, v := range surveyors {
		for c, load := range v.loads {
			st.load[c] += load
		}
		all = findings{append(all.faulty, v.faulty...), append(all.gappy, v.gappy...), all.arrive + v.arrive, all.fail + v.fail}
	}
	return all
}

// A surveyor gathers the loads and faults of some blocks of LIDs. Its sets of LIDs are as in Arrivals.
type surveyor struct {
	*State
	*wiring.Arrivals
	proposed []bool
	loads    []int64
	findings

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
	hostLIDs := v.lids & v.Wires.HostLIDs(block) &^ v.Wires.UnseenLIDs(block)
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
	var faulty, gappy uint64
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
			} else if gappy>>i&1 == 0 && !v.Wires.IsUnseen(v.Wires.Home[lid]) {
				gappy, v.gappy = gappy|1<<i, append(v.gappy, lid)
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
