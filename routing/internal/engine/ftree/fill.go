package ftree

import (
	"bytes"

	"github.com/weft-sm/weft/routing/internal/graph"
	"github.com/weft-sm/weft/routing/internal/graph/hops"
	"github.com/weft-sm/weft/routing/internal/graph/rows"
)

// Routes is what all the switches of a plan share.
type Routes struct {
	*Layout
	paths *hops.Table
	spans rows.Spans
	// slots holds each LID's slot, by level, and bySlot is its inverse.
	// spread holds a number that differs between the LIDs of a slot that are near each other.
	bySlot [][][]uint16
	slots  [][]uint8
	spread [][]uint16
}

// NewRoutes works out the slots of every LID.
func NewRoutes(l *Layout, numbers Numbers, paths *hops.Table) *Routes {
	g := l.g
	r := &Routes{Layout: l, paths: paths, spans: rows.NewSpans(g)}
	for height, width := range l.width {
		slots, spread, bySlot := bytes.Repeat([]byte{noSlot}, len(g.Owner)), make([]uint16, len(g.Owner)), make([][]uint16, width)
		for i, end := range g.Ends {
			for offset := range uint16(end.LIDs) {
				lid, slot := end.LID+offset, l.slotFor(int32(height), numbers.Of[i], int32(offset))
				slots[lid], spread[lid], bySlot[slot] = uint8(slot), uint16(len(bySlot[slot])), append(bySlot[slot], lid)
			}
		}
		r.slots, r.spread, r.bySlot = append(r.slots, slots), append(r.spread, spread), append(r.bySlot, bySlot)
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
	// once and twice are the destinations to which at least one link leads, and at least two.
	// fanned is those of the latter to which a slot leads.
	fanned, once, twice []uint64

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
		fanned: make([]uint64, words), once: make([]uint64, words), twice: make([]uint64, words),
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
			word &^= f.twice[w]
			if word != 0 {
				f.spans.Set(row, w, word, f.links[i].Port)
			}
		}
	}
	for slot, i := range f.uplinks {
		f.divert(uint8(slot), i)
	}
	for w, twice := range f.twice {
		for word := twice &^ f.fanned[w]; word != 0; word &= word - 1 {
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
	clear(f.fanned)
	clear(f.once)
	clear(f.twice)
	for i, slot := range f.slot[f.g.Switches[s].FirstLink:f.g.Switches[s].EndLink] {
		set := f.choices.Of(i)
		fanned, once, twice, goesUp := f.fanned[:len(set)], f.once[:len(set)], f.twice[:len(set)], uint64(0)
		if slot != noSlot {
			f.uplinks[slot], goesUp = int32(i), ^goesUp
		}
		for w, word := range set {
			if word != 0 {
				fanned[w], once[w], twice[w] = fanned[w]|word&goesUp, once[w]|word, twice[w]|once[w]&word
			}
		}
	}
	for w, twice := range f.twice {
		f.fanned[w] &= twice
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
	if i == graph.None {
		for _, lid := range f.bySlot[f.level[f.s]][slot] {
			if to := int32(f.spans.Home[lid]); hops.Has(f.fanned, to) {
				f.row[lid] = f.otherUplink(to, slot, int(lid))
			}
		}
		return
	}
	slots, leads := f.slots[f.level[f.s]], f.choices.Of(int(i))
	for w, word := range f.fanned {
		for word &^= leads[w]; word != 0; word &= word - 1 {
			to := hops.Lowest(w, word)
			for _, span := range f.spans.Of(to) {
				for lid, end := int(span.First), int(span.End); lid < end; lid++ {
					if slots[lid] != slot && end-lid > 1 {
						lid += max(bytes.IndexByte(slots[lid:end], slot), 0)
					}
					if slots[lid] != slot {
						break
					}
					f.row[lid] = f.otherUplink(to, slot, lid)
				}
			}
		}
	}
}

// otherUplink takes the uplinks that lead to a switch in rotation.
func (f *Filler) otherUplink(to int32, slot uint8, lid int) uint8 {
	width, turn := uint32(len(f.uplinks)), uint32(f.spread[f.level[f.s]][lid])+uint32(f.turn[f.s])
	next := uint32(slot) + 1 + turn%(width-1)
	if next >= width {
		next -= width
	}
	if i := f.uplinks[next]; i != graph.None && f.choices.Has(int(i), to) {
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
