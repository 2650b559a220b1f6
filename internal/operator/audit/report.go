package audit

import (
	"time"

	"github.com/weft-sm/weft/internal/operator/api"
	"github.com/weft-sm/weft/internal/operator/offline"
)

// A Report is what an audit has found. All its text is safe to print.
type Report struct {
	// OK means that no finding is an error.
	OK       bool      `json:"ok"`
	Port     string    `json:"port"`
	Began    time.Time `json:"began"`
	Seconds  float64   `json:"seconds"`
	Requests int       `json:"requests"`
	Switches int       `json:"switches"`
	Hosts    int       `json:"hosts"`
	// Links counts the cables by rate.
	Links map[string]int `json:"links"`

	// Figures judge the tables in the switches, and are missing if those are not known.
	*offline.Figures
	// Weft judges the routes that weft would make afresh.
	Weft *offline.Report `json:"weft,omitempty"`

	// Findings come worst first.
	Findings   []api.AuditFinding `json:"findings"`
	Managers   []Manager          `json:"managers"`
	Isolation  api.Isolation      `json:"isolation"`
	Partitions []Partition        `json:"partitions"`
	Takeover   *api.Takeover      `json:"takeover,omitempty"`

	// loadsOf lists the routes on each direction of each trunk, under the live tables and under weft's. Either may be nil.
	loadsOf [2]func() []int64
}

// A Manager is a port with IsSM.
type Manager struct {
	api.Port
	LID uint16 `json:"lid"`
	// State is "silent" for one that gives no SMInfo.
	State    string `json:"state"`
	Priority uint8  `json:"priority"`
}

// A Partition counts the hosts that hold its key.
type Partition struct {
	PKey    string `json:"pkey"`
	Full    int    `json:"full"`
	Limited int    `json:"limited"`
}
