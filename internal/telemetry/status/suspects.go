package status

import "time"

// A Suspect is a cable against which there is evidence, from the last week.
type Suspect struct {
	Ends     [2]CableEnd
	Troubles []Trouble
	Held     bool
	// Spared says why a cable with a standing trouble is not held, if it leads to another switch.
	Spared string
}

// A Trouble is one kind of evidence against a cable.
type Trouble struct {
	// Kind is that of its fault.
	Kind string `json:"kind"`
	// End is the index of the one that showed it last, and Evidence what it showed.
	End      int    `json:"end"`
	Evidence string `json:"evidence"`
	// Counts has the errors, flaps or traps in all, and Weight how many times over their limits that is.
	Counts map[string]uint64 `json:"counts"`
	Weight float64           `json:"weight"`
	// Since is when it last began. It is Standing until the cable has been clean from Last to Until.
	Since    time.Time `json:"since"`
	Last     time.Time `json:"last"`
	Until    time.Time `json:"until"`
	Standing bool      `json:"standing"`
}

// A Disabled port is a switch's, which is kept off. The second of its Ends is where it led, or zero.
type Disabled struct {
	Ends   [2]CableEnd `json:"ends"`
	Reason string      `json:"reason,omitempty"`
	By     string      `json:"by"`
	Since  time.Time   `json:"since"`
}
