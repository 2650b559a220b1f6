package api

import (
	"fmt"
	"time"
)

// A Job is one that routes are fitted to.
type Job struct {
	Name string `json:"name"`
	// Hosts is a hostlist of its servers, in rank order.
	Hosts    string `json:"hosts"`
	Servers  int    `json:"servers"`
	Adapters int    `json:"adapters"`
	// Absent counts those of them that are not in the fabric now.
	Absent int       `json:"absent"`
	Added  time.Time `json:"added"`
	By     string    `json:"by"`
	// Predicted is left out unless this manager is master, and has routed the fabric as it is.
	Predicted *Prediction `json:"predicted,omitempty"`
}

// A Prediction is how a job fares beside the others, in a model of link load.
type Prediction struct {
	Ring     Share `json:"ring"`
	AllToAll Share `json:"alltoall"`
}

// A Share is the part of its adapters' rate that a job's busiest link leaves it.
type Share struct {
	Share float64 `json:"share"`
	// From and To are the ends of that link, unless the share is 1. With a share of 0, a route ends at the switch From.
	From *Port `json:"from,omitempty"`
	To   *Port `json:"to,omitempty"`
}

// A JobAdded answers job/add.
type JobAdded struct {
	Outcome
	// Ended names the older jobs on its servers that are taken to be over, and Unknown the servers that were left out.
	Ended   []string `json:"ended"`
	Unknown []string `json:"unknown"`
}

// Limit names the link that limits the ring or, if none does, all-to-all.
func (p *Prediction) Limit() string {
	s := p.Ring
	if s.From == nil {
		s = p.AllToAll
	}
	switch {
	case s.From == nil:
		return "-"
	case s.To == nil:
		return "no route at " + s.From.Name
	}
	return fmt.Sprintf("%s:%d -> %s:%d", s.From.Name, s.From.Port, s.To.Name, s.To.Port)
}
