package api

import "fmt"

// A VPortID is a virtual port's index at its physical port, and its port GUID.
type VPortID struct {
	Index uint16 `json:"index"`
	GUID  GUID   `json:"guid"`
}

// An EndPort is a physical port or, with a VPort, one of its virtual ports.
type EndPort struct {
	Port
	VPort VPortID `json:"vport,omitzero"`
}

func (p EndPort) String() string { return p.Port.String() + p.VPort.Suffix() }

// Suffix follows the physical port's name. It is empty for the zero value.
func (v VPortID) Suffix() string {
	if v.Index == 0 {
		return ""
	}
	return fmt.Sprintf(", virtual port %d (%v)", v.Index, v.GUID)
}

// A VPortHost is an adapter's port that has virtual ports, or trouble with them.
type VPortHost struct {
	Port
	Virtual
}

// Virtual is what is known of a port's virtual ports.
type Virtual struct {
	VPorts []VPort `json:"vports"`
	// Refusal is why they are all left alone, and Trouble whatever else was wrong when they were last read.
	Refusal string `json:"refusal,omitempty"`
	Trouble string `json:"trouble,omitempty"`
}

// A VPort is a virtual port that is up.
type VPort struct {
	VPortID
	NodeGUID GUID `json:"node_guid"`
	// Description is chosen by its guest, and names nothing.
	Description string `json:"description"`
	State       string `json:"state"`
	// LID is 0 if it has none.
	LID       uint16 `json:"lid"`
	SharesLID bool   `json:"shares_lid"`
	// PKeys are those that its table is known to hold, in the order of their slots. Tenants holds those that calls have put it in.
	PKeys   []string `json:"pkeys"`
	Tenants []string `json:"tenants"`
	// Barred is why it gets neither keys nor a LID.
	Barred string `json:"barred,omitempty"`
}
