package jobfit

import (
	"slices"

	"github.com/weft-sm/weft/routing/internal/graph/wiring"
	"github.com/weft-sm/weft/routing/lft"
)

// batch is how many LIDs' all-to-all flows are followed together.
const batch = 512

// A tracer follows flows through tables.
type tracer struct {
	wires *wiring.Map
	rows  []*lft.Row
	// result is being put together from the rails, and flows counts those of one rail. Both go by channel.
	result  usage
	load    []float64
	flows   []int32
	touched []int32
	// waiting counts, by switch and LID of the batch, the flows that have come so far. queue lists the switches with any.
	waiting []*[batch]uint16
	spare   []*[batch]uint16
	queue   []int32
}

func newTracer(wires *wiring.Map) *tracer {
	channels := len(wires.Channels)
	return &tracer{wires: wires, load: make([]float64, channels), flows: make([]int32, channels), waiting: make([]*[batch]uint16, len(wires.Switches))}
}

// begin starts from some usage.
func (t *tracer) begin(u usage) {
	t.result = usage{channels: slices.Clone(u.channels), broken: u.broken}
	for i, c := range u.channels {
		t.load[c] = u.load[i]
	}
}

// add follows a job's flows to some of its LIDs through tables that have no loop. A sign of -1 takes them off.
func (t *tracer) add(rows []*lft.Row, j *job, p Pattern, wanted func(lid int) bool, sign float64) {
	t.rows = rows
	for _, r := range j.rails {
		if p == Ring {
			t.ring(r, wanted)
		} else {
			t.allToAll(r, wanted)
		}
		flow := sign * j.flow(r, p)
		for _, c := range t.touched {
			if t.load[c] == 0 {
				t.result.channels = append(t.result.channels, c)
			}
			t.load[c], t.flows[c] = t.load[c]+flow*float64(t.flows[c]), 0
		}
		t.touched = t.touched[:0]
	}
}

func (t *tracer) finish() usage {
	u := usage{channels: t.result.channels[:0], load: make([]float64, 0, len(t.result.channels)), broken: t.result.broken}
	for _, c := range t.result.channels {
		if t.load[c] != 0 {
			u.channels, u.load, t.load[c] = append(u.channels, c), append(u.load, t.load[c]), 0
		}
	}
	return u
}

// exit counts some flows that leave a switch by a port, which must lead somewhere.
func (t *tracer) exit(s int32, port uint8, flows int32) {
	c := t.wires.Channel(s, port)
	if t.flows[c] == 0 {
		t.touched = append(t.touched, c)
	}
	t.flows[c] += flows
}

// forward takes some flows one hop, and returns the next switch or a negative number.
func (t *tracer) forward(s int32, port uint8, lid int, flows int32) int32 {
	next := t.wires.Next(s, port, t.wires.Home[lid])
	if next == wiring.Nothing {
		t.result.broken = new(s)
	} else {
		t.exit(s, port, flows)
	}
	return next
}

func (t *tracer) ring(r rail, wanted func(lid int) bool) {
	for rank, lid := range r.lids {
		for s := r.sender(rank); s >= 0 && wanted(lid); {
			s = t.forward(s, t.rows[s].Port(lid), lid, 1)
		}
	}
}

// allToAll goes switch by switch, since a row's entries lie together and a LID's do not.
func (t *tracer) allToAll(r rail, wanted func(lid int) bool) {
	senders, all := r.senders(1), slices.DeleteFunc(slices.Clone(r.lids), func(lid int) bool { return !wanted(lid) })
	slices.Sort(all)
	for lids := range slices.Chunk(all, batch) {
		for _, source := range senders {
			waiting := t.waitingAt(source.Switch)
			for i := range lids {
				waiting[i] = uint16(source.Flow)
			}
		}
		for i, lid := range lids {
			leaf, _ := t.wires.Split(t.wires.Home[lid])
			t.waiting[leaf][i]-- // it sends nothing to itself
		}
		for head := 0; head < len(t.queue); head++ { //nolint:intrange // the queue grows
			t.serve(t.queue[head], lids)
		}
		t.queue = t.queue[:0]
	}
}

// serve passes on what waits at a switch.
func (t *tracer) serve(s int32, lids []int) {
	waiting, row := t.waiting[s], t.rows[s]
	t.waiting[s] = nil
	// beyond and counts are by port, for the trunks that some flow has taken.
	var beyond [256]*[batch]uint16
	var counts [256]int32
	for i, flows := range waiting[:len(lids)] {
		if flows == 0 {
			continue
		}
		port := row.Port(lids[i])
		if beyond[port] != nil {
			counts[port] += int32(flows)
		} else if next := t.forward(s, port, lids[i], int32(flows)); next >= 0 {
			beyond[port] = t.waitingAt(next)
		} else {
			continue
		}
		beyond[port][i] += flows
	}
	for port, count := range counts[:min(t.wires.Stride, 256)] {
		if count > 0 {
			t.exit(s, uint8(port), count)
		}
	}
	clear(waiting[:len(lids)])
	t.spare = append(t.spare, waiting)
}

func (t *tracer) waitingAt(s int32) *[batch]uint16 {
	switch {
	case t.waiting[s] != nil:
		return t.waiting[s]
	case len(t.spare) == 0:
		t.waiting[s] = new([batch]uint16)
	default:
		t.waiting[s], t.spare = t.spare[len(t.spare)-1], t.spare[:len(t.spare)-1]
	}
	t.queue = append(t.queue, s)
	return t.waiting[s]
}
