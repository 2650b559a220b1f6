package routing

import (
	"sync"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/hw/topology"
	"github.com/weft-sm/weft/routing/internal/graph"
	"github.com/weft-sm/weft/routing/internal/graph/hops"
	"github.com/weft-sm/weft/routing/internal/parallel"
	"github.com/weft-sm/weft/routing/internal/verify"
	"github.com/weft-sm/weft/routing/lft"
)

// Tables holds linear forwarding tables by node index. A row is nil if it is unknown or the node is not a switch.
type Tables = []*lft.Row

// A Note is something for the operator to know about a plan.
type Note struct {
	Text    string
	Warning bool
}

// A Plan is the routing of one fabric. Its methods may be called from many goroutines at once.
// Rows are filled on demand, from memory that the Router uses again for its next plan: call Tables
// before that if the plan is to stay in use. Callers must not change what its methods return.
type Plan struct {
	fabric  *topology.Fabric
	engine  string
	notes   []Note
	workers int
	tables  Tables
	// filling is nil if the rows are finished.
	filling *filling
	// graph returns the graph of fabric.
	graph func() (*graph.Graph, error)

	// outdated reports whether the Router has taken back the memory of hops and filling.
	outdated func() bool

	// These are as in result.
	hops    *hops.Table
	lanes   verify.Lanes
	tree    []uint8
	mayLoop bool
	prefer  preference

	hostOrder func() []topology.End

	upkeep upkeep
}

// filling fills each row when it is first asked for.
type filling struct {
	g    *graph.Graph
	rows [][]byte
	once []sync.Once
	// idle holds a filler for each worker, so it also limits how many callers work at one time.
	idle chan filler
}

func (j *job) plan(routed *result) *Plan {
	g := j.Graph
	p := &Plan{
		fabric: g.Fabric, engine: routed.name, workers: j.options.Workers, tables: make(Tables, len(g.Fabric.Nodes)),
		graph: func() (*graph.Graph, error) { return g, nil },
		hops:  routed.hops, lanes: routed.lanes, tree: routed.tree, mayLoop: routed.mayLoop, prefer: routed.prefer,
	}
	if order := routed.hostOrder; order != nil {
		p.hostOrder = func() []topology.End { return locateAll(g, order) }
	}
	bySwitch := routed.rows
	if routed.newFiller != nil {
		bySwitch = j.blankRows()
		p.filling = &filling{g: g, rows: bySwitch, once: make([]sync.Once, len(g.Switches)), idle: make(chan filler, p.workers)}
		for range min(p.workers, len(g.Switches)) {
			p.filling.idle <- routed.newFiller()
		}
	}
	for s, row := range bySwitch {
		p.tables[g.Switches[s].Node] = lft.New(row)
	}
	p.notes = j.notes
	p.upkeep.remember(p)
	return p
}

// Engine names the engine that made the routes. Under "auto" it is the one that was chosen.
func (p *Plan) Engine() string { return p.engine }

// Notes says what the engines decided and why.
func (p *Plan) Notes() []Note { return p.notes }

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
			if p.outdated() {
				panic("routing: a row was first asked for after the Router had made another plan")
			}
			worker := <-f.idle
			defer func() { f.idle <- worker }()
			worker.Fill(s, f.rows[s])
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
	if p.lanes == nil || node < 0 || int(node) >= len(p.tables) || p.tables[node] == nil {
		return table, false
	}
	return p.lanes.SLToVL(node, in, out), true
}

// VLs is the number of data VLs that the routes need.
func (p *Plan) VLs() int {
	if p.lanes == nil {
		return 1
	}
	return p.lanes.VLs()
}
