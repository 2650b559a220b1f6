package verify

import (
	"math/bits"
	"slices"

	"github.com/weft-sm/weft/routing/internal/graph"
)

// A Channel is one VL of a link.
type Channel struct {
	Link int32
	VL   uint8
}

// dependencies records, for each channel, the channels for which its packets wait at the next switch.
type dependencies struct {
	g          *graph.Graph
	vls, words int
	bits       []uint64
}

func newDependencies(g *graph.Graph, vls int) *dependencies {
	words := (g.MaxDegree*vls + 63) / 64
	return &dependencies{g: g, vls: vls, words: words, bits: make([]uint64, len(g.Links)*vls*words)}
}

// add records that packets on a channel go on by the next switch's i-th link, on a VL.
func (d *dependencies) add(from Channel, i int32, vl uint8) {
	bit := int(i)*d.vls + int(vl)
	d.bits[(int(from.Link)*d.vls+int(from.VL))*d.words+bit>>6] |= 1 << (bit & 63)
}

func (d *dependencies) merge(other *dependencies) {
	for i, word := range other.bits {
		d.bits[i] |= word
	}
}

// cycle returns channels that each wait for the next, or nil. It uses up the record.
func (d *dependencies) cycle() []Channel {
	const open, closed = 1, 2
	state := make([]uint8, len(d.g.Links)*d.vls)
	var path []int
	for start := range state {
		if state[start] == 0 {
			state[start], path = open, append(path, start)
		}
		for len(path) > 0 {
			last := path[len(path)-1]
			next, found := d.take(last)
			switch {
			case !found:
				state[last], path = closed, path[:len(path)-1]
			case state[next] == open:
				return d.channels(path[slices.Index(path, next):])
			case state[next] == 0:
				state[next], path = open, append(path, next)
			}
		}
	}
	return nil
}

// take removes one of the channels for which a channel waits.
func (d *dependencies) take(channel int) (next int, found bool) {
	set := d.bits[channel*d.words:][:d.words]
	for w, word := range set {
		if word != 0 {
			set[w] &= word - 1
			first := d.g.Switches[d.g.Links[channel/d.vls].To].FirstLink
			return int(first)*d.vls + w<<6 + bits.TrailingZeros64(word), true
		}
	}
	return 0, false
}

func (d *dependencies) channels(indexes []int) []Channel {
	channels := make([]Channel, len(indexes))
	for i, index := range indexes {
		channels[i] = Channel{Link: int32(index / d.vls), VL: uint8(index % d.vls)}
	}
	return channels
}
