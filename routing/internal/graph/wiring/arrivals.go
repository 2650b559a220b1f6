package wiring

import (
	"math/bits"

	"github.com/weft-sm/weft/routing/internal/graph"
	"github.com/weft-sm/weft/routing/lft"
)

// A Sheet is one block of every switch's row.
type Sheet [][graph.BlockSize]uint8

// Load copies a block of the rows, which are indexed by switch.
func (sheet Sheet) Load(rows []*lft.Row, block int) {
	for s, row := range rows {
		sheet[s] = row.Block(block)
	}
}

// A Tide finds which entries of a block deliver. It goes switch by switch, with a bit for each LID,
// because following one LID at a time misses the cache at every hop.
type Tide struct {
	wires *Map
	// peers holds the switch beyond each channel. One past the last switch stands for anything else.
	peers []uint16
	// Arrives holds the LIDs that each switch delivers, and Owns those for which it is the last.
	Arrives, Owns []uint64
}

// NewTide returns a Tide for one goroutine.
func NewTide(m *Map) *Tide {
	count := len(m.Switches)
	t := &Tide{m, make([]uint16, len(m.Channels)), make([]uint64, count+1), make([]uint64, count)}
	for c, far := range m.Channels {
		if t.peers[c] = uint16(far.Peer); far.Peer < 0 {
			t.peers[c] = uint16(count)
		}
	}
	return t
}

// Peers returns the switch beyond each port of s.
func (t *Tide) Peers(s int) []uint16 { return t.peers[s*int(t.wires.Stride):][:t.wires.Stride] }

// Rise works out some LIDs of a block. With several sheets, a LID arrives only if it does
// whichever of them each switch follows.
func (t *Tide) Rise(block int, lids uint64, sheets ...Sheet) {
	clear(t.Owns)
	for i := range graph.BlockSize {
		if home := t.wires.HomeOf(block*graph.BlockSize + i); home >= 0 {
			s, port := t.wires.Split(home)
			bit := lids & (1 << i)
			for _, sheet := range sheets {
				if sheet[s][i] != port {
					bit = 0
				}
			}
			t.Owns[s] |= bit
		}
	}
	copy(t.Arrives, t.Owns)
	lids = 0
	for _, owned := range t.Owns {
		lids |= owned
	}
	// The LIDs of a block tend to wait for the same switches, so the first sweeps leave a switch
	// at the first LID that does not arrive yet.
	const hastySweeps = 16
	for sweep, grew := 0, true; grew || sweep <= hastySweeps; sweep++ {
		grew = false
		for s := range t.Owns {
			if sweep%2 == 1 {
				s = len(t.Owns) - 1 - s
			}
			found := lids &^ t.Arrives[s]
			for i := 0; i < len(sheets) && found != 0; i++ {
				found = t.arriving(&sheets[i][s], t.Peers(s), found, sweep < hastySweeps)
			}
			grew, t.Arrives[s] = grew || found != 0, t.Arrives[s]|found
		}
	}
}

// arriving returns those of some LIDs that a switch sends to another that is known to deliver them.
func (t *Tide) arriving(entries *[graph.BlockSize]uint8, peers []uint16, open uint64, hasty bool) (found uint64) {
	arrives := t.Arrives
	for ; open != 0; open &= open - 1 {
		bit := open & -open
		if port := int(entries[bits.TrailingZeros64(open)%graph.BlockSize]); port < len(peers) && arrives[peers[port]]&bit != 0 {
			found |= bit
		} else if hasty {
			break
		}
	}
	return found
}
