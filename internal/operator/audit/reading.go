package audit

import (
	"cmp"
	"maps"
	"slices"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/hw/sim"
	"github.com/weft-sm/weft/internal/madio/smp"
	"github.com/weft-sm/weft/internal/operator/saved"
	"github.com/weft-sm/weft/internal/sm/discovery"
	"github.com/weft-sm/weft/internal/sm/lid"
	"github.com/weft-sm/weft/internal/subnet"
)

// A reading is the fabric as the daemon's discovery finds it, with its LFTs, P_Key tables and virtual ports.
type reading struct {
	wire  *wire
	ccKey uint64
	// net gives a port the LIDs that it holds, unless they are illegal or another's too.
	net      *subnet.Subnet
	explorer *discovery.Explorer
	changes  discovery.Changes
	// clashes holds the ports that have a LID of an earlier one, and that one.
	clashes [][2]subnet.End
	// copy gets every answer, and asked every question that get was given.
	copy  *saved.Fabric
	asked map[question]bool
	// virtualized holds the ports that have virtualization enabled.
	virtualized map[subnet.End]bool
	// managerPorts have IsSM, and managers holds the SMInfo of those that give it.
	managerPorts []subnet.End
	managers     map[subnet.End]*mad.SMInfo
}

// A question is a Get for an end port. Its class is 0 for an SMP.
type question struct {
	at       subnet.End
	class    mad.Class
	attr     mad.Attr
	modifier uint32
}

// discovered lists the attributes that discovery keeps in the subnet.
var discovered = []mad.Attr{mad.AttrNodeInfo, mad.AttrNodeDescription, mad.AttrSwitchInfo, mad.AttrPortInfo}

func (r *reading) read(keys discovery.Keys, fdr10 bool) (err error) {
	draft := subnet.NewDraft()
	r.explorer, r.asked = discovery.NewExplorer(draft), map[question]bool{}
	r.explorer.ReadOnly = true
	var others []smp.Op
	noting := func(switches []int32, visit func(int32, smp.Exchange)) {
		r.wire.each(switches, func(sw int32, x smp.Exchange) {
			visit(sw, func(ops []smp.Op) {
				x(ops)
				for i := range ops {
					if !slices.Contains(discovered, ops[i].Attr) {
						others = append(others, ops[i])
					}
				}
			})
		})
	}
	if r.changes, err = r.explorer.Explore(noting, discovery.Scope{All: discovery.Everything}, keys, false); err != nil {
		return err
	}
	if fdr10 {
		r.explorer.ReadFDR10(noting, r.changes.Examined)
	}
	r.adoptLIDs(draft)
	r.net = draft.Snapshot()
	r.copyNodes()
	for i := range others {
		if at, found := r.net.EndOf(others[i].Route); found {
			r.keep(question{at, 0, others[i].Attr, others[i].Modifier}, &others[i])
		}
	}
	r.readStrangers(keys)
	r.wire.together(func() { r.readVPorts(draft) }, func() { r.readPKeys(draft) }, func() { r.readLFTs() })
	r.net = draft.Snapshot()
	r.readManagers()
	return nil
}

func (r *reading) adoptLIDs(draft *subnet.Draft) {
	owners := map[uint16]subnet.End{}
	for e, p := range draft.EndPorts() {
		first, lmc := p.Info.LID(), p.Info.LMC()
		free := lid.Legal(first, lmc)
		for offset := uint16(0); free && offset < 1<<lmc; offset++ {
			if owner, taken := owners[first+offset]; taken {
				free, r.clashes = false, append(r.clashes, [2]subnet.End{e, owner})
			}
		}
		for offset := uint16(0); free && offset < 1<<lmc; offset++ {
			owners[first+offset] = e
		}
		if free {
			draft.SetLID(e, first, lmc)
		}
	}
}

// copyNodes enters what discovery has read.
func (r *reading) copyNodes() {
	r.copy = &saved.Fabric{Cables: r.net.Topology(), Nodes: make([]saved.Node, len(r.net.Nodes))}
	for e := range r.net.EndPorts() {
		n, answers := r.net.Nodes[e.Node], &r.copy.Nodes[e.Node].Answers
		add := func(attr mad.Attr, modifier uint8, data []byte) {
			*answers = append(*answers, saved.Answer{Port: e.Port, Answer: sim.Answer{Attr: attr, Modifier: uint32(modifier), Data: saved.Trim(data)}})
		}
		if *answers == nil {
			add(mad.AttrNodeInfo, 0, n.Info[:])
			add(mad.AttrNodeDescription, 0, []byte(n.Description))
		}
		if !n.IsSwitch() {
			add(mad.AttrPortInfo, e.Port, n.Ports[e.Port].Info[:])
			continue
		}
		add(mad.AttrSwitchInfo, 0, n.Switch[:])
		for number := range n.Ports {
			add(mad.AttrPortInfo, uint8(number), n.Ports[number].Info[:])
		}
	}
}

// keep enters an outcome in the copy. A question that may go unanswered is refused there, which takes no time.
func (r *reading) keep(q question, op *smp.Op) {
	a := sim.Answer{Class: q.class, Attr: q.attr, Modifier: q.modifier, Status: op.Status}
	if op.OK() {
		a.Data = saved.Trim(append(op.Data[:], op.Rest...))
	} else if op.Lost {
		a.Status = mad.StatusUnsupportedAttr
	}
	if r.asked[q] = true; !op.Lost || op.Optional && q.class != mad.ClassPerformance {
		r.copy.Nodes[q.at.Node].Answers = append(r.copy.Nodes[q.at.Node].Answers, saved.Answer{Port: q.at.Port, Answer: a})
	}
}

// get asks some questions, and keeps the answers in the copy. answered may be nil.
func (r *reading) get(questions []question, answered func(question, *smp.Op)) {
	r.ask(questions, func(q question, op *smp.Op) {
		r.keep(q, op)
		if answered != nil {
			answered(q, op)
		}
	})
}

// ask keeps nothing. The modifier of a question for counters is the port.
func (r *reading) ask(questions []question, answered func(question, *smp.Op)) {
	byOwner := map[int32][]question{}
	for _, q := range questions {
		byOwner[r.net.Owner(q.at)] = append(byOwner[r.net.Owner(q.at)], q)
	}
	r.wire.each(slices.Sorted(maps.Keys(byOwner)), func(owner int32, x smp.Exchange) {
		ops := smp.Borrow(len(byOwner[owner]))
		for _, q := range byOwner[owner] {
			ops = append(ops, r.op(q))
		}
		x(ops)
		for i, q := range byOwner[owner] {
			answered(q, &ops[i])
		}
		smp.Recycle(ops)
	})
}

func (r *reading) op(q question) smp.Op {
	const firstVendorAttr = 0xff00
	switch {
	case q.class == mad.ClassPerformance:
		op := smp.Agent(r.net, q.at, q.class).Inquire(q.attr, 0)
		op.Data[1] = uint8(q.modifier)
		return op
	case q.class != 0:
		agent := smp.Agent(r.net, q.at, q.class)
		agent.MKey = r.ccKey
		return agent.Inquire(q.attr, q.modifier)
	case q.attr >= firstVendorAttr || q.attr == mad.AttrSMInfo:
		return smp.To(r.net, q.at).Inquire(q.attr, q.modifier)
	}
	return smp.To(r.net, q.at).Get(q.attr, q.modifier)
}

// readStrangers notes what lies beyond the links that discovery has left out.
func (r *reading) readStrangers(keys discovery.Keys) {
	kinds := map[subnet.End]string{}
	for _, f := range r.faults() {
		kinds[f.at] = f.Kind
	}
	r.wire.each(r.net.Owners(), func(owner int32, x smp.Exchange) {
		n := r.net.Nodes[owner]
		for number := 1; number < len(n.Ports); number++ {
			if p := &n.Ports[number]; p.Linked() || p.Info.State() <= mad.Down {
				continue
			}
			s := saved.Stranger{Port: uint8(number)}
			if kind := kinds[subnet.End{Node: owner, Port: s.Port}]; kind == "duplicate_guid" || kind == "planarized" {
				s.Info, s.Planarized = x.One(smp.Target{Route: n.Route.Via(s.Port), MKey: keys.Scheme.Shared()}.Get(mad.AttrNodeInfo, 0)).Data, kind == "planarized"
			}
			r.copy.Nodes[owner].Strangers = append(r.copy.Nodes[owner].Strangers, s)
		}
	})
}

// A placedFault is one of discovery's, at the port that it names.
type placedFault struct {
	subnet.Fault
	at subnet.End
}

func (r *reading) faults() (faults []placedFault) {
	nodes := r.nodesByGUID()
	for owner, f := range r.explorer.Faults {
		at, known := subnet.End{Node: nodes[f.GUID], Port: f.Port}, r.net.Nodes[nodes[f.GUID]]
		if known.Info.GUID() != f.GUID { // a switch that answered only in part is not in the subnet
			at = subnet.End{Node: owner}
		}
		faults = append(faults, placedFault{f, at})
	}
	slices.SortFunc(faults, func(a, b placedFault) int { return cmp.Compare(a.Message, b.Message) })
	return faults
}

func (r *reading) nodesByGUID() map[uint64]int32 {
	nodes := make(map[uint64]int32, len(r.net.Nodes))
	for i, n := range r.net.All() {
		nodes[n.Info.GUID()] = i
	}
	return nodes
}
