// Package updateorder orders the writes that turn one set of forwarding tables into another.
package updateorder

import (
	"cmp"
	"slices"
	"unique"

	"github.com/weft-sm/weft/routing/internal/graph"
	"github.com/weft-sm/weft/routing/internal/graph/wiring"
	"github.com/weft-sm/weft/routing/internal/parallel"
	"github.com/weft-sm/weft/routing/lft"
)

// An Order gives each changed entry the wave in which it is written.
type Order struct {
	wires    *wiring.Map
	from, to []*lft.Row
	switches []schedule
	count    int
}

// A schedule is what an Order knows of one switch.
type schedule struct {
	// blocks holds the blocks that differ, in order.
	blocks []block
	// waves holds the waves in which the switch is written, in order.
	waves []uint8
	// restored counts the entries that deliver only after the update.
	restored int
}

type block struct {
	number   uint16
	restored uint8
	// waves is shared among equal blocks. A regular fabric has few different ones, so an
	// Order is far smaller than the tables.
	waves unique.Handle[[graph.BlockSize]uint8]
}

var allFirst = unique.Make([graph.BlockSize]uint8{})

// A change names one of a switch's blocks.
type change struct{ s, block int32 }

// New orders an update. The rows are indexed by switch; a nil row in to stays as it is.
func New(wires *wiring.Map, from, to []*lft.Row, workers int) *Order {
	o := &Order{wires: wires, from: from, to: to, switches: make([]schedule, len(to))}
	for s := range to {
		if to[s] == nil {
			to[s] = from[s]
		}
	}
	// Any part of the new tables is safe while there are no others.
	if slices.ContainsFunc(from, func(row *lft.Row) bool { return row != nil }) {
		parallel.Run(workers, len(to), func(_, s int) { o.compare(s) })
		changes := o.changesByBlock()
		planners := make([]*planner, workers)
		parallel.Run(workers, len(changes), func(worker, number int) {
			if len(changes[number]) == 0 {
				return
			}
			if planners[worker] == nil {
				planners[worker] = newPlanner(o)
			}
			planners[worker].planBlock(number, changes[number])
		})
	}
	parallel.Run(workers, len(to), func(_, s int) { o.summarize(s) })
	for _, sw := range o.switches {
		if len(sw.waves) > 0 {
			o.count = max(o.count, int(slices.Max(sw.waves))+1)
		}
	}
	return o
}

// compare finds the blocks of a switch that differ.
func (o *Order) compare(s int) {
	for number := range o.from[s].Differences(o.to[s]) {
		o.switches[s].blocks = append(o.switches[s].blocks, block{number: uint16(number)})
	}
}

func (o *Order) changesByBlock() (changes [][]change) {
	for s, sw := range o.switches {
		for i, b := range sw.blocks {
			for int(b.number) >= len(changes) {
				changes = append(changes, nil)
			}
			changes[b.number] = append(changes[b.number], change{int32(s), int32(i)})
		}
	}
	return changes
}

func (o *Order) summarize(s int) {
	sw := &o.switches[s]
	var used [lastWave + 1]bool
	// A row that only grows or shrinks has no changed entry to go by.
	used[0] = len(sw.blocks) == 0 && o.from[s].Blocks() != o.to[s].Blocks()
	for _, b := range sw.blocks {
		sw.restored += int(b.restored)
		if b.waves == allFirst {
			used[0] = true
			continue
		}
		from, to := o.from[s].Block(int(b.number)), o.to[s].Block(int(b.number))
		for i, wave := range b.waves.Value() {
			if from[i] != to[i] {
				used[wave] = true
			}
		}
	}
	for wave, is := range used {
		if is {
			sw.waves = append(sw.waves, uint8(wave))
		}
	}
}

// Waves is the number of waves.
func (o *Order) Waves() int { return o.count }

func (o *Order) writes(wave int, s int32) bool {
	return wave >= 0 && wave < o.count && slices.Contains(o.switches[s].waves, uint8(wave))
}

// Row returns what switch s holds once a wave is over, or nil if the wave leaves it alone.
func (o *Order) Row(wave int, s int32) *lft.Row {
	if !o.writes(wave, s) {
		return nil
	}
	sw := &o.switches[s]
	if wave == int(slices.Max(sw.waves)) {
		return o.to[s]
	}
	row := o.to[s].Edit(max(o.to[s].Blocks(), o.from[s].Blocks()))
	for _, b := range sw.blocks {
		from := o.from[s].Block(int(b.number))
		for i, due := range b.waves.Value() {
			if int(due) > wave {
				row.Set(int(b.number)*graph.BlockSize+i, from[i])
			}
		}
	}
	return row.Row()
}

// Switches returns the switches that a wave writes. Those that restore routes come first, and
// among them those with hosts.
func (o *Order) Switches(wave int) (switches []int32) {
	for s := range int32(len(o.switches)) {
		if o.writes(wave, s) {
			switches = append(switches, s)
		}
	}
	urgency := func(s int32) int { return o.switches[s].restored * int(o.wires.Switches[s].Hosts) }
	slices.SortStableFunc(switches, func(a, b int32) int {
		return cmp.Or(urgency(b)-urgency(a), o.switches[b].restored-o.switches[a].restored)
	})
	return switches
}
