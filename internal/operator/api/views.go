package api

// A Host is a server's adapters, as they are now.
type Host struct {
	Name string `json:"name"`
	// Fit means that there is no reason in Unfit.
	Fit   bool     `json:"fit"`
	Unfit []string `json:"unfit"`
	// Measured means that the port counters have been polled lately. Without that, errors go unnoticed.
	Measured bool `json:"measured"`
	// Ports has those that have or had a cable.
	Ports []HostLink `json:"ports"`
	Jobs  []string   `json:"jobs"`
	// Trouble has the latest of what has gone wrong at its links in the last day, the oldest first.
	Trouble []HistoryEntry `json:"trouble"`
}

// A HostLink is an adapter's port, whose Peer is at its leaf. Tenants holds P_Keys. Without a link, those, the PortGUID and the LID are not known.
type HostLink struct {
	Link
	Fit      bool     `json:"fit"`
	PortGUID GUID     `json:"port_guid,omitempty"`
	LID      uint16   `json:"lid,omitempty"`
	Tenants  []string `json:"tenants"`
	Virtual  *Virtual `json:"virtual,omitempty"`
}

// A JobView is a job, and what is wrong on the routes that it has now.
type JobView struct {
	Job
	// Links counts the cables that it uses, and Switches has those that they lead to.
	Links    int    `json:"links"`
	Switches []GUID `json:"switches"`
	// Bad has the cables with a Problem, and the links of its adapters that are down.
	Bad []Link `json:"bad"`
	// Congested has the directions that it uses, the longest wait first. It says nothing unless they have been Measured.
	Congested []LinkTraffic `json:"congested"`
	Measured  bool          `json:"measured"`
	// Truncated means that there are more than one of these lists holds.
	Truncated bool `json:"truncated"`
}
