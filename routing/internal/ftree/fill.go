package ftree

import (
	"bytes"

	"github.com/weft-sm/weft/routing/internal/graph"
	"github.com/weft-sm/weft/routing/internal/hops"
	"github.com/weft-sm/weft/routing/internal/rows"
)

// Routes is what all the switches of a plan share.
type Routes struct {
	*Layout
	paths *hops.Table
	spans rows.Spans
	// slots holds each LID's slot, by level. spread holds the digits that are left above that level.
	slots  [][]uint8
	spread [][]uint16
}

// NewRoutes works out the slots of every LID.
func NewRoutes(l *Layout, numbers Numbers, paths *hops.Table) *Routes {
	g := l.g
	r := &Routes{Layout: l, paths: paths, spans: rows.NewSpans(g)}
	for height := range int32(len(l.width)) {
		slots, spread := bytes.Repeat([]byte{noSlot}, len(g.Owner)), make([]uint16, len(g.Owner))
		for i, end := range g.Ends {
			for offset := range int32(end.LIDs) {
				slot, rest := l.slotFor(height, numbers.Of[i], offset)
				slots[int32(end.LID)+offset], spread[int32(end.LID)+offset] = uint8(slot), uint16(rest+offset)
			}
		}
		r.slots, r.spread = append(r.slots, slots), append(r.spread, spread)
	}
	return r
}

// A template is the row of a switch that sends every LID up by its slot.
type template struct {
	row []byte
	// ports is by slot.
	ports [256]uint8
}

// A Filler is one goroutine's memory.
type Filler struct {
	*Routes
	choices *hops.Choices
	// templates is by level. Switches that are cabled alike follow each other without a change to it.
	templates []template
	// upward, once and twice are the destinations to which a slot leads, at least one link, and at least two.
	upward, once, twice []uint64

	s     int32
	row   []byte
	links []graph.Link
	// uplinks gives the link of each slot, as an index into links, or None.
	uplinks     []int32
	legal, best []uint8
}

// NewFiller allocates all that Fill needs.
func (r *Routes) NewFiller() *Filler {
	words := r.paths.Words()
	f := &Filler{
		Routes: r, choices: r.paths.NewChoices(), templates: make([]template, len(r.width)+1),
		upward: make([]uint64, words), once: make([]uint64, words), twice: make([]uint64, words),
		uplinks: make([]int32, noSlot), legal: make([]uint8, noSlot), best: make([]uint8, noSlot),
	}
	for i := range f.templates {
		f.templates[i].row = bytes.Repeat([]byte{graph.NoPort}, len(r.g.Owner))
		rows.Set(f.templates[i].ports[:], graph.NoPort)
	}
	return f
}

// Fill writes every entry of a switch's row.
func (f *Filler) Fill(s int32, row []byte) {
	f.load(s, row)
	copy(row, f.template())
	for i := range f.links {
		for w, word := range f.choices.Of(i) {
			if word &^= f.twice[w]; word != 0 {
				f.spans.Set(row, w, word, f.links[i].Port)
			}
		}
	}
	for slot, i := range f.uplinks {
		f.divert(uint8(slot), i)
	}
	for w, twice := range f.twice {
		for word := twice &^ f.upward[w]; word != 0; word &= word - 1 {
			f.descend(hops.Lowest(w, word))
		}
		f.spans.Set(row, w, ^f.once[w], graph.NoPort)
	}
	rows.Deliver(f.g, s, row)
}

func (f *Filler) load(s int32, row []byte) {
	f.s, f.row, f.links, f.uplinks = s, row, f.g.LinksOf(s), f.uplinks[:0]
	if height := int(f.level[s]); height < len(f.width) {
		for range f.width[height] {
			f.uplinks = append(f.uplinks, graph.None)
		}
	}
	f.choices.Load(s)
	clear(f.upward)
	clear(f.once)
	clear(f.twice)
	for i, slot := range f.slot[f.g.Switches[s].FirstLink:f.g.Switches[s].EndLink] {
		set := f.choices.Of(i)
		upward, once, twice, goesUp := f.upward[:len(set)], f.once[:len(set)], f.twice[:len(set)], uint64(0)
		if slot != noSlot {
			f.uplinks[slot], goesUp = int32(i), ^goesUp
		}
		for w, word := range set {
			upward[w], once[w], twice[w] = upward[w]|word&goesUp, once[w]|word, twice[w]|once[w]&word
		}
	}
}

// template brings the level's template up to date. A slot without a link may hold any port.
func (f *Filler) template() []byte {
	height := f.level[f.s]
	t, stale := &f.templates[height], false
	for slot, i := range f.uplinks {
		if i != graph.None && t.ports[slot] != f.links[i].Port {
			t.ports[slot], stale = f.links[i].Port, true
		}
	}
	if stale {
		row := t.row[:len(f.slots[height])]
		for lid, slot := range f.slots[height] {
			row[lid] = t.ports[slot]
		}
	}
	return t.row
}

// divert finds other uplinks for the LIDs of a slot, whose link is the i-th, wherever that does not lead.
func (f *Filler) divert(slot uint8, i int32) {
	height := f.level[f.s]
	slots, spread := f.slots[height], f.spread[height]
	for w, word := range f.upward {
		if word &= f.twice[w]; i != graph.None {
			word &^= f.choices.Of(int(i))[w]
		}
		for ; word != 0; word &= word - 1 {
			to := hops.Lowest(w, word)
			for _, span := range f.spans.Of(to) {
				for lid := int(span.First); lid < int(span.End); lid++ {
					if slots[lid] != slot {
						skip := bytes.IndexByte(slots[lid:span.End], slot)
						if skip < 0 {
							break
						}
						lid += skip
					}
					f.row[lid] = f.otherUplink(to, uint32(slot), uint32(spread[lid])+uint32(f.turn[f.s])+uint32(lid-int(span.First)))
				}
			}
		}
	}
}

// otherUplink takes the uplinks that lead to a switch in rotation.
func (f *Filler) otherUplink(to int32, slot, turn uint32) uint8 {
	width := uint32(len(f.uplinks))
	if i := f.uplinks[(slot+1+turn%(width-1))%width]; i != graph.None && f.choices.Has(int(i), to) {
		return f.links[i].Port
	}
	legal := f.legal[:0]
	for _, i := range f.uplinks {
		if i != graph.None && f.choices.Has(int(i), to) {
			legal = append(legal, f.links[i].Port)
		}
	}
	return legal[(turn+turn/(width-1))%uint32(len(legal))]
}

// descend routes to a switch to which several links lead and no slot does.
func (f *Filler) descend(to int32) {
	legal := f.legal[:0]
	for i := range f.links {
		if f.choices.Has(i, to) {
			legal = append(legal, uint8(i))
		}
	}
	for _, span := range f.spans.Of(to) {
		for lid := span.First; lid < span.End; lid++ {
			f.row[lid] = f.wayDown(legal, lid)
		}
	}
}

// wayDown returns the port by which the LID's own slots would have come up. Failing that, it takes
// the links that come closest in rotation.
func (f *Filler) wayDown(legal []uint8, lid uint16) uint8 {
	height := f.level[f.s] - 1
	cable, child := graph.None, int32(len(f.level))
	if height >= 0 {
		cable = int(f.slots[height][lid])
	}
	if height >= 1 {
		child = int32(f.slots[height-1][lid]) % f.stride[height-1]
	}
	best, most := f.best[:0], 0
	for _, i := range legal {
		link, fit := &f.links[i], 0
		if f.firstSlot[link.To] == child {
			fit = 2
		}
		if int(f.slot[link.Back]) == cable {
			fit++
		}
		if fit > most {
			best, most = best[:0], fit
		}
		if fit == most {
			best = append(best, link.Port)
		}
	}
	if len(best) == 1 {
		return best[0]
	}
	return best[(uint32(lid)+uint32(f.s))%uint32(len(best))]
}
