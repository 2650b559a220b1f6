package rows

import (
	"encoding/binary"
	"math/bits"
	"slices"

	"github.com/weft-sm/weft/routing/internal/graph"
)

// A Span is the LIDs from First up to, but not including, End.
type Span struct{ First, End uint16 }

// NoHome marks a LID without an owner.
const NoHome = 0xffff

// Spans lists the LIDs that are delivered at each switch.
type Spans struct {
	// Home is the switch of each LID, or NoHome.
	Home  []uint16
	spans []Span
	// first is where each switch's spans start, with one more entry for the end.
	first []int32
}

// NewSpans joins consecutive LIDs.
func NewSpans(g *graph.Graph) Spans {
	s := Spans{spans: make([]Span, 0, 2*len(g.Switches)), first: make([]int32, 1, len(g.Switches)+1)}
	for sw := range int32(len(g.Switches)) {
		for _, end := range g.EndsOf(sw) {
			if last := len(s.spans) - 1; last >= int(s.first[sw]) && s.spans[last].End == end.LID {
				s.spans[last].End += uint16(end.LIDs)
			} else if end.LIDs > 0 {
				s.spans = append(s.spans, Span{end.LID, end.LID + uint16(end.LIDs)})
			}
		}
		s.first = append(s.first, int32(len(s.spans)))
	}
	s.Home = slices.Repeat([]uint16{NoHome}, len(g.Owner))
	for lid, owner := range g.Owner {
		if owner != graph.None {
			s.Home[lid] = uint16(g.Ends[owner].Switch)
		}
	}
	return s
}

// Of returns the LIDs of a switch and its hosts.
func (s *Spans) Of(sw int32) []Span { return s.spans[s.first[sw]:s.first[sw+1]] }

// Set gives one port to the LIDs of the switches in word w of a set. Bits beyond the last switch are ignored.
func (s *Spans) Set(row []byte, w int, word uint64, port uint8) {
	const lanes = 8
	wide := uint64(port) * 0x0101010101010101
	for word != 0 {
		// Consecutive switches have consecutive spans.
		low := bits.TrailingZeros64(word)
		high := low + bits.TrailingZeros64(^(word >> low))
		word &= word + 1<<low
		for _, span := range s.spans[s.first[min(w<<6+low, len(s.first)-1)]:s.first[min(w<<6+high, len(s.first)-1)]] {
			entries := row[span.First:span.End]
			if len(entries) < lanes {
				for i := range entries {
					entries[i] = port
				}
				continue
			}
			binary.LittleEndian.PutUint64(entries[len(entries)-lanes:], wide)
			for ; len(entries) > lanes; entries = entries[lanes:] {
				binary.LittleEndian.PutUint64(entries, wide)
			}
		}
	}
}
