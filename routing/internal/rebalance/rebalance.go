// Package rebalance moves the routes in use towards balance, by as few entries as it can.
//
// Other routes for the same fabric, mostly fresh ones, are its model. It takes the moves that gain most for each entry
// first, and stops when the routes are about as good as those, or when no move is worth its entries. Routes that are
// as good already are left alone, however much they differ.
//
// A flow pays for each link by how slow that is, and by how many flows to other destinations it can expect to
// meet there when hosts talk in random pairs. Bandwidth depends on that. The busiest links cost extra.
package rebalance

import (
	"math"
	"math/bits"
	"slices"

	"github.com/weft-sm/weft/routing/internal/graph"
	"github.com/weft-sm/weft/routing/internal/graph/wiring"
	"github.com/weft-sm/weft/routing/internal/mover"
	"github.com/weft-sm/weft/routing/internal/repair"
	"github.com/weft-sm/weft/routing/lft"
)

const (
	// Routes are good enough while their total price and their busiest link are within these shares of the model's.
	priceSlack   = 0.01
	busiestSlack = 0.05
	// A cable is starved if both ways it has less than starvedShare of the model's load. It is fed up to fedShare.
	starvedShare = 2.0 / 3
	fedShare     = 0.9
	// The model's routes are taken as they are if that moves at most nearFactor times the routes that must move anyway,
	// or if it is far better and hopelessShare of all load is on the wrong links.
	// Its entries that carry nothing come too, up to idleFactor times that.
	nearFactor    = 2
	idleFactor    = 16
	hopelessShare = 0.5
	// Routes that still lag give way to the whole model, if that changes at most idleFactor times the entries that have
	// been found to move, or stopFactor times if it stops any traffic. They always do if it is far better.
	laggingPrice, laggingStrain = 0.015, 1.08
	farPrice, farStrain         = 0.15, 1.75
	stopFactor                  = 4
	passesPerToll               = 3
	// nothing is what rounding may leave of a load.
	nothing = 1e-9
	// mostWork bounds the ports that are looked at, to some seconds.
	mostWork = 1 << 29
)

// tolls are what a move must gain for each entry, as shares of what a leaf's traffic pays for an average link.
var tolls = [...]float64{2, 1.0 / 2, 1.0 / 8, 1.0 / 32}

// A Job describes a rebalance.
type Job struct {
	State *repair.State
	// NewMover returns one with a new draft of that.
	NewMover func() *mover.Mover
	// Model is by switch.
	Model []*lft.Row
	// Exact asks for the model's routes wherever they are safe, whatever their balance.
	Exact bool
	// Replace is offered the model whole, where moving entries cannot come near it. It reports whether
	// it has taken the offer, which it may do at the cost of stopping some traffic only if told so. strain is that of the alternative.
	Replace func(mayStop bool, strain float64) bool
	// Kept lists, for some LIDs, the switches whose routes to it must stay, unless they cross a throttled link.
	Kept map[int][]int32
}

type balancer struct {
	Job
	*traffic
	model wiring.Window
	// differing lists the LIDs whose routes in the model are not those in use. apart counts the
	// entries, and carrying those of them that the model's traffic takes.
	differing       []int
	apart, carrying int
	// want is the model's load on each channel, and allowed that times its slowness or else that of the busiest.
	want, allowed []float64
	starved       []bool
	// together is by how much the sum of squares, over all LIDs, exceeds the model's.
	together float64
}

// Run returns the changes to make, unless the job's Replace has taken over.
// strain is how much busier the busiest link then is than the model's.
func Run(job Job) (changes []repair.Change, strain float64) {
	b := &balancer{Job: job, traffic: newTraffic(job.State, job.NewMover()), model: wiring.NewWindow(job.Model)}
	b.compare()
	b.measure()
	b.setGoals()
	together, excess, strain := b.together, b.excess(), b.strain()
	due, hopeless := b.due(), excess > farPrice && b.misplaced() > hopelessShare
	if job.Exact || hopeless {
		due = b.apart
	}
	if b.takeModel(due) && b.misplaced() > nothing {
		if (job.Exact || b.lags()) && job.Replace(hopeless && b.lags(), 1) {
			return nil, 1
		}
		if b.excess() > excess || b.strain() > strain {
			b.traffic, b.together = newTraffic(job.State, job.NewMover()), together
		}
	}
	b.search()
	b.takeModel(b.moved())
	moved, farBetter := b.moved(), b.excess() > farPrice || b.strain() > farStrain
	if (farBetter || b.lags() && b.apart <= idleFactor*moved) && job.Replace(farBetter || b.apart <= stopFactor*moved, b.strain()) {
		return nil, 1
	}
	return b.Mover.Changes(), b.strain()
}

// due estimates the entries that it takes to feed the cables of a switch or less. More starved ones
// may only show that the model leaves others idle, as the engines do that count LIDs.
func (b *balancer) due() int {
	lacking, hungry := 0.0, 0
	for c, want := range b.want {
		if b.isHungry(int32(c)) {
			lacking, hungry = lacking+want-b.Mover.Load[c], hungry+1
		}
	}
	if hungry > 2*int(b.State.Wires.Stride) {
		return 0
	}
	return int(lacking / b.perLeaf())
}

func (b *balancer) lags() bool { return b.excess() > laggingPrice || b.strain() > laggingStrain }

func (b *balancer) strain() (most float64) {
	for c, load := range b.Mover.Load {
		most = max(most, load*b.Mover.Slowness[c]/max(b.allowed[c], 1))
	}
	return most
}

// search first brings the total price down, with no link busier than the busiest is. Then it relieves that.
func (b *balancer) search() {
	most := b.busiest(b.Mover.Load)
	for _, relieve := range []bool{false, true} {
		for c, allowed := range b.allowed {
			if b.limit[c] = (1 + busiestSlack) * allowed; !relieve {
				b.limit[c] = max(b.limit[c], most)
			}
		}
		for _, toll := range tolls {
			b.Mover.Toll = toll * b.typical()
			for i := 0; i < passesPerToll && (relieve || b.excess() > priceSlack) && b.pass(); i++ {
			}
		}
	}
}

func (b *balancer) moved() (entries int) {
	for _, change := range b.Mover.Changes() {
		entries += len(change.Entries)
	}
	return entries
}

// misplaced is the share of the load that is not where the model has it.
func (b *balancer) misplaced() float64 {
	var misplaced, total float64
	for c, want := range b.want {
		misplaced, total = misplaced+math.Abs(b.Mover.Load[c]-want), total+want
	}
	return misplaced / max(total, 1)
}

func (b *balancer) compare() {
	wires := b.State.Wires
	differ := make([]uint64, len(wires.Home)/graph.BlockSize)
	for s, row := range b.State.Rows() {
		for block := range row.Differences(b.Model[s]) {
			if block < len(differ) {
				old, model := row.Block(block), b.Model[s].Block(block)
				lids := wiring.Differing(&old, &model)
				differ[block], b.apart = differ[block]|lids, b.apart+bits.OnesCount64(lids)
			}
		}
	}
	for lid, home := range wires.Home {
		if differ[lid/graph.BlockSize]>>(lid%graph.BlockSize)&1 != 0 && home >= 0 && !wires.IsUnseen(home) {
			b.differing = append(b.differing, lid)
		}
	}
}

func (b *balancer) open(lid int) {
	b.traffic.open(lid)
	for _, s := range b.Kept[lid] {
		if !b.isThrottled(s) {
			b.Mover.Pin(s)
		}
	}
}

// isThrottled reports whether the route from a switch to the open LID crosses a throttled link.
func (b *balancer) isThrottled(s int32) bool {
	for m, wires := b.Mover, b.State.Wires; m.Hops(s) > 0; {
		c := wires.Channel(s, m.Port(s))
		if m.IsThrottled(c) {
			return true
		}
		s = wires.Channels[c].Peer
	}
	return false
}

// modelEntries lists those of the open LID that the Mover lacks and may take.
func (b *balancer) modelEntries(lid int) (entries []repair.Entry) {
	for s := range int32(len(b.Model)) {
		if port := b.model.Entry(s, lid); port != graph.NoPort && port != b.Mover.Port(s) && !b.Mover.IsFixed(s) {
			entries = append(entries, repair.Entry{Switch: s, Port: port})
		}
	}
	return entries
}

// measure finds the model's load from the LIDs in which it differs.
func (b *balancer) measure() {
	m := b.Mover
	b.want = slices.Clone(m.Load)
	tally := func(sign float64) {
		for channel, flow := range m.Flows {
			b.want[channel] += sign * flow
		}
		b.together -= sign * b.squares()
	}
	for _, lid := range b.differing {
		b.open(lid)
		tally(-1)
		entries := b.modelEntries(lid)
		m.Preview(entries, func() {
			tally(+1)
			b.carrying += len(b.inUse(entries))
		})
	}
}

// setGoals finds the cables that are starved, and how busy a link may be.
// A slow link that the model cannot avoid is no excuse for the others.
func (b *balancer) setGoals() {
	m, most := b.Mover, 0.0
	b.starved, b.allowed = make([]bool, len(b.want)), make([]float64, len(b.want))
	short := func(c int32) bool { return m.Load[c] <= starvedShare*b.want[c] }
	for c := range int32(len(b.want)) {
		b.starved[c] = b.want[c] > 0 && short(c) && short(b.State.Wires.Reverse(c))
		if !m.IsThrottled(c) {
			most = max(most, b.want[c]*m.Slowness[c])
		}
	}
	for c, want := range b.want {
		b.allowed[c] = max(most, want*m.Slowness[c])
	}
}

// excess is by what share the total price exceeds the model's.
func (b *balancer) excess() float64 {
	want := b.total(b.want)
	return (b.total(b.Mover.Load) - b.together/(2*b.peers) - want) / max(want, 1)
}

func (b *balancer) isHungry(c int32) bool {
	return b.starved[c] && b.Mover.Load[c] < fedShare*b.want[c]
}

// pass tries to improve each LID, while there is any reason to. It reports whether one has moved.
// Once the total price is good enough, only the moves count that feed a starved cable or relieve an overloaded one.
func (b *balancer) pass() (moved bool) {
	m := b.Mover
	var hungry, overloaded []int32
	if m.Wanted = nil; b.excess() <= priceSlack {
		for c := range int32(len(m.Load)) {
			if b.isHungry(c) {
				hungry = append(hungry, c)
			} else if b.isOverloaded(c, 0) {
				overloaded = append(overloaded, c)
			}
		}
		m.Wanted = func(c int32, flow float64) bool {
			return flow > 0 && b.isHungry(c) || flow < 0 && b.isOverloaded(c, -flow)
		}
	}
	for _, lid := range b.lids {
		for len(hungry) > 0 && !b.isHungry(hungry[0]) {
			hungry = hungry[1:]
		}
		for len(overloaded) > 0 && !b.isOverloaded(overloaded[0], 0) {
			overloaded = overloaded[1:]
		}
		if m.Work > mostWork || m.Wanted != nil && len(hungry)+len(overloaded) == 0 {
			break
		}
		b.open(lid)
		if m.Wanted != nil && len(hungry) == 0 && !b.crossesOverload() {
			continue
		}
		before := b.squares()
		if m.Improve() > 0 {
			moved, b.together = true, b.together+b.squares()-before
		}
	}
	return moved
}

// inUse returns those of some entries whose switches carry traffic.
func (b *balancer) inUse(entries []repair.Entry) []repair.Entry {
	return slices.DeleteFunc(slices.Clone(entries), func(e repair.Entry) bool { return !b.Mover.Carries(e.Switch) })
}

// takeModel gives every LID the model's routes where those are safe, if they are near, and reports whether they are.
// due is the number of entries that have to move anyway.
func (b *balancer) takeModel(due int) bool {
	if due == 0 || b.carrying > nearFactor*due {
		return false
	}
	m, lids := b.Mover, slices.Clone(b.differing)
	for _, change := range m.Changes() {
		lids = append(lids, change.LID)
	}
	slices.Sort(lids)
	for _, lid := range slices.Compact(lids) {
		b.open(lid)
		entries, before := b.modelEntries(lid), b.squares()
		if entries != nil && (b.apart > idleFactor*due || !m.Impose(entries)) {
			m.Preview(entries, func() { entries = b.inUse(entries) })
			m.Impose(entries)
		}
		b.together += b.squares() - before
	}
	return true
}
