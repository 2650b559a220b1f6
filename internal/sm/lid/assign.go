// Package lid decides which LIDs each end port gets.
package lid

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/internal/state/statedir"
	"github.com/weft-sm/weft/internal/subnet"
)

// A Book remembers LIDs by port GUID, also for ports that are away.
type Book map[uint64]statedir.LIDRange

// Rules are the operator's choices.
type Rules struct {
	LMC uint8
	// EnhancedPort0LMC gives the LMC to switches with an enhanced port 0 too.
	EnhancedPort0LMC bool
	// PreferBook lets the book win over the LIDs that ports hold.
	PreferBook bool
	// Afresh ignores both the book and the LIDs that ports hold.
	Afresh bool
	// Virtual holds LIDs that new ports take only if there are no others.
	Virtual VirtualBook
}

type claimant struct {
	subnet.End
	guid uint64
	lmc  uint8
	lid  uint16
	// assigned is its LID from an earlier sweep, and held the one in its PortInfo.
	assigned, held uint16
	active         bool
}

// Assign gives every end port its LIDs and enters them in the book. A port keeps the LID that it
// is using unless another has a better claim. Ports for which there is no room get none.
// It returns the ports whose assignment changed.
func Assign(net *subnet.Draft, book Book, rules Rules) (changed []subnet.End, faults []subnet.Fault) {
	ports := claimants(&net.Subnet, rules)
	limit, smallest := capacity(&net.Subnet)
	booked := func(c *claimant) uint16 {
		if first := book[c.guid].First; int(first)+1<<c.lmc <= limit {
			return first
		}
		return 0
	}
	only := func(ok bool, lid uint16) uint16 {
		if ok {
			return lid
		}
		return 0
	}
	const idleClaims = 4 // from this one on, they are those of ports that carry no traffic
	claims := []func(*claimant) uint16{
		func(c *claimant) uint16 { return c.assigned },
		func(c *claimant) uint16 { return only(rules.PreferBook, booked(c)) },
		func(c *claimant) uint16 { return only(c.active && c.held == booked(c), c.held) },
		func(c *claimant) uint16 { return only(c.active, c.held) },
		booked,
		func(c *claimant) uint16 { return only(int(c.held)+1<<c.lmc <= limit, c.held) },
	}
	if rules.Afresh {
		claims = claims[:1]
		clear(book)
	}
	taken := new(space)
	for lid := range net.VirtualLIDs.All() {
		taken[lid] = true
	}
	for i, claim := range claims {
		if i == idleClaims {
			taken.markVPortsInUse(&net.Subnet)
		}
		for _, c := range ports {
			if c.lid == 0 && taken.take(claim(c), c.lmc) {
				c.lid = claim(c)
			}
		}
	}
	newcomers := slices.DeleteFunc(slices.Clone(ports), func(c *claimant) bool { return c.lid != 0 })
	unserved := allocate(&net.Subnet, newcomers, taken, book, rules, limit)
	changed = record(net, ports, book)
	if len(unserved) == 0 {
		return changed, nil
	}
	room := fmt.Sprintf("InfiniBand allows %d", limit-1)
	if smallest != nil {
		room = fmt.Sprintf("the forwarding table of %s holds %d", smallest.Name(), max(limit-1, 0))
	}
	needed := 0
	for _, c := range ports {
		needed += 1 << c.lmc
	}
	return changed, []subnet.Fault{net.FaultAt(unserved[0].End, subnet.Incomplete, "out_of_lids",
		"no LID is left: the fabric needs %d LIDs and %s; ports left down: %d", needed, room, len(unserved))}
}

// claimants lists the end ports in the order of fresh LIDs: the hosts of each switch together,
// so that their entries share table blocks, and then the switches.
func claimants(net *subnet.Subnet, rules Rules) []*claimant {
	owners := net.Owners()
	slices.SortFunc(owners, func(a, b int32) int { return cmp.Compare(net.Nodes[a].Info.GUID(), net.Nodes[b].Info.GUID()) })
	var hosts, switches []*claimant
	for _, owner := range owners {
		for _, e := range net.EndPortsOf(owner) {
			n, p := net.Nodes[e.Node], net.Port(e)
			c := &claimant{End: e, guid: p.GUID, lmc: rules.LMC, assigned: p.LID, held: p.Info.LID(), active: p.Info.State() == mad.Active}
			if !n.IsSwitch() {
				hosts = append(hosts, c)
				continue
			}
			c.active = n.Carrying() // a base port 0 has no state of its own
			if !rules.EnhancedPort0LMC || !n.Switch.EnhancedPort0() {
				c.lmc = 0
			}
			switches = append(switches, c)
		}
	}
	return append(hosts, switches...)
}

// capacity returns the first LID that some switch cannot route, and that switch if there is one.
// A switch with no linear table at all is its own fault, and denies nobody else a LID.
func capacity(net *subnet.Subnet) (limit int, smallest *subnet.Node) {
	limit = mad.MaxUnicastLID + 1
	for _, n := range net.Switches() {
		if entries := int(n.Switch.LinearCap()); entries > 0 && entries < limit {
			limit, smallest = entries, n
		}
	}
	return limit, smallest
}

// allocate finds free LIDs for newcomers and returns those that got none.
func allocate(net *subnet.Subnet, newcomers []*claimant, taken *space, book Book, rules Rules, limit int) []*claimant {
	if len(newcomers) == 0 {
		return nil
	}
	roomy := *taken
	roomy.reserve(book) // absent ports keep their LIDs while there are others
	for _, entry := range rules.Virtual {
		roomy.mark(entry.LID, int(entry.LID)+1<<rules.LMC-1)
	}
	if len(net.Unread()) > 0 { // any LID that switches route may belong to a port that cannot be seen
		top := 0
		for _, n := range net.Switches() {
			top = max(top, int(n.Switch.LinearTop()))
		}
		for lid := range top + 1 {
			roomy[lid] = true
		}
	}
	if len(roomy.fill(newcomers, limit)) == 0 {
		return nil
	}
	// Room is short. Nothing works without the manager's LID, and no switch without its own.
	need := func(c *claimant) int {
		if c.End == net.Local {
			return 0
		} else if net.Nodes[c.Node].IsSwitch() {
			return 1
		}
		return 2
	}
	slices.SortStableFunc(newcomers, func(a, b *claimant) int { return need(a) - need(b) })
	return taken.fill(newcomers, limit)
}

func record(net *subnet.Draft, ports []*claimant, book Book) (changed []subnet.End) {
	var used space
	for _, c := range ports {
		used.take(c.lid, c.lmc)
	}
	for guid, r := range book {
		if r.First > r.Last || r.Last > mad.MaxUnicastLID || slices.Contains(used[r.First:r.Last+1], true) {
			delete(book, guid)
		}
	}
	for _, c := range ports {
		if p := net.Port(c.End); p.LID != c.lid || p.LMC != c.lmc {
			changed = append(changed, c.End)
		}
		net.SetLID(c.End, c.lid, c.lmc)
		if c.lid != 0 {
			book[c.guid] = statedir.LIDRange{First: c.lid, Last: c.lid + 1<<c.lmc - 1}
		}
	}
	return changed
}
