package wiring

import (
	"encoding/binary"
	"math/bits"
	"slices"

	"github.com/weft-sm/weft/routing/internal/graph"
	"github.com/weft-sm/weft/routing/lft"
)

// A Sheet is one block of every switch's row.
type Sheet [][graph.BlockSize]uint8

// NewSheet has one more row, which is empty, for what Peers gives where there is no switch.
func (m *Map) NewSheet() Sheet {
	sheet := make(Sheet, len(m.Switches)+1)
	sheet[len(m.Switches)] = lft.New(nil).Block(0)
	return sheet
}

// Load copies a block of the rows, which are indexed by switch.
func (sheet Sheet) Load(rows []*lft.Row, block int) {
	for s, row := range rows {
		sheet[s] = row.Block(block)
	}
}

// Differing has a bit for each entry in which two blocks differ.
func Differing(a, b *[graph.BlockSize]uint8) (lids uint64) {
	const low, gather = 0x7f7f7f7f7f7f7f7f, 0x0002040810204081
	for i := 0; i < graph.BlockSize; i += 8 {
		x := binary.LittleEndian.Uint64(a[i:]) ^ binary.LittleEndian.Uint64(b[i:])
		// The top bit of each byte that is not 0, moved side by side.
		lids |= (x&low + low | x) &^ low * gather >> 56 << i
	}
	return lids
}

// Peers holds the switch beyond each possible entry of each switch. One past the last switch stands
// for anything else, and leads only to itself.
type Peers [][256]uint16

// Peers returns them for code that reads whole blocks.
func (m *Map) Peers() Peers {
	m.listPeers.Do(func() {
		var none [256]uint16
		for port := range none {
			none[port] = uint16(len(m.Switches))
		}
		m.peers = slices.Repeat(Peers{none}, len(m.Switches)+1)
		for c, far := range m.Channels {
			if s, port := m.Split(int32(c)); far.Peer >= 0 && !m.IsClosed(int32(c)) {
				m.peers[s][port] = uint16(far.Peer)
			}
		}
	})
	return m.peers
}

// Arrivals finds which entries of a block deliver. It goes switch by switch, with a bit for each LID,
// because following one LID at a time misses the cache at every hop.
type Arrivals struct {
	wires *Map
	peers Peers
	// Arrives holds the LIDs that each switch delivers, and Owns those for which it is the last.
	Arrives, Owns []uint64
}

// NewArrivals returns Arrivals for one goroutine.
func NewArrivals(m *Map) *Arrivals {
	return &Arrivals{m, m.Peers(), make([]uint64, len(m.Switches)+1), make([]uint64, len(m.Switches))}
}

// Find works out some LIDs of a block. With several sheets, a LID arrives only if it does
// whichever of them each switch follows.
func (a *Arrivals) Find(block int, lids uint64, sheets ...Sheet) {
	clear(a.Owns)
	for i := range graph.BlockSize {
		home := a.wires.HomeOf(block*graph.BlockSize + i)
		if home < 0 {
			continue
		}
		exits := []int32{home}
		if a.wires.IsUnseen(home) {
			exits = a.wires.Unread
		}
		for _, exit := range exits {
			s, port := a.wires.Split(exit)
			if !slices.ContainsFunc(sheets, func(sheet Sheet) bool { return sheet[s][i] != port }) {
				a.Owns[s] |= lids & (1 << i)
			}
		}
	}
	copy(a.Arrives, a.Owns)
	lids = 0
	for _, owned := range a.Owns {
		lids |= owned
	}
	// The LIDs of a block tend to wait for the same switches, so the first passes leave a switch
	// at the first LID that does not arrive yet.
	const hastyPasses = 16
	for pass, grew := 0, true; grew || pass <= hastyPasses; pass++ {
		grew = false
		for s := range a.Owns {
			if pass%2 == 1 {
				s = len(a.Owns) - 1 - s
			}
			found := lids &^ a.Arrives[s]
			for i := 0; i < len(sheets) && found != 0; i++ {
				found = a.arriving(&sheets[i][s], &a.peers[s], found, pass < hastyPasses)
			}
			grew, a.Arrives[s] = grew || found != 0, a.Arrives[s]|found
		}
	}
}

// arriving returns those of some LIDs that a switch sends to another that is known to deliver them.
func (a *Arrivals) arriving(entries *[graph.BlockSize]uint8, peers *[256]uint16, open uint64, hasty bool) (found uint64) {
	arrives := a.Arrives
	for ; open != 0; open &= open - 1 {
		bit := open & -open
		if arrives[peers[entries[bits.TrailingZeros64(open)%graph.BlockSize]]]&bit != 0 {
			found |= bit
		} else if hasty {
			break
		}
	}
	return found
}
