package api

import "time"

// A Match is a node that a search found. Switch is the one that it is, or is cabled to.
type Match struct {
	Node
	// Type is "switch", "ca" or "router".
	Type   string `json:"type"`
	LID    uint16 `json:"lid"`
	Switch GUID   `json:"switch"`
	// VPort is the node's virtual port whose GUID or LID was asked for. The LID is then that one's.
	VPort VPortID `json:"vport,omitzero"`
	// LastAt and MissingSince are those of a node that has gone, which has no LID.
	LastAt       *Port     `json:"last_at,omitempty"`
	MissingSince time.Time `json:"missing_since,omitzero"`
}

// A NodeDetail is a node and its ports. PortGUID and LID are those of the end port asked for.
type NodeDetail struct {
	Match
	PortGUID    GUID         `json:"port_guid"`
	Description string       `json:"description"`
	Ports       []PortDetail `json:"ports"`
}

// A PortDetail is a physical port. Problem is empty for a healthy one.
type PortDetail struct {
	Port    uint8  `json:"port"`
	State   string `json:"state"`
	Rate    string `json:"rate,omitempty"`
	Peer    *Port  `json:"peer,omitempty"`
	Problem string `json:"problem,omitempty"`
	// LIDs counts the hosts' LIDs that a switch sends through the port.
	LIDs int `json:"lids"`
	// Errors sums the port's error counters, and says nothing unless they have been Measured.
	Errors   uint64 `json:"errors"`
	Measured bool   `json:"measured"`
}

// PortStatus sums up the physical ports of one type of node, or of all.
type PortStatus struct {
	Type     string         `json:"type"`
	Nodes    int            `json:"nodes"`
	Ports    int            `json:"ports"`
	States   map[string]int `json:"states"`
	Rates    map[string]int `json:"rates"`
	Disabled []Port         `json:"disabled"`
	Degraded []Degraded     `json:"degraded"`
	// Slow links run as fast as their ends allow, but slower than most others of their switches.
	Slow []Degraded `json:"slow"`
}

// A Degraded link runs below the rate that is expected of it.
type Degraded struct {
	Port
	Peer     Port   `json:"peer"`
	Rate     string `json:"rate"`
	Expected string `json:"expected"`
}

// A SwitchBalance counts the hosts' LIDs at each healthy port that leads to another switch.
type SwitchBalance struct {
	Node
	Unbalanced bool        `json:"unbalanced"`
	Ports      []PortCount `json:"ports"`
}

// A PortCount is a number of LIDs routed through a port.
type PortCount struct {
	Port uint8 `json:"port"`
	LIDs int   `json:"lids"`
}

// An LIDImbalance is a switch that spreads one port's LIDs unevenly over its neighbours, its own
// ports or both. A list is left out if it is even.
type LIDImbalance struct {
	Switch      Node        `json:"switch"`
	Destination Match       `json:"destination"`
	Neighbours  []NodeCount `json:"neighbours,omitempty"`
	Ports       []PortCount `json:"ports,omitempty"`
}

// A NodeCount is a number of LIDs routed to a neighbour.
type NodeCount struct {
	Node
	LIDs int `json:"lids"`
}

// A Trace is the way between two end ports. Problem says why there is no path, if there is none.
type Trace struct {
	From EndPort `json:"from"`
	To   EndPort `json:"to"`
	SLID uint16  `json:"slid"`
	DLID uint16  `json:"dlid"`
	Hops []Hop   `json:"hops"`
	// Stop is the last port that packets reach, if they do not arrive.
	Stop    *Port  `json:"stop,omitempty"`
	Problem string `json:"problem,omitempty"`
	*Path
}

// A Path is what the SA gives the hosts.
type Path struct {
	SL   uint8   `json:"sl"`
	Gbps float64 `json:"gbps"`
	MTU  int     `json:"mtu"`
	PKey string  `json:"pkey"`
}

// A Hop is one cable of a trace. Problem is what is wrong with it, though it carries packets.
type Hop struct {
	Out     Port   `json:"out"`
	In      Port   `json:"in"`
	Rate    string `json:"rate"`
	Problem string `json:"problem,omitempty"`
}

// A Map lays out the switches in rows, those with hosts in row 0.
type Map struct {
	Rows [][]MapSwitch `json:"rows"`
	// Links is left out where there are too many to draw.
	Links [][2]GUID `json:"links,omitempty"`
	// Faulty has the first few cables between switches that have a fault or are down.
	Faulty [][2]GUID `json:"faulty,omitempty"`
}

// A MapSwitch is a switch on the map. Load counts the host-to-host routes on its busiest cable to
// another switch, and Errors sums the error counters of its ports and of its hosts'.
type MapSwitch struct {
	Node
	Load   int64  `json:"load"`
	Errors uint64 `json:"errors,omitempty"`
	// Severity is that of the gravest fault at the switch or at a host on it.
	Severity string `json:"severity,omitempty"`
	// MissingSince is that of a switch that has gone, which keeps its place.
	MissingSince time.Time `json:"missing_since,omitzero"`
}

// Perfmgr is the performance manager's state, and the links that it finds fault with.
type Perfmgr struct {
	Enabled    bool      `json:"enabled"`
	Interval   float64   `json:"interval_seconds"`
	Polls      int       `json:"polls"`
	LastPoll   time.Time `json:"last_poll,omitzero"`
	Seconds    float64   `json:"poll_seconds"`
	Ports      int       `json:"ports"`
	Unanswered int       `json:"unanswered"`
	Queries    int       `json:"queries"`
	Faults     []Fault   `json:"faults"`
}

// Counters holds a port's counters that are not zero, under perfquery's names.
type Counters struct {
	Port
	Counters  map[string]uint64 `json:"counters"`
	XmitRate  float32           `json:"xmit_bytes_per_second"`
	RcvRate   float32           `json:"rcv_bytes_per_second"`
	Saturated bool              `json:"saturated"`
}

// A Difference is a way in which the fabric is not as a saved topology has it.
type Difference struct {
	// Kind is "missing_node", "new_node", "missing_cable", "new_cable", "miscabled" or "slower".
	Kind    string `json:"kind"`
	GUID    GUID   `json:"guid"`
	Port    uint8  `json:"port,omitempty"`
	Message string `json:"message"`
}

// A Group is a multicast group.
type Group struct {
	MGID    string   `json:"mgid"`
	MLID    uint16   `json:"mlid"`
	Members []Member `json:"members"`
	Path
}

// A Member is a port in a group. Join lists "full", "non-member", "send-only" and "send-only full".
type Member struct {
	EndPort
	Join []string `json:"join"`
}

// A Partition counts the end ports and virtual ports whose tables hold its key, and those that should and do not yet.
type Partition struct {
	Name    string `json:"name"`
	PKey    string `json:"pkey"`
	Full    int    `json:"full"`
	Limited int    `json:"limited"`
	Pending int    `json:"pending"`
	// Members is given where one partition was asked for.
	Members []PartitionMember `json:"members,omitempty"`
}

// A PartitionMember is a port whose Membership is "full", "limited" or "pending".
type PartitionMember struct {
	EndPort
	Membership string `json:"membership"`
}
