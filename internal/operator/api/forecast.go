package api

// An Action answers a command that takes dry_run. With that it has a Forecast, and nothing has been changed.
type Action struct {
	Outcome
	Forecast *Forecast `json:"dry_run,omitempty"`
}

// A Forecast is what a change would do to the fabric as it is now.
type Forecast struct {
	// Options lists those that a reload would change.
	Options []OptionChange `json:"options"`
	// Entries and Blocks count what would change in the forwarding tables of the Switches, of which the most changed come first.
	Entries  int             `json:"entries"`
	Blocks   int             `json:"blocks"`
	Switches []SwitchEntries `json:"switches"`
	// RebalanceEntries counts those that a rebalance would change after that.
	RebalanceEntries int `json:"rebalance_entries"`
	// Routes counts those from a host to another's LID. Some would be Moved, Stopped for a moment, or Broken for good.
	Routes  int64 `json:"routes"`
	Moved   int64 `json:"routes_moved"`
	Stopped int   `json:"routes_stopped"`
	Broken  int   `json:"routes_broken"`
	// ChangesSLs means that some paths would get another SL.
	ChangesSLs bool        `json:"changes_sls"`
	Keys       []KeyChange `json:"keys"`
	// MKeys counts the ports that would get another M_Key.
	MKeys int `json:"m_keys"`
	// These are ports of hosts: those that would be CutOff, get other LIDs, or be reached by other routes.
	CutOff      []Port        `json:"hosts_cut_off"`
	Readdressed []Port        `json:"hosts_readdressed"`
	Rerouted    []Port        `json:"hosts_rerouted"`
	Jobs        []JobForecast `json:"jobs"`
	// Before is the balance now, and After that which would be left. Both are left out by a manager that is not master.
	Before   *Balance `json:"balance_before,omitempty"`
	After    *Balance `json:"balance_after,omitempty"`
	Warnings []string `json:"warnings"`
}

// A JobForecast is for one that a change would affect.
type JobForecast struct {
	Name string `json:"name"`
	// Moved counts the routes within its rails that would, and Adapters those that would be cut off or get other LIDs or keys.
	Moved    int `json:"routes_moved"`
	Adapters int `json:"adapters_changed"`
	// After is how it would fare until its routes have been fitted again.
	Before *Prediction `json:"before"`
	After  *Prediction `json:"after"`
}

// An OptionChange hides the values of keys.
type OptionChange struct {
	Name string `json:"name"`
	From string `json:"from"`
	To   string `json:"to"`
}

// SwitchEntries counts some of a switch's.
type SwitchEntries struct {
	Node
	Entries int `json:"entries"`
}

// A KeyChange is the P_Keys that some end ports and virtual ports would gain and lose.
type KeyChange struct {
	Gain  []string  `json:"gain"`
	Lose  []string  `json:"lose"`
	Ports []EndPort `json:"ports"`
}

// Balance has figures of weft route.
type Balance struct {
	Engine      string  `json:"engine"`
	MaxLinkLoad int     `json:"max_link_load"`
	Bisection   float64 `json:"bisection"`
	MeanHops    float64 `json:"mean_hops"`
}
