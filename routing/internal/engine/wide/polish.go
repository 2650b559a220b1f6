package wide

import (
	"math"
	"slices"

	"github.com/weft-sm/weft/routing/internal/graph"
	"github.com/weft-sm/weft/routing/internal/graph/rows"
)

// The costs of a route, per share of the busiest load that it adds to a link. They keep relief from lengthening
// routes, or mixing those of different LIDs, for little gain: both lower the bandwidth that flows get.
const perHop, perMeeting = 3, 6

// busyShare is the share of the busiest load from which a link is relieved.
const busyShare = 0.9

// A polisher takes routes off the busiest links by moving single entries. A search moves all the sources of a LID
// at once, which is too coarse for that.
type polisher struct {
	*Routes
	*tree
	visits int
	// visited marks, by batch, the columns that a round has seen.
	visited []uint16
	busy    graph.Heap
	// scale turns each arc's routes into a share of the busiest load, and slope is the strain of one more route.
	scale, slope []float32
	// hop is what the length of each arc costs.
	hop []float32
	// hot is the slope from which a route is worth moving.
	hot float32

	// The rest is by switch, for the LID in hand. onward is the slope of the whole route.
	onward []float32
	// lastExit is the greatest that the senders' turns allow, and relays is set if there may be senders.
	lastExit []uint8
	relays   []bool
}

// strain is what a link costs, beside its length, whose load is a share of the busiest. The products here are rounded, so that no
// compiler fuses them with a sum.
func strain(share float32) float32 {
	x := share * share
	x *= x
	x *= x
	return float32(x * x)
}

// slope is the derivative of strain, plus the cost of meeting that load.
func slope(share float32) float32 {
	x2 := share * share
	x4 := x2 * x2
	return float32(perMeeting*share) + float32(16*share*x2*x4*x4*x4)
}

// polish goes on until it has made some visits to LIDs, or two rounds have not lowered the busiest load.
func (r *Routes) polish(visits int) {
	const patience, visitsPerLID = 2, 2
	n := len(r.sources) + 1
	p := polisher{
		Routes: r, tree: newTree(n - 1), visits: min(visits, visitsPerLID*r.hosts), visited: make([]uint16, r.loaded),
		scale: make([]float32, len(r.load)), slope: make([]float32, len(r.load)), hop: make([]float32, 0, len(r.load)),
		onward: make([]float32, n), lastExit: make([]uint8, n), relays: make([]bool, n),
	}
	for _, link := range r.Paths.link {
		p.hop = append(p.hop, perHop*float32(length(r.Paths.lengths, link)))
	}
	for least, idle := int64(math.MaxInt64), 0; p.visits > 0; idle++ {
		var peak int64
		for arc, routes := range r.load {
			peak = max(peak, routes*int64(r.cost[arc]))
		}
		if peak < least {
			least, idle = peak, 0
		}
		if peak == 0 || idle == patience || !p.round(1/float32(peak)) {
			return
		}
	}
}

// round visits the LIDs on the busiest links, once each, and reports whether any entry moved.
func (p *polisher) round(perPeak float32) (moved bool) {
	p.hot = (perHop + slope(busyShare)) * perPeak
	for arc := range int32(len(p.scale)) {
		p.scale[arc] = p.cost[arc] * perPeak
		p.add(arc, 0)
		if share := p.share(arc, 0); share > busyShare {
			p.busy.Push(1/share, arc)
		}
	}
	clear(p.visited)
	for len(p.busy) > 0 {
		_, arc := p.busy.Pop()
		s := p.Paths.g.Links[p.Paths.link[arc]].From
		exit := uint8(arc-p.Paths.first[s]) + 1
		for number := 0; number < p.loaded && p.visits > 0; number++ {
			b := &p.batches[number]
			for column, taken := range b.exits[s][:len(b.lids)] {
				if taken == exit && p.visited[number]>>column&1 == 0 && p.share(arc, 0) > busyShare {
					p.visited[number] |= 1 << column
					p.visits--
					moved = p.visit(b, column) || moved
				}
			}
		}
	}
	return moved
}

// share is an arc's load, with some more routes, over that of the busiest.
func (p *polisher) share(arc, more int32) float32 {
	return float32(p.load[arc]+int64(more)) * p.scale[arc]
}

// meeting is the cost to one route of meeting some others on an arc.
func (p *polisher) meeting(arc int32, others int64) float32 {
	return float32(perMeeting * p.scale[arc] * p.scale[arc] * float32(others))
}

func (p *polisher) add(arc, routes int32) {
	p.load[arc] += int64(routes)
	p.slope[arc] = (p.hop[arc] + slope(p.share(arc, 0))) * p.scale[arc]
}

// visit tries the switches nearest to the destination first, which keeps its routes together for longest.
func (p *polisher) visit(b *batch, column int) (moved bool) {
	p.follow(p.Paths, p.sources, b.exits, column)
	senders := p.list[:p.count]
	clear(p.relays)
	rows.Set(p.lastExit, noExit)
	for _, s := range senders {
		p.bind(s)
	}
	slices.Reverse(senders)
	for _, s := range senders {
		p.sumOnward(s)
	}
	for _, s := range senders {
		if moved {
			p.sumOnward(s)
		}
		if p.onward[s] >= p.hot && p.flow[s] > 0 && p.improve(b, column, s) {
			moved = true
		}
	}
	return moved
}

// sumOnward leaves out the meetings with routes to the same LID, since flows to one host never compete.
func (p *polisher) sumOnward(s int32) {
	p.onward[s] = 0
	if arc := p.arc[s]; arc != graph.None {
		p.onward[s] = p.slope[arc] - p.meeting(arc, int64(p.flow[s])) + p.onward[p.next[s]]
	}
}

// bind notes what a switch's route asks of the next switch.
func (p *polisher) bind(s int32) {
	if arc, next := p.arc[s], p.next[s]; arc != graph.None {
		p.relays[next] = true
		if p.relays[s] || !p.Paths.freeStart {
			p.lastExit[next] = min(p.lastExit[next], p.Paths.arcs[arc].lastExit())
		}
	}
}

// improve gives a switch the legal exit with the least strain, and reports whether that is another.
func (p *polisher) improve(b *batch, column int, s int32) bool {
	const worthwhile = 0.9999 // of the old strain
	paths, old, routes := p.Paths, p.arc[s], p.flow[s]
	first, end := paths.first[s], paths.first[s+1]
	if paths.shortest == nil {
		end = min(end, first+int32(p.lastExit[s]))
	}
	best, least, lifted := old, float32(0), false
	for arc := first; arc < end; arc++ {
		// Strain is convex, so there is no gain where the slopes show none.
		if p.slope[arc]+p.onward[paths.arcs[arc].to] >= p.onward[s] || arc == old || !p.allows(b, column, s, arc) {
			continue
		}
		if !lifted {
			p.carry(old, -routes)
			least, lifted = worthwhile*p.strainOf(s, old, routes), true
		}
		if strain := p.strainOf(s, arc, routes); strain < least && p.siblings(b.lids[column], s, arc) <= p.siblings(b.lids[column], s, old) {
			best, least = arc, strain
		}
	}
	if lifted {
		p.carry(best, routes)
	}
	if best == old {
		return false
	}
	p.arc[s], p.next[s], b.exits[s][column] = best, paths.arcs[best].to, uint8(best-first+1)
	p.sumOnward(s)
	p.bind(s)
	p.bind(p.next[s])
	return true
}

// allows reports whether the route on from one of a switch's arcs is legal.
func (p *polisher) allows(b *batch, column int, s, arc int32) bool {
	paths := p.Paths
	if paths.shortest != nil {
		return paths.shortest.Leads(paths.link[arc], b.to[column])
	}
	turns := func(arc int32) bool {
		return arc == graph.None || b.exits[paths.arcs[arc].to][column] <= paths.arcs[arc].lastExit()
	}
	if !paths.freeStart {
		return turns(arc)
	}
	// The next switch will relay, so its own first turn is no longer free.
	return (!p.relays[s] || turns(arc)) && turns(p.arc[paths.arcs[arc].to])
}

// carry adds routes to an arc and to the tree beyond it.
func (p *polisher) carry(arc, routes int32) {
	for arc != graph.None {
		p.add(arc, routes)
		to := p.Paths.arcs[arc].to
		p.flow[to] += routes
		arc = p.arc[to]
	}
}

// strainOf returns what some routes from a switch would add to an arc and to the tree beyond it.
func (p *polisher) strainOf(s, arc, routes int32) (sum float32) {
	for own := int32(0); arc != graph.None; {
		to := p.Paths.arcs[arc].to
		if to == s {
			return math.MaxFloat32
		}
		each := float32(p.hop[arc]*p.scale[arc]) + p.meeting(arc, p.load[arc]-int64(own))
		sum += strain(p.share(arc, routes)) - strain(p.share(arc, 0)) + float32(float32(routes)*each)
		arc, own = p.arc[to], p.flow[to]
	}
	return sum
}

// siblings counts the port's other LIDs that a switch sends to the next switch of an arc, and again if by that arc.
func (p *polisher) siblings(lid uint16, s, arc int32) (count int) {
	end := p.Paths.g.Ends[p.Paths.g.Owner[lid]]
	for other := end.LID; other < end.LID+uint16(end.LIDs); other++ {
		switch taken, next := p.Paths.beyond(int(s), p.exit(s, other)); {
		case other == lid:
		case taken == arc:
			count += 2
		case next == p.Paths.arcs[arc].to:
			count++
		}
	}
	return count
}
