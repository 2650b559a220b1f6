package api

// An AuditFinding is one kind of thing that an audit has found.
type AuditFinding struct {
	Severity string `json:"severity"`
	Kind     string `json:"kind"`
	Message  string `json:"message"`
	// Places is empty for a finding about the whole fabric.
	Places []Place `json:"places,omitempty"`
}

// A Place is where a finding applies.
type Place struct {
	Port
	Detail string `json:"detail,omitempty"`
}

// A TakeoverPreview says what would happen if a standby became master.
type TakeoverPreview struct {
	// OK means that no finding is an error.
	OK       bool           `json:"ok"`
	Findings []AuditFinding `json:"findings"`
	// Takeover is missing if the manager would refuse the fabric.
	Takeover *Takeover `json:"takeover,omitempty"`
}

// A Takeover is what weft wrote to a copy of the fabric, from becoming master until it had nothing left to do.
type Takeover struct {
	// Handover means that it was a standby first. Otherwise no manager on another port was master.
	Handover bool `json:"handover"`
	// Up means that it then logged SUBNET UP.
	Up bool `json:"up"`
	// Writes counts the Sets by attribute, without retries.
	Writes map[string]int `json:"writes"`
	// PortChanges counts the ports at which each field of PortInfo changed.
	PortChanges map[string]int `json:"port_changes"`
	// LFTEntries counts the entries that changed, and PKeyTables the end ports whose keys did.
	LFTEntries int `json:"lft_entries"`
	PKeyTables int `json:"pkey_tables"`
	// LinkResets counts the links that were taken down, and Reregistrations the hosts that were told to rejoin their groups.
	LinkResets      int `json:"link_resets"`
	Reregistrations int `json:"reregistrations"`
	// Routing is what the manager said of its routes.
	Routing []string `json:"routing"`
}
