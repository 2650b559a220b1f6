package rows

import (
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
	Home []uint16
	// own is the first LID of each switch itself, or 0. all holds every LID, and rest those that are not in own.
	own       []uint16
	all, rest spanLists
}

type spanLists struct {
	spans []Span
	// first is where each switch's spans start, with one more entry for the end.
	first []int32
}

// list joins consecutive LIDs, leaving out some at the start of each switch's own.
func list(g *graph.Graph, skip uint16) spanLists {
	l := spanLists{spans: make([]Span, 0, 2*len(g.Switches)), first: make([]int32, 1, len(g.Switches)+1)}
	for sw := range int32(len(g.Switches)) {
		for _, end := range g.EndsOf(sw) {
			span, last := Span{end.LID, end.LID + uint16(end.LIDs)}, len(l.spans)-1
			if !end.IsHost() {
				span.First += skip
			}
			switch {
			case span.First >= span.End:
			case last >= int(l.first[sw]) && l.spans[last].End == span.First:
				l.spans[last].End = span.End
			default:
				l.spans = append(l.spans, span)
			}
		}
		l.first = append(l.first, int32(len(l.spans)))
	}
	return l
}

// NewSpans indexes the LIDs of a graph.
func NewSpans(g *graph.Graph) Spans {
	s := Spans{own: make([]uint16, len(g.Switches)), all: list(g, 0), rest: list(g, 1)}
	for i, sw := range g.Switches {
		s.own[i] = g.Ends[sw.FirstEnd].LID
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
func (s *Spans) Of(sw int32) []Span { return s.all.spans[s.all.first[sw]:s.all.first[sw+1]] }

// Set gives one port to the LIDs of the switches in word w of a set. Bits beyond the last switch are ignored.
func (s *Spans) Set(row []byte, w int, word uint64, port uint8) {
	for word != 0 {
		low := bits.TrailingZeros64(word)
		high := low + bits.TrailingZeros64(^(word >> low))
		word &= word + 1<<low
		low, high = min(w<<6+low, len(s.own)), min(w<<6+high, len(s.own))
		for _, lid := range s.own[low:high] {
			row[lid] = port
		}
		for spans := s.rest.spans[s.rest.first[low]:s.rest.first[high]]; len(spans) > 0; {
			run := spans[0]
			for spans = spans[1:]; len(spans) > 0 && spans[0].First == run.End; spans = spans[1:] {
				run.End = spans[0].End
			}
			Set(row[run.First:run.End], port)
		}
	}
	row[0] = graph.NoPort
}
