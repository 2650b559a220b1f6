package subnet

import (
	"fmt"

	"github.com/weft-sm/weft/hw/mad"
)

// A Report is what a switch's actor learned and could not do in one step.
type Report struct {
	Ports []PortUpdate
	// PKeys holds confirmed tables, and Unconfirmed those that ports may or may not have.
	PKeys, Unconfirmed []PKeyTable
	QoS                []QoSUpdate
	Virtual            []VirtualUpdate
	// SwitchInfo is a newer one, or nil.
	SwitchInfo *mad.SwitchInfo
	Faults     []Fault
}

// A PortUpdate is a PortInfo that a device has just returned.
type PortUpdate struct {
	End  End
	Info mad.PortInfo
	MKey uint64
	// Reregistered means that the host has been told to register with the SA again.
	Reregistered bool
}

// A Fault is something wrong that stands until its cause goes away.
type Fault struct {
	// Kind is a short, stable word for programs, such as "unresponsive".
	Kind string
	// GUID and Port name the node and port concerned, where there is one.
	GUID uint64
	Port uint8
	// VPort is the index of one of that port's virtual ports, or 0.
	VPort uint16
	// Message names the place and the cause, and is safe to print.
	Message  string
	Severity Severity
}

// A Severity says what a fault means for the sweep that met it.
type Severity uint8

const (
	// Warning is a fault that leaves the subnet up.
	Warning Severity = iota
	// Error leaves the subnet up too, but part of the policy is not in force.
	Error
	// Incomplete means that part of the fabric is not configured. That part is tried again.
	Incomplete
)

// FaultAt builds a fault whose message begins with the port's name.
func (s *Subnet) FaultAt(e End, severity Severity, kind, format string, args ...any) Fault {
	return Fault{
		Kind: kind, GUID: s.Nodes[e.Node].Info.GUID(), Port: e.Port, Severity: severity,
		Message: s.PortName(e) + ": " + fmt.Sprintf(format, args...),
	}
}
