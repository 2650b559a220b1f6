// Package inspect answers an operator's questions about a snapshot of the fabric. It sends no MAD.
package inspect

import (
	"cmp"
	"math/bits"
	"slices"
	"strings"
	"time"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/hw/topology"
	"github.com/weft-sm/weft/internal/operator/api"
	"github.com/weft-sm/weft/internal/perfmgr"
	"github.com/weft-sm/weft/internal/policy"
	"github.com/weft-sm/weft/internal/policy/nodename"
	"github.com/weft-sm/weft/internal/subnet"
	"github.com/weft-sm/weft/internal/telemetry/status"
	"github.com/weft-sm/weft/internal/text/plain"
)

// A Fabric is a snapshot, and what else is known about its nodes and cables. It is for one goroutine.
type Fabric struct {
	*subnet.Subnet
	policy  *policy.Policy
	Status  *status.Status
	Names   nodename.Map
	Monitor *perfmgr.Monitor
	State   status.State
	// directory may be nil.
	directory *Directory
	// unused says why a place is kept out of routing, and troubles what is wrong with the cable at a first end.
	unused, troubles map[status.Place]string
	// These are made when they are first needed.
	indexes     map[uint64]int32
	missing     []status.Cable
	formerPeers map[status.Place]status.Place
	formerNames map[uint64]string
	downSince   map[status.Place]time.Time
	adapters    map[string][]int32
}

const disabled = "disabled"

// New prepares the latest snapshot for questions. Before the first discovery the fabric is empty.
func New(s *status.Status, counters *perfmgr.Monitor) *Fabric {
	state := s.State()
	f := &Fabric{
		Subnet: cmp.Or(s.Subnet(), &subnet.Subnet{}), policy: s.Policy(), Status: s, Names: s.Names(), Monitor: counters,
		State: state, unused: map[status.Place]string{}, troubles: map[status.Place]string{},
	}
	for _, hold := range state.Held {
		f.unused[hold.Place] = "held out of routing because it " + hold.Reason
	}
	for _, place := range state.Drained {
		f.unused[place] = "drained"
	}
	for _, d := range state.Disabled {
		f.unused[d.Ends[0].Place] = disabled
	}
	for _, suspect := range state.Suspects {
		for _, t := range suspect.Troubles {
			if t.Standing {
				f.troubles[suspect.Ends[0].Place] = strings.TrimPrefix(f.troubles[suspect.Ends[0].Place]+"; "+t.Evidence, "; ")
			}
		}
	}
	return f
}

// Engine names the engine that made the routes, or is empty if there are none.
func (f *Fabric) Engine() string {
	if f.Plan == nil {
		return ""
	}
	return f.Plan.Engine()
}

var typeNames = map[mad.NodeType]string{mad.Adapter: "ca", mad.Switch: "switch", mad.Router: "router"}

// Node names the node with an index.
func (f *Fabric) Node(i int32) api.Node {
	n := f.Nodes[i]
	return api.Node{Name: plain.Text(f.Names.Name(n.Info.GUID(), n.Description)), GUID: api.GUID(n.Info.GUID())}
}

// PortAt names the port at e.
func (f *Fabric) PortAt(e subnet.End) api.Port { return api.Port{Node: f.Node(e.Node), Port: e.Port} }

// Place is how the status names the port at e.
func (f *Fabric) Place(e subnet.End) status.Place {
	return status.Place{GUID: f.Nodes[e.Node].Info.GUID(), Port: e.Port}
}

// Name names a place, which need not be in the fabric any more.
func (f *Fabric) Name(p status.Place) api.Port {
	if i, ok := f.index(p.GUID); ok {
		return api.Port{Node: f.Node(i), Port: p.Port}
	}
	f.remember()
	return f.remembered(status.CableEnd{Place: p, Description: cmp.Or(f.formerNames[p.GUID], "absent")})
}

// end finds a place in the fabric.
func (f *Fabric) end(p status.Place) (subnet.End, bool) {
	i, ok := f.index(p.GUID)
	return subnet.End{Node: i, Port: p.Port}, ok && int(p.Port) < len(f.Nodes[i].Ports)
}

// openSMOrder is the order in which OpenSM lists GUIDs on a little-endian host, so that the two
// managers' answers can be compared line by line.
func openSMOrder[G ~uint64](a, b G) int {
	return cmp.Compare(bits.ReverseBytes64(uint64(a)), bits.ReverseBytes64(uint64(b)))
}

// SwitchesByGUID lists the switches in OpenSM's order.
func (f *Fabric) SwitchesByGUID() []int32 {
	var switches []int32
	for i := range f.Switches() {
		switches = append(switches, i)
	}
	slices.SortFunc(switches, func(a, b int32) int { return openSMOrder(f.guid(a), f.guid(b)) })
	return switches
}

// route is the port by which a switch forwards a LID.
func (f *Fabric) route(sw int32, lid uint16) uint8 { return f.Exit(sw, lid) }

// whyUnused says why the cable at e carries no routes, or returns "" for a healthy one.
func (f *Fabric) whyUnused(e subnet.End) string {
	for _, end := range []subnet.End{e, f.Port(e).Peer} {
		if why := cmp.Or(f.unused[f.Place(end)], f.unused[f.Place(subnet.End{Node: end.Node})]); why != "" {
			return why
		}
		if state := f.Port(end).Info.State(); state != mad.Active {
			return "in state " + state.String()
		}
	}
	return ""
}

// defect says what is wrong with the cable at e itself, if anything.
func (f *Fabric) defect(e subnet.End) string {
	return joinProblems(f.troubles[f.Place(f.FirstEnd(e))], f.whyUnused(e))
}

// problem adds the congestion at e to its defect.
func (f *Fabric) problem(e subnet.End) string {
	if !f.Measured() {
		return f.defect(e)
	}
	return joinProblems(f.defect(e), f.polled(e).Congestion)
}

func joinProblems(problems ...string) string {
	return plain.Text(strings.Join(slices.DeleteFunc(problems, func(p string) bool { return p == "" }), "; "))
}

func (f *Fabric) polled(e subnet.End) perfmgr.Port {
	p, _ := f.Monitor.Port(f.Nodes[e.Node].Info.GUID(), e.Port)
	return p
}

// Named returns the cable graph, with the operator's names in place of descriptions.
func (f *Fabric) Named() *topology.Fabric {
	graph := f.Topology()
	for i := range graph.Nodes {
		n := &graph.Nodes[i]
		n.Description = f.Names.Name(n.GUID, n.Description)
	}
	return graph
}
