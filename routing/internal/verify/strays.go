package verify

import (
	"bytes"
	"encoding/binary"
	"math/bits"

	"github.com/weft-sm/weft/routing/internal/graph"
	"github.com/weft-sm/weft/routing/internal/graph/hops"
	"github.com/weft-sm/weft/routing/internal/graph/rows"
	"github.com/weft-sm/weft/routing/internal/parallel"
)

// strays marks the LIDs for which some switch does not choose a shortest legal path.
func strays(in Input) []bool {
	const stretch = 64
	g, spans, readers := in.Graph, rows.NewSpans(in.Graph), make([]*rowReader, in.Workers)
	tables := g.Rows(in.Tables)
	parallel.Run(in.Workers, (len(g.Switches)+stretch-1)/stretch, func(worker, task int) {
		if readers[worker] == nil {
			readers[worker] = &rowReader{
				g: g, spans: &spans, stray: make([]bool, len(g.Owner)), none: make([]uint64, in.Hops.Words()),
				now: checked{choices: in.Hops.NewChoices()}, last: checked{choices: in.Hops.NewChoices()},
			}
		}
		for s := task * stretch; s < min((task+1)*stretch, len(g.Switches)); s++ {
			readers[worker].read(int32(s), tables[s].Bytes())
		}
	})
	stray := make([]bool, len(g.Owner))
	for _, r := range readers {
		for lid := 0; r != nil && lid < len(stray); lid++ {
			stray[lid] = stray[lid] || r.stray[lid]
		}
	}
	return stray
}

// A rowReader checks one row after another. Neighbouring switches mostly have the same entries and the same
// choices, so it looks only at the entries that differ from the last row, and those whose port has lost a choice.
type rowReader struct {
	g         *graph.Graph
	spans     *rows.Spans
	stray     []bool
	now, last checked
	// byPort holds the destinations of each port of the current switch. none is the empty set.
	byPort [256][]uint64
	none   []uint64
}

type checked struct {
	s       int32
	row     []byte
	choices *hops.Choices
}

func (r *rowReader) read(s int32, row []byte) {
	if missing := len(r.stray) - len(row); missing > 0 {
		row = append(bytes.Clone(row), bytes.Repeat([]byte{graph.NoPort}, missing)...)
	}
	r.now, r.last = checked{s, row[:len(r.stray)], r.last.choices}, r.now
	r.now.choices.Load(s)
	for port := range r.byPort {
		r.byPort[port] = r.none
	}
	for i, link := range r.g.LinksOf(s) {
		r.byPort[link.Port] = r.now.choices.Of(i)
	}
	if r.last.row == nil || !r.checkLostChoices() {
		r.check(0, len(r.stray))
		return
	}
	r.checkDifferences()
	for _, sw := range [...]int32{s, r.last.s} {
		for _, span := range r.spans.Of(sw) {
			r.check(int(span.First), int(span.End))
		}
	}
}

func (r *rowReader) check(first, end int) {
	home := r.spans.Home[first:end]
	for i, port := range r.now.row[first:end] {
		if to := home[i]; to == rows.NoHome || !hops.Has(r.byPort[port], int32(to)) {
			r.checkDelivery(first+i, port)
		}
	}
}

func (r *rowReader) checkDelivery(lid int, port uint8) {
	if owner := r.g.Owner[lid]; owner != graph.None {
		end := r.g.Ends[owner]
		r.stray[lid] = r.stray[lid] || end.Switch != r.now.s || end.Port != port
	}
}

// checkLostChoices gives up, and returns false, once it has cost as much as reading the whole row.
func (r *rowReader) checkLostChoices() bool {
	const entriesPerSearch = 8
	budget := len(r.stray) / entriesPerSearch
	for i, link := range r.g.LinksOf(r.last.s) {
		had, has, lost := r.last.choices.Of(i), r.byPort[link.Port], 0
		for w, word := range had {
			lost += bits.OnesCount64(word &^ has[w])
		}
		if lost == 0 {
			continue
		}
		if 4*lost > len(r.g.Switches) {
			budget -= len(r.stray)/256 + r.checkPort(0, len(r.stray), link.Port)
		} else {
			for w, word := range had {
				for word &^= has[w]; word != 0; word &= word - 1 {
					for _, span := range r.spans.Of(hops.Lowest(w, word)) {
						budget -= 1 + r.checkPort(int(span.First), int(span.End), link.Port)
					}
				}
			}
		}
		if budget < 0 {
			return false
		}
	}
	return true
}

// checkPort checks the entries in a range that name one port, and counts them.
func (r *rowReader) checkPort(lid, end int, port uint8) (count int) {
	for row := r.now.row[:end]; lid < end; lid++ {
		if row[lid] != port {
			skip := bytes.IndexByte(row[lid:], port)
			if skip < 0 {
				break
			}
			lid += skip
		}
		r.check(lid, lid+1)
		count++
	}
	return count
}

func (r *rowReader) checkDifferences() {
	const chunk, word = 8 * graph.BlockSize, 8
	for first := 0; first < len(r.stray); first += chunk {
		end := min(first+chunk, len(r.stray))
		now, last := r.now.row[first:end], r.last.row[first:end]
		if bytes.Equal(now, last) {
			continue
		}
		for i := 0; i < len(now); i += word {
			if differ := binary.LittleEndian.Uint64(now[i:]) ^ binary.LittleEndian.Uint64(last[i:]); differ != 0 {
				r.check(first+i+bits.TrailingZeros64(differ)/8, first+i+word-bits.LeadingZeros64(differ)/8)
			}
		}
	}
}
