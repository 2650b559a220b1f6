package routing

import (
	"slices"
	"sync"
	"sync/atomic"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/hw/topology"
	"github.com/weft-sm/weft/routing/internal/engine/lanes"
	"github.com/weft-sm/weft/routing/internal/graph"
	"github.com/weft-sm/weft/routing/internal/graph/hops"
	"github.com/weft-sm/weft/routing/internal/mover"
	"github.com/weft-sm/weft/routing/internal/parallel"
	"github.com/weft-sm/weft/routing/internal/repair"
	"github.com/weft-sm/weft/routing/lft"
)

// Tables holds linear forwarding tables by node index. A row is nil if it is unknown or the node is not a switch.
type Tables = []*lft.Row

// A Note is something for the operator to know about a plan.
type Note struct {
	Text    string
	Warning bool
}

// A Plan is the routing of one fabric. Its methods may be called from many goroutines at once, whatever
// its Router has done since. Callers must not change what they return.
type Plan struct {
	*decision
	fabric *topology.Fabric
	notes  []Note
	tables Tables
	// filling is nil if the rows are finished.
	filling *filling
	// hops is nil for the result of a repair.
	hops *hopLoan
	// graph returns the graph of fabric, and state what a survey of the tables finds.
	graph func() (*graph.Graph, error)
	state func() *repair.State
	// repaired is set for the result of a repair, which has its state from the start.
	repaired    bool
	provisional bool
	// baseline holds nil until fresh routes have been surveyed.
	baseline *atomic.Pointer[baseline]
	// settled holds the loads that the routes had when they were last fresh or rebalanced, unless trunks have changed since.
	// earlier holds some plans that were settled on other trunks, the latest first.
	earlier []*Plan
	settled *atomic.Pointer[[]int64]
	terrain func() *mover.Terrain

	// restored holds the Router's candidates at the time. refusedLanes is set if a repair found
	// that the installed tables were not safe on the SLs that it expected.
	restored     []lanes.Stored
	refusedLanes bool
	// adopted is set if a repair with no previous plan found them safe on its own.
	adopted bool

	// These are as in result.
	lanes     *lanes.Map
	mayLoop   bool
	unknown   func(s int32, lid int) bool
	hostOrder func() []topology.End
}

// A decision is what a fresh plan passes on to all its repairs.
type decision struct {
	engine      string
	engineNotes []Note
	workers     int
	guide       repair.Guide
	prefer      preference
	hopWeights  map[SwitchPort]uint8
}

// filling fills each row when it is first asked for.
type filling struct {
	g    *graph.Graph
	rows [][]byte
	once []sync.Once
	// idle holds a filler for each worker, so it also limits how many callers work at one time.
	idle chan filler
}

// A hopLoan is the hop arrays that a Router has lent to a plan, which fills and verifies its rows from them.
type hopLoan struct {
	unfilled atomic.Int32
	// inUse guards table, which is nil once it has been recalled.
	inUse sync.RWMutex
	table *hops.Table
}

// recall returns the arrays for another plan, or new ones if this plan still needs them.
func (l *hopLoan) recall() *hops.Table {
	if l == nil || l.unfilled.Load() > 0 || !l.inUse.TryLock() {
		return new(hops.Table)
	}
	defer l.inUse.Unlock()
	table := l.table
	l.table = nil
	return table
}

func (j *job) plan(routed *result, loan *hopLoan) *Plan {
	g := j.Graph
	p := &Plan{
		decision: &decision{
			engine: routed.name, engineNotes: slices.Clip(j.notes), workers: j.workers, guide: routed.guide(g), prefer: routed.prefer,
			hopWeights: j.options.HopWeights,
		},
		fabric: g.Fabric, notes: j.notes, tables: make(Tables, len(g.Fabric.Nodes)), hops: loan,
		graph:    func() (*graph.Graph, error) { return g, nil },
		baseline: new(atomic.Pointer[baseline]), settled: new(atomic.Pointer[[]int64]), lanes: routed.lanes, mayLoop: routed.mayLoop,
		unknown: routed.unknown,
	}
	p.state = sync.OnceValue(p.survey)
	p.terrain = p.lazyTerrain()
	if ends := routed.hostOrder; ends != nil {
		p.hostOrder = func() []topology.End { return locateAll(g, ends) }
	}
	bySwitch := routed.rows
	if routed.newFiller != nil {
		bySwitch = j.blankRows()
		loan.unfilled.Store(int32(len(bySwitch)))
		p.filling = &filling{g: g, rows: bySwitch, once: make([]sync.Once, len(g.Switches)), idle: make(chan filler, p.workers)}
		for range min(p.workers, len(g.Switches)) {
			p.filling.idle <- routed.newFiller()
		}
	}
	for s, row := range bySwitch {
		p.tables[g.Switches[s].Node] = lft.New(row)
	}
	return p
}

func (r *result) guide(g *graph.Graph) repair.Guide {
	guide := repair.Guide{Tree: r.tree}
	if r.hops != nil && r.hops.Rule().Rank != nil {
		guide.Rank = make([]int32, len(g.SwitchOf))
		for s, rank := range r.hops.Rule().Rank {
			guide.Rank[g.Switches[s].Node] = rank
		}
	}
	return guide
}

// Engine names the engine that made the routes. Under "auto" it is the one that was chosen.
func (p *Plan) Engine() string { return p.engine }

// Notes says what the engines decided and why.
func (p *Plan) Notes() []Note { return p.notes }

func (p *Plan) addNote(text string, warning bool) {
	p.notes = append(slices.Clip(p.notes), Note{text, warning})
}

// HostOrder lists the compute nodes in the order in which a job's ranks should be placed on them, so that
// shift patterns meet the least congestion. An End with port 0 stands for a position without a host.
// The order is nil unless ftree made the routes.
func (p *Plan) HostOrder() []topology.End {
	if p.hostOrder == nil {
		return nil
	}
	return p.hostOrder()
}

func locateAll(g *graph.Graph, ends []int32) []topology.End {
	ports := make([]topology.End, len(ends))
	for i, end := range ends {
		if end != graph.None {
			ports[i] = g.Locate(g.Ends[end])
		}
	}
	return ports
}

// Row returns a switch's table, or nil for another node. It allocates nothing.
func (p *Plan) Row(node int32) *lft.Row {
	if node < 0 || int(node) >= len(p.tables) {
		return nil
	}
	row := p.tables[node]
	if f := p.filling; f != nil && row != nil {
		s := f.g.SwitchOf[node]
		f.once[s].Do(func() {
			worker := <-f.idle
			defer func() { f.idle <- worker }()
			worker.Fill(s, f.rows[s])
			p.hops.unfilled.Add(-1)
		})
	}
	return row
}

// Tables returns every row, filling on all cores those that nobody has asked for yet.
func (p *Plan) Tables() Tables {
	if f := p.filling; f != nil {
		parallel.Run(p.workers, len(f.once), func(_, s int) { p.Row(f.g.Switches[s].Node) })
	}
	return p.tables
}

// SL returns the service level that traffic between two end ports must use.
// It decides only the bits in [Plan.SLBits]. If ok is false, the routes are safe on any.
func (p *Plan) SL(from, to topology.End) (sl uint8, ok bool) {
	if p.SLBits() == 0 {
		return 0, false
	}
	source, found := p.switchAt(from)
	target, foundToo := p.switchAt(to)
	if !found || !foundToo {
		return 0, false
	}
	return p.lanes.SL(source, target), true
}

// switchAt returns the node index of the switch at which an end port's packets enter the fabric.
func (p *Plan) switchAt(e topology.End) (node int32, found bool) {
	nodes := p.fabric.Nodes
	if e.Node < 0 || int(e.Node) >= len(nodes) || int(e.Port) >= len(nodes[e.Node].Ports) {
		return 0, false
	}
	if port := p.fabric.Port(e); nodes[e.Node].Type != mad.Switch && port.Linked() {
		e = port.Peer
	}
	return e.Node, nodes[e.Node].Type == mad.Switch
}

// SLToVL returns the table that a node must have for a pair of ports. If ok is false, any table is safe.
func (p *Plan) SLToVL(node int32, in, out uint8) (table [16]uint8, ok bool) {
	if p.lanes == nil || node < 0 || int(node) >= len(p.tables) || p.fabric.Nodes[node].Type != mad.Switch {
		return table, false
	}
	return p.lanes.SLToVL(node, in, out), true
}

// VLs is the number of data VLs that the routes need.
func (p *Plan) VLs() int { return p.lanes.VLs() }

// SLBits marks the bits of an SL that keep the plan free of credit loops. A path must have them as SL gives
// them and a multicast group must have them 0. The other bits are free for QoS.
func (p *Plan) SLBits() uint8 { return p.lanes.SLBits() }
