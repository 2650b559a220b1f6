// Package jobfit predicts how well the collectives of some jobs run at once, and fits routes to them.
//
// Every adapter sends at its job's rate to the others of its rail, and a job goes at the pace of its busiest link.
package jobfit

import (
	"cmp"
	"maps"
	"math"
	"slices"

	"github.com/weft-sm/weft/hw/topology"
	"github.com/weft-sm/weft/routing/internal/graph"
	"github.com/weft-sm/weft/routing/internal/graph/wiring"
	"github.com/weft-sm/weft/routing/internal/mover"
	"github.com/weft-sm/weft/routing/internal/repair"
	"github.com/weft-sm/weft/routing/lft"
)

// A Pattern is who sends to whom within a rail.
type Pattern int

// The patterns, the more important first.
const (
	Ring Pattern = iota
	AllToAll
	Patterns
)

// nothing is what rounding may add to the share of a link that is in use.
const nothing = 1e-6

// A Model holds the load that some jobs put on each channel.
type Model struct {
	// Bandwidth adds up that of all trunks.
	Bandwidth uint64

	wires *wiring.Map
	rows  []*lft.Row
	// capacity is by channel, and like all loads in Mb/s.
	capacity []float64
	load     [Patterns][]float64
	jobs     []*job
	tracer   *tracer
	// displaced is by LID, and passes from one model to the next.
	displaced map[int][]displacement
}

type job struct {
	// rails holds those of two or more adapters.
	rails []rail
	// lids holds theirs, sorted.
	lids []int
	// rate is the median of its adapters'.
	rate  float64
	usage [Patterns]usage
}

// A rail lists LIDs in rank order, and leaves their switches.
type rail struct {
	lids   []int
	leaves []int32
}

// senders lists a rail's switches, each with some flow for every adapter there.
func (r rail) senders(flow float64) (sources []mover.Source) {
	for _, leaf := range slices.Sorted(slices.Values(r.leaves)) {
		if len(sources) == 0 || sources[len(sources)-1].Switch != leaf {
			sources = append(sources, mover.Source{Switch: leaf})
		}
		sources[len(sources)-1].Flow += flow
	}
	return sources
}

// A usage is one job's part of the load.
type usage struct {
	channels []int32
	load     []float64
	checksum uint64
	// broken is nil, or holds a switch at which some flow is dropped.
	broken *int32
}

// New follows the flows of jobs, each of which is a list of rails. LIDs that no host has are left out.
// An earlier model, which may be nil, saves that for the jobs whose routes are the same.
func New(f *topology.Fabric, wires *wiring.Map, rows []*lft.Row, jobs [][][]uint16, earlier *Model) *Model {
	m := &Model{wires: wires, rows: rows, tracer: newTracer(wires), displaced: map[int][]displacement{}}
	if earlier != nil {
		m.displaced = maps.Clone(earlier.displaced)
	}
	m.measureLinks(f)
	for p := range m.load {
		m.load[p] = make([]float64, len(wires.Channels))
	}
	known := earlier.unchanged(m)
	for _, rails := range jobs {
		j := m.newJob(rails)
		m.jobs = append(m.jobs, j)
		for p := range Patterns {
			if same := known(j); same != nil {
				m.setUsage(j, p, same.usage[p])
			} else {
				m.setUsage(j, p, m.follow(j, p))
			}
		}
	}
	return m
}

// unchanged returns a search for this model's like of a later one's job, if no entry for its LIDs differs.
func (m *Model) unchanged(later *Model) func(*job) *job {
	if m == nil || m.wires != later.wires {
		return func(*job) *job { return nil }
	}
	changed := make([]uint64, len(m.wires.Home)/graph.BlockSize)
	for s, row := range m.rows {
		for number := range row.Differences(later.rows[s]) {
			before, after := row.Block(number), later.rows[s].Block(number)
			changed[number] |= wiring.Differing(&before, &after)
		}
	}
	hasChanged := func(lid int) bool { return changed[lid/graph.BlockSize]>>(lid%graph.BlockSize)&1 != 0 }
	byFirstLID := map[int][]*job{}
	for _, j := range m.jobs {
		if j.rails != nil && !slices.ContainsFunc(j.lids, hasChanged) {
			byFirstLID[j.lids[0]] = append(byFirstLID[j.lids[0]], j)
		}
	}
	return func(j *job) *job {
		if j.rails == nil {
			return nil
		}
		for _, old := range byFirstLID[j.lids[0]] {
			if old.rate == j.rate && slices.EqualFunc(old.rails, j.rails, func(a, b rail) bool { return slices.Equal(a.lids, b.lids) }) {
				return old
			}
		}
		return nil
	}
}

// measureLinks takes an unknown rate for the fastest.
func (m *Model) measureLinks(f *topology.Fabric) {
	m.capacity = make([]float64, len(m.wires.Channels))
	fastest := 1.0
	for c, far := range m.wires.Channels {
		if far.Peer == wiring.EndPort {
			far.Rate = f.Port(far.End()).Rate
		}
		m.capacity[c] = float64(far.Rate.Mbps())
		if far.Peer >= 0 {
			m.Bandwidth += uint64(max(m.capacity[c], 1))
		}
		fastest = max(fastest, m.capacity[c])
	}
	for c, capacity := range m.capacity {
		m.capacity[c] = cmp.Or(capacity, fastest)
	}
}

func (m *Model) newJob(rails [][]uint16) *job {
	j := new(job)
	var rates []float64
	for _, lids := range rails {
		var r rail
		for _, lid := range lids {
			if home := m.wires.HomeOf(int(lid)); m.wires.IsHost(home) && !m.wires.IsUnseen(home) {
				leaf, _ := m.wires.Split(home)
				r.lids, r.leaves, rates = append(r.lids, int(lid)), append(r.leaves, leaf), append(rates, m.capacity[home])
			}
		}
		if len(r.lids) > 1 {
			j.rails, j.lids = append(j.rails, r), append(j.lids, r.lids...)
		}
	}
	slices.Sort(j.lids)
	slices.Sort(rates)
	if rates != nil {
		j.rate = rates[len(rates)/2]
	}
	return j
}

func (j *job) adapters() float64 { return float64(len(j.lids)) }

// flow is what one adapter of a rail sends to another. It has few enough digits that sums of flows are exact.
func (j *job) flow(r rail, p Pattern) float64 {
	if p == Ring {
		return j.rate
	}
	const precision = 1 << 20
	return math.Floor(j.rate*precision/float64(len(r.lids)-1)) / precision
}

// sender is the switch from which the ring sends to a rank.
func (r rail) sender(rank int) int32 { return r.leaves[(rank+len(r.leaves)-1)%len(r.leaves)] }

func (m *Model) setUsage(j *job, p Pattern, u usage) {
	for i, c := range j.usage[p].channels {
		m.load[p][c] -= j.usage[p].load[i]
	}
	for i, c := range u.channels {
		m.load[p][c] += u.load[i]
	}
	j.usage[p] = u
}

// limit returns a job's busiest channel, and how many times its capacity that is asked for: Nothing and 1, unless it is more.
func (m *Model) limit(j *job, p Pattern) (channel int32, demand float64) {
	channel, demand = wiring.Nothing, 1
	for _, c := range j.usage[p].channels {
		if d := m.load[p][c] / m.capacity[c]; d > demand+nothing {
			channel, demand = c, d
		}
	}
	return channel, demand
}

// Share returns the share of its rate at which a job runs, and the channel that limits it or Nothing.
// If some flow does not arrive, that is 0 and port 0 of the switch that drops it.
func (m *Model) Share(job int, p Pattern) (share float64, limit int32) {
	if at := m.jobs[job].usage[p].broken; at != nil {
		return 0, m.wires.Channel(*at, 0)
	}
	limit, demand := m.limit(m.jobs[job], p)
	return 1 / demand, limit
}

// Channels lists those that a job's flows take. The ring's are among them.
func (m *Model) Channels(job int) []int32 { return m.jobs[job].usage[AllToAll].channels }

// Checksum covers the share of each link that a job asks for. It does not depend on how switches are numbered.
func (m *Model) Checksum(job int) uint64 {
	usage := &m.jobs[job].usage
	return 3*usage[Ring].checksum + usage[AllToAll].checksum
}

func (m *Model) follow(j *job, p Pattern) usage {
	m.tracer.begin(usage{})
	m.tracer.add(m.rows, j, p, func(int) bool { return true }, +1)
	return m.sealed(m.tracer.finish())
}

// followChanges finds a job's usage under other rows, which differ from the model's in some LIDs.
func (m *Model) followChanges(j *job, p Pattern, rows []*lft.Row, changes []repair.Change) usage {
	changed := func(lid int) bool {
		_, found := slices.BinarySearchFunc(changes, lid, func(c repair.Change, lid int) int { return c.LID - lid })
		return found
	}
	m.tracer.begin(j.usage[p])
	m.tracer.add(rows, j, p, changed, +1)
	m.tracer.add(m.rows, j, p, changed, -1)
	return m.sealed(m.tracer.finish())
}

// sealed gives a usage its checksum.
func (m *Model) sealed(u usage) usage {
	for i, c := range u.channels {
		s, port := m.wires.Split(c)
		hash := m.wires.Switches[s].GUID
		for _, word := range [...]uint64{uint64(port), uint64(u.load[i] / m.capacity[c] * (1 << 30)), 0} {
			hash = (hash^hash>>29)*0x9e3779b97f4a7c15 + word
		}
		u.checksum += hash ^ hash>>32
	}
	return u
}
