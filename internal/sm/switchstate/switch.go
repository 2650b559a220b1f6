// Package switchstate is the work of a switch's actor: it owns the switch's tables, and the settings of
// its ports and of the end ports cabled to it.
package switchstate

import (
	"slices"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/internal/madio/smp"
	"github.com/weft-sm/weft/internal/policy"
	"github.com/weft-sm/weft/internal/policy/partition"
	"github.com/weft-sm/weft/internal/policy/qos"
	"github.com/weft-sm/weft/internal/sm/multicast"
	"github.com/weft-sm/weft/internal/subnet"
	"github.com/weft-sm/weft/routing"
	"github.com/weft-sm/weft/routing/lft"
)

// A Step is one thing that a sweep asks of a keeper.
type Step uint8

// The steps, in the order that hardware needs them.
const (
	WriteKeys Step = iota
	Address
	ReadTable
	FillRow
	WriteTable
	WriteLanes
	Arm
	// ActivateTrunks also takes the switches' own ports and the manager's link.
	ActivateTrunks
	ActivateHosts
	Steps
)

// A Job is a step and all that it needs. Owners share it, and nothing in it changes.
type Job struct {
	Step     Step
	Priority smp.Priority
	Net      *subnet.Subnet
	Policy   *policy.Policy
	Marks    *partition.Marks
	// Plan is the installed one, or nil.
	Plan *routing.Plan
	// Row gives a switch its LFT row in FillRow and WriteTable. It is called by all keepers at once.
	Row func(sw int32) *lft.Row
	// Probe makes WriteTable send a block in any case, to learn whether the switch takes writes.
	Probe bool
	// SetMKey says that the configured M_Key has been stored. Until then ports keep theirs.
	SetMKey bool
	// RereadKeys distrusts the P_Key tables on record, since others may have written them.
	RereadKeys bool
	// RestoredEpoch spares the ports of that epoch or older from registering again: the SA has their groups.
	RestoredEpoch uint32
}

// An Outcome is the result of a step.
type Outcome struct {
	Keeper int32
	subnet.Report
	// Row is the row that was filled, or that the switch has confirmed.
	Row *lft.Row
	// Blocks counts the LFT blocks written.
	Blocks int
}

// A Keeper is what one actor remembers. The zero value knows nothing.
type Keeper struct {
	// epoch is that of port 0 when the rest was learned.
	epoch uint32
	table table
	keys  partition.Tables
	lanes qos.Tables
	ports []portMemory
	// unkeyed holds the ports whose P_Keys are not known to be right, and unmapped those
	// whose SL-to-VL tables are not. Neither kind is activated.
	unkeyed, unmapped doubts
	// lifeTime is the last LifeTimeValue written, and what the switch made of it.
	lifeTime [2]uint8
	// Multicast is written between steps, when the multicast actor asks.
	Multicast multicast.Tables
}

// doubts holds the ports that a step has left incomplete. Until the step is taken it is nil, and holds all.
type doubts map[subnet.End]bool

func (d doubts) has(e subnet.End) bool { return d == nil || d[e] }

// A visit is one step in progress.
type visit struct {
	*Keeper
	*Job
	subnet.Report
	Row    *lft.Row
	Blocks int

	x          smp.Exchange
	self       subnet.End
	node       *subnet.Node
	switchInfo mad.SwitchInfo
}

// Do carries out a job for the node at an index.
func (k *Keeper) Do(x smp.Exchange, index int32, job *Job) *Outcome {
	v := &visit{Keeper: k, Job: job, x: x, self: subnet.End{Node: index}, node: job.Net.Nodes[index]}
	k.follow(v.node)
	if v.node.IsSwitch() {
		v.switchInfo = *v.node.Switch
	}
	switch job.Step {
	case WriteKeys:
		v.writeKeys()
	case Address:
		v.address()
	case ReadTable:
		v.readTable()
	case FillRow:
		v.Row = job.Row(index)
	case WriteTable:
		v.writeTable(job.Row(index))
	case WriteLanes:
		v.writeLanes()
	case Arm:
		v.advance(mad.Armed, v.allPorts())
		v.checkArmed()
	case ActivateTrunks:
		v.advance(mad.Active, slices.DeleteFunc(v.allPorts(), v.servesHost))
	case ActivateHosts:
		v.advance(mad.Active, slices.DeleteFunc(v.allPorts(), func(e subnet.End) bool { return !v.servesHost(e) }))
	}
	return &Outcome{Keeper: index, Report: v.Report, Row: v.Row, Blocks: v.Blocks}
}

// follow forgets everything if the switch has restarted.
func (k *Keeper) follow(n *subnet.Node) {
	if epoch := n.Ports[0].Epoch; k.epoch != epoch {
		*k = Keeper{epoch: epoch, ports: make([]portMemory, 2*len(n.Ports))}
	}
}

func (v *visit) writeKeys() {
	if v.RereadKeys {
		v.keys = partition.Tables{}
	}
	v.keys.Apply(v.x, v.Net, v.self.Node, &partition.Want{Policy: v.Policy.Partitions, Marks: v.Marks}, &v.Report)
	v.unkeyed = v.failedPorts()
}

// failedPorts returns the ports that this step has left incomplete.
func (v *visit) failedPorts() doubts {
	failed := doubts{}
	for _, fault := range v.Faults {
		if fault.Severity != subnet.Incomplete {
			continue
		}
		for _, e := range v.allPorts() {
			if v.Net.Nodes[e.Node].Info.GUID() == fault.GUID && e.Port == fault.Port {
				failed[e] = true
			}
		}
	}
	return failed
}

func (v *visit) writeLanes() {
	want := &qos.Want{Policy: v.Policy.QoS}
	if v.Plan != nil {
		want.Lanes = v.Plan
	}
	v.lanes.Apply(v.x, v.Net, v.self.Node, want, &v.Report)
	v.unmapped = v.failedPorts()
}

func (v *visit) fail(e subnet.End, kind, format string, args ...any) {
	v.Faults = append(v.Faults, v.Net.FaultAt(e, subnet.Incomplete, kind, format, args...))
}
