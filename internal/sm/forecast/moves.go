package forecast

import (
	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/internal/subnet"
	"github.com/weft-sm/weft/routing/lft"
)

// Entries counts those in which two rows differ, and their blocks. It marks their LIDs, unless lids is nil.
func Entries(before, after *lft.Row, lids []bool) (entries, blocks int) {
	for number := range after.Differences(before) {
		a, b, earlier := before.Block(number), after.Block(number), entries
		for i := range a {
			if lid := number*mad.LFTBlockSize + i; a[i] != b[i] {
				if entries++; lid < len(lids) {
					lids[lid] = true
				}
			}
		}
		blocks += min(entries-earlier, 1)
	}
	return entries, blocks
}

// Moves visits the LIDs that hosts would keep, and for which some table would change. moved reports
// whether the route from a switch would take another way.
func (f *Forecast) Moves(visit func(to subnet.End, moved func(from int32) bool)) {
	changed := make([]bool, f.Before.TopLID()+1)
	for sw := range f.After.Switches() {
		Entries(f.Before.Tables[sw], f.After.Tables[sw], changed)
	}
	// known holds the LID for which a switch's answer is in moves.
	known, moves, lid := make([]int, len(f.After.Nodes)), make([]bool, len(f.After.Nodes)), 0
	var moved func(int32) bool
	moved = func(sw int32) bool {
		if known[sw] != lid {
			port, n := f.Before.Tables[sw].Port(lid), f.After.Nodes[sw]
			known[sw], moves[sw] = lid, port != f.After.Tables[sw].Port(lid)
			if e := (subnet.End{Node: sw, Port: port}); !moves[sw] && int(port) < len(n.Ports) && f.After.IsTrunk(e) {
				moves[sw] = moved(n.Ports[port].Peer.Node)
			}
		}
		return moves[sw]
	}
	for lid = 1; lid < len(changed); lid++ {
		was, _ := f.Before.ByLID(uint16(lid))
		if to, stays := f.After.ByLID(uint16(lid)); changed[lid] && stays && to == was && to.Port != 0 {
			visit(to, moved)
		}
	}
}
