package api

import "time"

// A History is what has happened to the links at a port, or at all ports of a node or server.
type History struct {
	// Links has those that were asked about, as they are now.
	Links []Link `json:"links"`
	// Entries has the latest that were asked for, the oldest first. Truncated means that there are more.
	Entries   []HistoryEntry `json:"entries"`
	Truncated bool           `json:"truncated"`
	// Traffic is that of the port, where there is only one. A sample that is missing was not measured.
	Traffic []Sample `json:"traffic"`
}

// A Link is a port and its cable. State is the port's, or "Disabled", or "Unknown" if its node is gone.
// Without a link, Peer is where it last led, and Problem says since when.
type Link struct {
	Port
	Peer    *Port  `json:"peer,omitempty"`
	State   string `json:"state"`
	Rate    string `json:"rate,omitempty"`
	Problem string `json:"problem,omitempty"`
}

// A HistoryEntry is one thing that happened. Port is where it was seen, which may be the far end of the cable.
type HistoryEntry struct {
	Port
	Time time.Time `json:"time"`
	// Kind is "up", "down", "bounced", "counters", "fault", "fault_cleared", "held", "released",
	// "drained", "undrained", "disabled" or "enabled".
	Kind    string `json:"kind"`
	Message string `json:"message"`
	Rate    string `json:"rate,omitempty"`
	// Counters has the rises of error counters in the Seconds before Time, under perfquery's names.
	Counters map[string]uint64 `json:"counters,omitempty"`
	Seconds  float64           `json:"seconds,omitempty"`
}

// A Sample is a port's mean rates in the Seconds before Time.
type Sample struct {
	Time    time.Time `json:"time"`
	Seconds float64   `json:"seconds"`
	Rates
}

// Rates are those of one port.
type Rates struct {
	Xmit      float32 `json:"xmit_bytes_per_second"`
	Rcv       float32 `json:"rcv_bytes_per_second"`
	Wait      float32 `json:"xmit_wait_per_second"`
	Corrected float32 `json:"fec_corrected_blocks_per_second"`
}

// Traffic is what the last poll measured. Unless Measured, there has been none lately, and the lists are empty.
type Traffic struct {
	Measured bool      `json:"measured"`
	Polled   time.Time `json:"polled,omitzero"`
	// Links has each direction of a cable by itself, the busiest first.
	Links []LinkTraffic `json:"links"`
	// Switches has the busiest direction of any cable at each switch that answered.
	Switches []SwitchTraffic `json:"switches"`
}

// LinkTraffic is what a port sends to its peer. Load is the share of the link's rate, from 0 to 1.
type LinkTraffic struct {
	Port
	Peer Port    `json:"peer"`
	Rate string  `json:"rate"`
	Load float32 `json:"load"`
	Rates
	Congestion string `json:"congestion,omitempty"`
}

// SwitchTraffic sums up the cables of a switch.
type SwitchTraffic struct {
	GUID      GUID    `json:"guid"`
	Load      float32 `json:"load"`
	Congested int     `json:"congested"`
}

// A BadCable is one to replace.
type BadCable struct {
	Ends [2]Port `json:"ends"`
	// State is "in_use", "held", "drained", "disabled" or "down" while something is wrong, and else "recovered".
	State string `json:"state"`
	// Score sums how many times over their limits its troubles have been.
	Score    float64    `json:"score"`
	Evidence []Evidence `json:"evidence"`
	// Spared says why one that is in use is not held out of routing.
	Spared string `json:"spared,omitempty"`
}

// Evidence is one kind of trouble with a cable. Port is the end that showed it last, and Message what it showed.
type Evidence struct {
	Port
	// Kind is that of its fault, or "disabled".
	Kind    string `json:"kind"`
	Message string `json:"message"`
	// Counts has the errors by counter, or the "flaps" or "traps", in all.
	Counts   map[string]uint64 `json:"counts,omitempty"`
	Since    time.Time         `json:"since"`
	Last     time.Time         `json:"last,omitzero"`
	Standing bool              `json:"standing"`
}

// Missing is what the fabric has had and lacks now.
type Missing struct {
	Switches []MissingSwitch `json:"switches"`
	// Hosts has the ports of adapters and routers, each with the switch port that it was at.
	Hosts []MissingCable `json:"hosts"`
	// Cables has those between two switches that are both there.
	Cables []MissingCable `json:"cables"`
}

// A MissingSwitch has gone with all its cables.
type MissingSwitch struct {
	Node
	Since time.Time `json:"since"`
	// Cables has those to other switches, and Hosts counts the rest.
	Cables []MissingCable `json:"cables"`
	Hosts  int            `json:"hosts"`
}

// A MissingCable led from Port to Peer. PeerMissing means that the peer's switch has gone, and Disabled that the cable is.
type MissingCable struct {
	Port
	Peer        Port      `json:"peer"`
	Since       time.Time `json:"since"`
	PeerMissing bool      `json:"peer_missing,omitempty"`
	Disabled    bool      `json:"disabled,omitempty"`
}

// A Disabled port is kept off until it is enabled.
type Disabled struct {
	Port
	Peer   *Port     `json:"peer,omitempty"`
	Reason string    `json:"reason,omitempty"`
	By     string    `json:"by"`
	Since  time.Time `json:"since"`
}
