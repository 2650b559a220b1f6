// Package discovery keeps a draft of the subnet in step with the fabric, by directed route.
//
// It visits switches nearest first, so a cable on the way to a switch has been checked before
// anything is sent over it. Finding a cold fabric, repairing one cut and polling an idle fabric
// are the same walk; they differ in how closely each switch is looked at.
package discovery

import (
	"cmp"
	"maps"
	"slices"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/internal/madio/smp"
	"github.com/weft-sm/weft/internal/policy/mkeys"
	"github.com/weft-sm/weft/internal/subnet"
	"github.com/weft-sm/weft/internal/telemetry/status"
)

const (
	// MaxNodes is well above what the LID space can address. It stops a device that invents GUIDs.
	MaxNodes = 1 << 16
	// maxVisits ends the walk even while a switch's links keep changing.
	maxVisits = 4
	// localQueue carries SMPs for the manager's own adapter.
	localQueue = -1
)

// A Depth says how closely a switch is looked at.
type Depth uint8

const (
	// Poll reads SwitchInfo, and the ports only if it shows a change.
	Poll Depth = iota + 1
	// Ports reads every port, and looks beyond those that are not Active with a known peer.
	Ports
	// Everything looks beyond every port, and reads the end ports and descriptions again.
	Everything
	// Tables also forgets the tables, so that they are read back.
	Tables
)

// A Scope is what a walk starts from.
type Scope struct {
	// All applies to every switch.
	All Depth
	// Nodes holds single switches by node GUID.
	Nodes map[uint64]Depth
	// With Parts above 0, every so manyth switch has its Tables read, starting from Part.
	Part, Parts int
}

// Empty reports whether the scope asks for nothing.
func (s Scope) Empty() bool { return s.All == 0 && len(s.Nodes) == 0 && s.Parts == 0 }

// Add widens the scope by one switch.
func (s *Scope) Add(guid uint64, depth Depth) {
	if s.Nodes == nil {
		s.Nodes = map[uint64]Depth{}
	}
	s.Nodes[guid] = max(s.Nodes[guid], depth)
}

// With returns a scope that holds two, and changes neither. It may share their maps, so Add is not for it.
func (s Scope) With(other Scope) Scope {
	s.All = max(s.All, other.All)
	if other.Parts > 0 {
		s.Part, s.Parts = other.Part, other.Parts
	}
	copied := false // a storm of traps mostly adds nothing
	for guid, depth := range other.Nodes {
		if known, named := s.Nodes[guid]; named && known >= depth {
			continue
		}
		if !copied {
			s.Nodes, copied = maps.Clone(s.Nodes), true
		}
		s.Add(guid, depth)
	}
	return s
}

// Covers reports whether a scope names every switch that another does.
func (s Scope) Covers(other Scope) bool {
	for guid := range other.Nodes {
		if s.Nodes[guid] == 0 {
			return false
		}
	}
	return true
}

// A Cable is named by the GUIDs and ports of its ends, the lower first.
type Cable struct {
	GUIDs [2]uint64
	Ports [2]uint8
}

// CableAt names the cable at a linked port.
func CableAt(net *subnet.Subnet, e subnet.End) Cable {
	peer := net.Port(e).Peer
	near, far := net.Nodes[e.Node].Info.GUID(), net.Nodes[peer.Node].Info.GUID()
	if cmp.Or(cmp.Compare(near, far), cmp.Compare(e.Port, peer.Port)) > 0 {
		return Cable{[2]uint64{far, near}, [2]uint8{peer.Port, e.Port}}
	}
	return Cable{[2]uint64{near, far}, [2]uint8{e.Port, peer.Port}}
}

// A Loss is a link that went down, even if it is up again.
type Loss struct {
	Cable
	BetweenSwitches bool
	Ends            [2]status.CableEnd
}

// Changes is what one walk found.
type Changes struct {
	// Examined holds the switches whose ports were read.
	Examined []int32
	// Unknown is set when some of their tables have been forgotten.
	Unknown bool
	Lost    []Loss
	// Cabling is set when any link came or went, or a switch restarted.
	Cabling bool
	// NewEndPorts is set when a port may need a LID.
	NewEndPorts bool
	// Added holds the new cables between switches.
	Added []Cable
	// Restarted is set when a switch has lost its table.
	Restarted bool
	// Moved is set when a cable between switches leads elsewhere than it did, and Strayed when that
	// happened under a visit, so that one switch may have been taken for another.
	Moved, Strayed bool
	// Managers is set when a port gained or lost IsSM.
	Managers bool
	// Planarized is why a manager must not take the fabric over, or nil.
	Planarized error
}

// An Explorer remembers what earlier walks could not settle.
type Explorer struct {
	// ReadOnly keeps it from clearing PortStateChange, which is its only Set.
	ReadOnly bool
	// Shunned holds the ports that are to be disabled, whose cables are a last resort for directed routes.
	Shunned map[status.Place]bool

	net *subnet.Draft
	// unlinked says why a port whose link is up has no peer.
	unlinked map[subnet.End]subnet.Fault
	// silent holds known nodes that have stopped answering, by the port that was asked.
	silent map[subnet.End]subnet.Fault
	// marked lists those that the subnet shows as Silent.
	marked []subnet.End
	// parents holds the port through which each switch's directed route reaches it.
	parents map[int32]subnet.End
	// portGUIDs finds the last port that was seen with a GUID.
	portGUIDs map[uint64]subnet.End
	features  map[int32]features
}

// NewExplorer returns an explorer that keeps net up to date.
func NewExplorer(net *subnet.Draft) *Explorer {
	return &Explorer{
		net: net, unlinked: map[subnet.End]subnet.Fault{}, silent: map[subnet.End]subnet.Fault{},
		parents: map[int32]subnet.End{}, portGUIDs: map[uint64]subnet.End{}, features: map[int32]features{},
	}
}

// Faults lists what is wrong now, with the switch to visit again for each.
func (e *Explorer) Faults(yield func(owner int32, fault subnet.Fault) bool) {
	for _, faults := range []map[subnet.End]subnet.Fault{e.unlinked, e.silent} {
		for end, fault := range faults {
			if !yield(e.net.Owner(end), fault) {
				return
			}
		}
	}
}

// A walk is one run of an Explorer.
type walk struct {
	*Explorer
	Changes
	keys Keys
	// master allows clearing PortStateChange on switches that name another manager.
	master   bool
	wanted   map[int32]Depth
	examined map[int32]bool
	// visited holds the greatest depth reached at each switch, and visits how often it was tried.
	visited map[int32]Depth
	visits  map[int32]int
	// strangers are switches that have answered NodeInfo, but whose ports have not been read.
	strangers map[int32]bool
	// rival is set once a switch is seen to have been configured by another manager.
	rival bool
	// silenced is set once a port is seen to need another manager's key of its own for any answer.
	silenced bool
	// relinked is set if the manager's own cable leads to another switch than it did.
	relinked bool
	// staleRoutes means that a directed route may lead over a cable that is gone.
	staleRoutes bool
	// orphans are adapters and routers that lost a cable.
	orphans map[int32]bool
	// noted holds the cables that are in Lost, and the new trunks, whose ports' last states are another's.
	noted map[Cable]bool
}

// Explore walks the fabric. It fails only if the manager's own port does not answer or has been relinked.
func (e *Explorer) Explore(each smp.Fanout, scope Scope, keys Keys, master bool) (Changes, error) {
	keys.History = cmp.Or(keys.History, new(mkeys.History))
	w := &walk{
		Explorer: e, examined: map[int32]bool{}, keys: keys, master: master,
		wanted: map[int32]Depth{}, visited: map[int32]Depth{}, visits: map[int32]int{},
		strangers: map[int32]bool{}, orphans: map[int32]bool{}, noted: map[Cable]bool{},
	}
	count := 0
	for i, n := range e.net.Switches() {
		depth := max(scope.All, scope.Nodes[n.Info.GUID()])
		if count++; scope.Parts > 0 && count%scope.Parts == scope.Part%scope.Parts {
			depth = Tables
		}
		if depth == Tables {
			e.net.Forget(i)
			w.examined[i], w.Unknown = true, true
		}
		w.want(i, depth)
	}
	localDepth := scope.All
	for guid, depth := range scope.Nodes {
		if i, known := e.net.Find(guid); known && !e.net.Nodes[i].IsSwitch() {
			localDepth = max(localDepth, depth)
		}
	}
	var err error
	each([]int32{localQueue}, func(_ int32, x smp.Exchange) { err = w.visitLocal(x, localDepth) })
	if err != nil {
		return w.Changes, err
	}
	for level := w.nextLevel(); len(level) > 0; level = w.nextLevel() {
		each(level, w.visitSwitch)
	}
	w.leaveShunned(each)
	if w.relinked {
		return w.Changes, ErrRelinked
	}
	w.removeOrphans()
	w.markSilent()
	maps.DeleteFunc(e.unlinked, func(end subnet.End, _ subnet.Fault) bool { return e.net.Port(end).Linked() })
	w.Examined = slices.Sorted(maps.Keys(w.examined))
	return w.Changes, nil
}

// markSilent shows in the subnet which ports have stopped answering.
func (w *walk) markSilent() {
	for _, e := range w.marked {
		if n := w.net.Nodes[e.Node]; n != nil && int(e.Port) < len(n.Ports) && n.Ports[e.Port].Silent && w.silent[e].Kind == "" {
			w.net.EditPort(e).Silent = false
		}
	}
	w.marked = slices.Collect(maps.Keys(w.silent))
	for _, e := range w.marked {
		if !w.net.Port(e).Silent {
			w.net.EditPort(e).Silent = true
		}
	}
}

// want asks for a visit to a switch, unless it has had a close enough one.
func (w *walk) want(sw int32, depth Depth) {
	if w.visited[sw] < depth {
		w.revisit(sw, depth)
	}
}

// revisit asks for a visit even to a switch that has had one.
func (w *walk) revisit(sw int32, depth Depth) {
	if w.visits[sw] < maxVisits {
		w.wanted[sw] = max(w.wanted[sw], depth)
	}
}

// nextLevel returns the nearest switches that are wanted, or that lie on the way to one.
func (w *walk) nextLevel() []int32 {
	for w.staleRoutes {
		w.findRoutes()
	}
	for _, sw := range slices.Collect(maps.Keys(w.wanted)) {
		for {
			parent, ok := w.parents[sw]
			if sw = parent.Node; !ok || !w.net.Nodes[sw].IsSwitch() || w.wanted[sw] > 0 || w.visits[sw] > 0 {
				break
			}
			w.want(sw, Poll)
		}
	}
	var level []int32
	nearest := mad.MaxHops + 1
	for sw := range w.wanted {
		if hops := len(w.net.Nodes[sw].Route); hops < nearest {
			level, nearest = append(level[:0], sw), hops
		} else if hops == nearest {
			level = append(level, sw)
		}
	}
	slices.Sort(level)
	return level
}
