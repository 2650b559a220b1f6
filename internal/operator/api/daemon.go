package api

import "time"

// Status is the health of the manager and its fabric.
type Status struct {
	Version string `json:"version"`
	// State is "discovering", "standby", "master" or "not_active".
	State    string    `json:"state"`
	Priority uint8     `json:"priority"`
	PortGUID GUID      `json:"port_guid"`
	Device   string    `json:"device"`
	Master   GUID      `json:"master,omitempty"`
	Started  time.Time `json:"started"`
	Up       bool      `json:"up"`
	Sweeping bool      `json:"sweeping"`
	Phase    string    `json:"phase,omitempty"`
	Engine   string    `json:"engine,omitempty"`
	Fabric   Census    `json:"fabric"`
	// Seen is when this manager last looked at the Fabric, and MasterName where it saw the Master then.
	Seen       time.Time `json:"seen,omitzero"`
	MasterName string    `json:"master_name,omitempty"`
	// Measured means that the port counters have been polled lately, and Polled is when the last poll began.
	Measured  bool      `json:"measured"`
	Polled    time.Time `json:"polled,omitzero"`
	Isolation Isolation `json:"isolation"`
	LastSweep *Sweep    `json:"last_sweep,omitempty"`
	// FaultCounts counts by kind. Faults holds fewer where the request set a limit.
	FaultCounts map[string]int `json:"fault_counts"`
	Faults      []Fault        `json:"faults"`
	Held        []Hold         `json:"held"`
	Drained     []Port         `json:"drained"`
	Disabled    []Disabled     `json:"disabled"`
}

// Isolation says whom the partitions hold against: "nobody", a host's "users", or its "root" too.
type Isolation struct {
	Against string `json:"against"`
	Message string `json:"message"`
}

// A Census counts what a fabric has. Ports counts the physical ports by their state.
type Census struct {
	Switches int            `json:"switches"`
	Adapters int            `json:"adapters"`
	Routers  int            `json:"routers"`
	Cables   int            `json:"cables"`
	LIDs     int            `json:"lids"`
	Ports    map[string]int `json:"ports"`
	// VPorts counts the virtual ports that are up, by state. Only a master with virt_enabled 2 has it.
	VPorts map[string]int `json:"vports,omitempty"`
	// MissingSwitches and MissingHosts count those that are expected but gone. A host counts once for each port.
	MissingSwitches int `json:"missing_switches"`
	MissingHosts    int `json:"missing_hosts"`
}

// Severities of faults.
const (
	// Error means that part of the fabric is not configured.
	Error = "error"
	// Warning leaves the subnet up.
	Warning = "warning"
	// Notice may be routine, such as a host that was switched off.
	Notice = "notice"
)

// A Fault stands until its cause goes away. GUID is a node's, but a port's in faults about managers.
type Fault struct {
	Kind     string    `json:"kind"`
	Severity string    `json:"severity"`
	GUID     GUID      `json:"guid,omitempty"`
	Port     uint8     `json:"port,omitempty"`
	Message  string    `json:"message"`
	Since    time.Time `json:"since,omitzero"`
}

// A Hold is a cable that is kept out of routing. Reason completes "it", as in "errs". Until is when it is
// used again if it stays clean, and is left out for one that is only degraded.
type Hold struct {
	Port
	Reason string    `json:"reason"`
	Flaps  int       `json:"flaps"`
	Until  time.Time `json:"until,omitzero"`
}

// A Sweep is a finished sweep.
type Sweep struct {
	Number  uint64    `json:"number"`
	Kind    string    `json:"kind"`
	Cause   string    `json:"cause"`
	Start   time.Time `json:"start"`
	Seconds float64   `json:"seconds"`
	Up      bool      `json:"up"`
	Phases  []Phase   `json:"phases"`
	SMPs    uint64    `json:"smps"`
	// ByAttribute has keys such as "Get PortInfo".
	ByAttribute   map[string]uint64 `json:"smps_by_attribute"`
	Retries       uint64            `json:"retries"`
	BlocksChanged int               `json:"blocks_changed"`
}

// A Phase is a step of a sweep.
type Phase struct {
	Name    string  `json:"name"`
	Seconds float64 `json:"seconds"`
}

// An Event is a line of recent history.
type Event struct {
	Sequence uint64    `json:"sequence"`
	Time     time.Time `json:"time"`
	Kind     string    `json:"kind"`
	Message  string    `json:"message"`
}

// Mailboxes is the load on the actors since the start, and what limited the last full sweep.
type Mailboxes struct {
	Actors          []Mailbox `json:"actors"`
	BusiestSwitches []Switch  `json:"busiest_switches"`
	Window          int       `json:"smp_window"`
	Sweep           *Sweep    `json:"sweep,omitempty"`
	// RoundTrip and Limits are those of Sweep. Limits has the shares of its time by what held SMPs back.
	RoundTrip float64            `json:"round_trip_seconds"`
	Limits    map[string]float64 `json:"limits"`
	Findings  []Finding          `json:"findings"`
}

// A Mailbox sums up the actors of one kind.
type Mailbox struct {
	Actor    string  `json:"actor"`
	Count    int     `json:"count"`
	Depth    int     `json:"depth"`
	Messages uint64  `json:"messages"`
	WaitMean float64 `json:"wait_mean_seconds"`
	WaitP99  float64 `json:"wait_p99_seconds"`
	Handling float64 `json:"handling_seconds"`
	Restarts uint64  `json:"restarts"`
}

// A Switch is the mailbox of one switch's actor.
type Switch struct {
	Node
	Depth    int     `json:"depth"`
	Messages int64   `json:"messages"`
	Wait     float64 `json:"wait_seconds"`
	Handling float64 `json:"handling_seconds"`
}

// A Finding names a bottleneck and, where there is one, the setting and value to try.
type Finding struct {
	Bottleneck  string `json:"bottleneck"`
	Explanation string `json:"explanation"`
	Setting     string `json:"setting,omitempty"`
	Value       string `json:"value,omitempty"`
}
