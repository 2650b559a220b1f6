// Package switchstate is the work of a switch's actor: it owns the switch's tables, and the tables
// and settings of its ports and of the end ports cabled to it. table.go reconciles every kind of table.
package switchstate

import (
	"slices"
	"time"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/internal/madio/smp"
	"github.com/weft-sm/weft/internal/policy"
	"github.com/weft-sm/weft/internal/subnet"
	"github.com/weft-sm/weft/routing"
	"github.com/weft-sm/weft/routing/lft"
)

// A Step is one thing that is asked of a switch.
type Step uint8

// The steps, in the order that hardware needs them.
const (
	// AddressSwitch is for one that carries no traffic yet. Its LID then shows whether it restarts.
	AddressSwitch Step = iota
	ReadVPorts
	ReadPKeys
	WritePKeys
	Address
	ReadLFT
	FillRow
	CompareVLs
	StopMulticast
	WriteLFT
	WriteQoS
	Arm
	// ActivateTrunks also takes the switches' own ports and the manager's link.
	ActivateTrunks
	ActivateHosts
	StartVPorts
	// Toggle disables and enables ports.
	Toggle
	// WriteMFT is asked by the multicast actor, between the steps of sweeps.
	WriteMFT
	Steps
)

// A Job is a step and all that it needs. Nothing that it refers to changes.
type Job struct {
	Step     Step
	Priority smp.Priority
	Net      *subnet.Subnet
	Policy   *policy.Policy
	// Plan is the one to fill a row of, or else the installed one, which may be nil.
	Plan *routing.Plan
	// PKeys, Row with its Top, and MFT are what to write. Probe has a block of Row written in any case,
	// to learn whether the switch takes writes.
	PKeys  []subnet.PKeyTable
	Row    *lft.Row
	Top    uint16
	Probe  bool
	MFT    *MFT
	VPorts VPortScope
	// MKeyStored says that the configured M_Key has been. Until then ports that have one keep it.
	MKeyStored bool
	// Late means that the sweep has run for a while, has not discovered, or is the manager's first.
	Late bool
	// HoldTrunks keeps the links between switches as they are.
	HoldTrunks bool
	// Off and On list the ports of any switches that are about to be disabled and enabled.
	Off, On []subnet.End
}

// An Outcome is the result of a step.
type Outcome struct {
	Switch int32
	subnet.Report
	Checks
	// Row is the row that was filled, or that the switch has confirmed.
	Row *lft.Row
	// Unfollowed means that a row which was read lacks or adds entries for virtual ports, and Astray lists
	// the LIDs that it routes, but not like their physical ports.
	Unfollowed bool
	Astray     []uint16
	// Blocks counts the LFT blocks written.
	Blocks int
	// OtherVLs means that traffic between switches is not known to be on the VLs of the plan.
	OtherVLs bool
	// Toggled means that a port has been disabled or enabled.
	Toggled bool
	// Again means that something in a FollowUp went unanswered.
	Again bool
}

// A Switch is what one actor remembers. The zero value knows nothing.
type Switch struct {
	// epoch is the node's when the rest was learned.
	epoch    uint32
	lft, mft table
	// ports holds each of the switch's ports, and then the end port cabled to it.
	ports []port
	// trees is the highest Subnet.Trees seen.
	trees uint32
	// lifeTime is the last LifeTimeValue written, and what the switch made of it.
	lifeTime [2]uint8
	// mftTop is the confirmed MulticastFDBTop, or 0, and mftTopAt the subnet's SwitchInfo at that time.
	mftTop   uint16
	mftTopAt *mad.SwitchInfo
}

// A port is what is known of one beyond its PortInfo, for one epoch.
type port struct {
	epoch uint32
	// cleared means that its tables do not keep its link down.
	cleared bool
	// suspect marks an Armed trunk that has yet to be seen to lead where it was discovered to.
	suspect bool
	// ignored is the hash of a Set that the port accepts without taking on all of it, and of what it holds then.
	ignored uint64
	// pkeys and qos are nil until they are needed.
	pkeys, qos *table
}

// A visit is one step in progress.
type visit struct {
	// Switch is nil in a FollowUp.
	*Switch
	*Job
	out Outcome
	// x goes through the guard.
	x smp.Exchange
	guard
	self       subnet.End
	node       *subnet.Node
	switchInfo mad.SwitchInfo
}

// Do carries out a job for the node at an index.
func (s *Switch) Do(x smp.Exchange, index int32, job *Job) *Outcome {
	if job.Step == FillRow {
		return &Outcome{Switch: index, Row: job.Plan.Row(index)}
	}
	v := newVisit(x, index, job)
	v.Switch = s
	switch {
	case v.node.Epoch < s.epoch:
		v.fault(v.self, subnet.Warning, "multicast", "the switch has changed since its table was planned")
		return &v.out
	case v.node.Epoch > s.epoch:
		// What a port makes of a Set is no table, and stays true until the port has another epoch.
		ports := make([]port, 2*len(v.node.Ports))
		for i, p := range s.ports[:min(len(s.ports), len(ports))] {
			ports[i] = port{epoch: p.epoch, ignored: p.ignored}
		}
		*s = Switch{epoch: v.node.Epoch, lft: table{end: v.self}, mft: table{end: v.self}, ports: ports}
	}
	s.trees = max(s.trees, job.Net.Trees)
	v.step()
	return &v.out
}

func newVisit(x smp.Exchange, index int32, job *Job) *visit {
	v := &visit{Job: job, out: Outcome{Switch: index}, self: subnet.End{Node: index}, node: job.Net.Nodes[index]}
	v.x, v.guard = v.exchange, guard{wire: x, newKeys: map[subnet.Route]uint64{}}
	if !job.Late {
		v.ours = time.Now()
	}
	if v.node.IsSwitch() {
		v.switchInfo = *v.node.Switch
		v.lid, v.top = []addressing{addressingOf(&v.node.Ports[0].Info)}, []uint16{v.switchInfo.LinearTop()}
	}
	return v
}

func (v *visit) step() {
	switch v.Step {
	case AddressSwitch:
		v.addressEndPorts([]subnet.End{v.self})
	case ReadVPorts:
		v.readVPorts()
	case StartVPorts:
		v.startVPorts()
	case ReadPKeys:
		v.readPKeys()
	case WritePKeys:
		v.writePKeys()
	case Address:
		v.address()
	case ReadLFT:
		v.readLFT()
	case StopMulticast:
		v.removeFromMFT(v.Net.IsTrunk)
	case WriteLFT:
		v.writeLFT()
	case CompareVLs:
		v.compareVLs()
	case WriteQoS:
		v.writeQoS()
	case Arm:
		v.arm()
	case ActivateTrunks:
		v.advance(mad.Active, slices.DeleteFunc(v.allPorts(), v.servesHost))
	case ActivateHosts:
		v.advance(mad.Active, slices.DeleteFunc(v.allPorts(), func(e subnet.End) bool { return !v.servesHost(e) }))
	case Toggle:
		v.toggle()
	case WriteMFT:
		v.writeMFT()
	}
}

// port returns the entry for one of the switch's ports, or for the end port cabled to it.
// It is empty if the port may have been reset since it was last used.
func (v *visit) port(e subnet.End) *port {
	slot := 2 * int(e.Port)
	if e.Node != v.self.Node {
		slot = 2*int(v.Net.Port(e).Peer.Port) + 1
	}
	p, epoch := &v.ports[slot], v.Net.Port(e).Epoch
	if p.epoch < epoch {
		*p = port{epoch: epoch}
	}
	return p
}

// links lists the switch's own linked ports.
func (v *visit) links() []subnet.End {
	links := make([]subnet.End, 0, len(v.node.Ports))
	for number := range v.node.Ports {
		if v.node.IsSwitch() && v.node.Ports[number].Linked() {
			links = append(links, subnet.End{Node: v.self.Node, Port: uint8(number)})
		}
	}
	return links
}

func (v *visit) endPorts() []subnet.End { return v.Net.EndPortsOf(v.self.Node) }

func (v *visit) allPorts() []subnet.End { return append(v.links(), v.endPorts()...) }

// fail reports what keeps the subnet from being up.
func (v *visit) fail(e subnet.End, kind, format string, args ...any) {
	v.fault(e, subnet.Incomplete, kind, format, args...)
}

func (v *visit) fault(e subnet.End, severity subnet.Severity, kind, format string, args ...any) {
	v.out.Faults = append(v.out.Faults, v.Net.FaultAt(e, severity, kind, format, args...))
}
