package subnet

import (
	"slices"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/routing"
	"github.com/weft-sm/weft/routing/lft"
)

// A Draft is the one changeable Subnet. Read it as a Subnet, but change nodes only through Edit,
// and keep no *Node or *Port across an Edit or a Snapshot.
type Draft struct {
	Subnet
	// owned marks the nodes that no snapshot shares.
	owned      []bool
	free       []int32
	byNodeGUID map[uint64]int32
	lastEpoch  uint32
	// staleIndex means that an end port came, went or changed its LID since the last snapshot.
	staleIndex bool
	// staleVPorts means that a virtual port went or changed its GUID, and newVPorts lists those that came.
	staleVPorts bool
	newVPorts   []Member
	// frozen is the last snapshot, until something changes.
	frozen *Subnet
}

// NewDraft returns a draft with no nodes.
func NewDraft() *Draft { return &Draft{byNodeGUID: map[uint64]int32{}} }

// DraftOf returns a draft that begins as a snapshot, for trying changes out.
func DraftOf(s *Subnet) *Draft {
	d := &Draft{Subnet: *s, owned: make([]bool, len(s.Nodes)), byNodeGUID: map[uint64]int32{}}
	d.Nodes, d.Tables = slices.Clone(s.Nodes), slices.Clone(s.Tables)
	for i, n := range s.Nodes {
		if n != nil {
			d.byNodeGUID[n.Info.GUID()] = int32(i)
		}
	}
	return d
}

// Find returns the index of the node with a node GUID.
func (d *Draft) Find(guid uint64) (int32, bool) {
	i, ok := d.byNodeGUID[guid]
	return i, ok
}

// Add enters a node with no cables.
func (d *Draft) Add(info *mad.NodeInfo) int32 {
	i := int32(len(d.Nodes))
	if last := len(d.free) - 1; last >= 0 {
		i, d.free = d.free[last], d.free[:last]
	} else {
		d.Nodes, d.Tables, d.owned = append(d.Nodes, nil), append(d.Tables, nil), append(d.owned, false)
	}
	n := &Node{Info: *info, Ports: make([]Port, int(info.Ports())+1)}
	if n.IsSwitch() {
		n.Switch, n.Ports[0].GUID = new(mad.SwitchInfo), info.PortGUID()
		at, _ := slices.BinarySearch(d.switches, i)
		d.switches = slices.Insert(d.switches, at, i)
	}
	d.Nodes[i], d.owned[i], d.byNodeGUID[info.GUID()], d.staleIndex = n, true, i, true
	d.Restart(i)
	return i
}

// Remove takes out a node and its cables.
func (d *Draft) Remove(i int32) {
	for number := range d.Nodes[i].Ports {
		d.Disconnect(End{Node: i, Port: uint8(number)})
	}
	if at, isSwitch := slices.BinarySearch(d.switches, i); isSwitch {
		d.switches = slices.Concat(d.switches[:at], d.switches[at+1:]) // a loop over Switches may be reading the old list
	}
	delete(d.byNodeGUID, d.Nodes[i].Info.GUID())
	d.Nodes[i], d.Tables[i], d.free, d.staleIndex = nil, nil, append(d.free, i), true
	d.frozen = nil
}

// Edit returns a node that may be changed.
func (d *Draft) Edit(i int32) *Node {
	d.frozen = nil
	if !d.owned[i] {
		n := *d.Nodes[i]
		n.Ports = slices.Clone(n.Ports)
		d.Nodes[i], d.owned[i] = &n, true
	}
	return d.Nodes[i]
}

// SetSwitch records a SwitchInfo, without the cost of copying the ports.
func (d *Draft) SetSwitch(i int32, info *mad.SwitchInfo) {
	if !d.owned[i] {
		d.Nodes[i] = new(*d.Nodes[i])
	}
	d.Nodes[i].Switch, d.frozen = info, nil
}

// EditPort returns a port that may be changed.
func (d *Draft) EditPort(e End) *Port { return &d.Edit(e.Node).Ports[e.Port] }

// Connect records a cable between two free ports.
func (d *Draft) Connect(a, b End) {
	d.setPeer(a, b)
	d.setPeer(b, a)
}

// Disconnect forgets the cable at e, if there is one.
func (d *Draft) Disconnect(e End) {
	if p := d.Port(e); p.Linked() {
		d.setPeer(p.Peer, End{})
		d.setPeer(e, End{})
	}
}

func (d *Draft) setPeer(e, peer End) {
	d.EditPort(e).Peer = peer
	d.Reset(e)
	d.staleIndex = d.staleIndex || !d.Nodes[e.Node].IsSwitch()
}

// Reset records that a port may have lost its settings.
func (d *Draft) Reset(e End) {
	d.lastEpoch++
	p := d.EditPort(e)
	d.staleVPorts = d.staleVPorts || p.Virtual != nil
	*p = Port{Info: p.Info, GUID: p.GUID, MKey: p.MKey, LID: p.LID, LMC: p.LMC, Peer: p.Peer, Epoch: d.lastEpoch}
}

// Restart records that a node may have lost all its settings.
func (d *Draft) Restart(i int32) {
	for number := range d.Nodes[i].Ports {
		d.Reset(End{Node: i, Port: uint8(number)})
	}
	d.SetTable(i, nil)
	d.Forget(i)
}

// Forget records that the tables of a switch and of its end ports may not be what they were.
func (d *Draft) Forget(i int32) {
	d.lastEpoch++
	n := d.Edit(i)
	n.Epoch = d.lastEpoch
	for number := range n.Ports {
		n.Ports[number].PKeysKnown = false
	}
}

// SetEnforcement records which P_Key checks a switch port is to make.
func (d *Draft) SetEnforcement(e End, inbound, outbound bool) {
	if p := d.Port(e); p.EnforceInbound != inbound || p.EnforceOutbound != outbound {
		p = d.EditPort(e)
		p.EnforceInbound, p.EnforceOutbound = inbound, outbound
	}
}

// SetTable records the LFT that a switch has confirmed.
func (d *Draft) SetTable(i int32, row *lft.Row) { d.Tables[i], d.frozen = row, nil }

// SetPlan records the routing that is installed.
func (d *Draft) SetPlan(plan *routing.Plan, routed, proven bool) {
	if d.Plan != plan || d.Routed != routed || d.Proven != proven {
		d.Plan, d.Routed, d.Proven, d.frozen = plan, routed, proven, nil
	}
}

// DropTree records that the multicast tree in use must go.
func (d *Draft) DropTree() { d.Trees, d.frozen = d.Trees+1, nil }

// SetLID assigns an end port its LIDs.
func (d *Draft) SetLID(e End, lid uint16, lmc uint8) {
	if p := d.Port(e); p.LID != lid || p.LMC != lmc {
		p = d.EditPort(e)
		p.LID, p.LMC, d.staleIndex = lid, lmc, true
	}
}

// Apply enters what a switch's actor reported.
func (d *Draft) Apply(owner int32, r *Report) {
	for i := range r.Ports {
		u := &r.Ports[i]
		p := d.EditPort(u.End)
		p.Info, p.MKey, p.Registered = u.Info, u.MKey, p.Registered || u.Reregistered
	}
	for _, u := range r.PKeys {
		p := d.EditPort(u.End)
		p.PKeys, p.UnconfirmedPKeys, p.PKeysKnown = u.Keys, nil, true
	}
	for _, u := range r.Unconfirmed {
		p := d.EditPort(u.End)
		p.UnconfirmedPKeys, p.PKeysKnown = slices.Compact(slices.Sorted(slices.Values(slices.Concat(p.UnconfirmedPKeys, u.Keys)))), false
	}
	for _, u := range r.QoS {
		d.EditPort(u.End).QoS = u.QoS
	}
	for _, u := range r.Virtual {
		d.SetVirtual(u.End, u.Virtual)
	}
	if r.SwitchInfo != nil {
		d.SetSwitch(owner, r.SwitchInfo)
	}
}

// Snapshot freezes the draft's present state.
func (d *Draft) Snapshot() *Subnet {
	if d.frozen != nil {
		return d.frozen
	}
	if d.staleIndex {
		d.index()
	}
	if d.staleVPorts || len(d.newVPorts) > 0 {
		d.indexVPorts()
	}
	clear(d.owned)
	d.switches = slices.Clip(d.switches) // so that the next switch goes into a copy
	s := d.Subnet
	s.Nodes, s.Tables = slices.Clone(s.Nodes), slices.Clone(s.Tables)
	d.frozen = &s
	return d.frozen
}

func (d *Draft) index() {
	d.byGUID, d.byLID, d.staleIndex = make(map[uint64]End, len(d.Nodes)), nil, false
	for e, p := range d.EndPorts() {
		d.byGUID[p.GUID] = e
		if p.LID == 0 {
			continue
		}
		limit := int(p.LID) + 1<<p.LMC
		for len(d.byLID) < limit {
			d.byLID = append(d.byLID, End{Node: -1})
		}
		for lid := int(p.LID); lid < limit; lid++ {
			d.byLID[lid] = e
		}
	}
}
